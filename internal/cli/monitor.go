package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rollcall-log/rollcall/internal/anchor"
	"github.com/rollcall-log/rollcall/internal/dashboard"
	"github.com/rollcall-log/rollcall/internal/hostcheck"
	"github.com/rollcall-log/rollcall/internal/keyfile"
	"github.com/rollcall-log/rollcall/internal/watch"
)

// monitorFlags describe a monitor of one log.
type monitorFlags struct {
	at                        listenFlags
	policy                    policyFlags
	config                    watch.Config
	key, rekorKey             string
	peers, hosts, anchors     []string
	publish                   bool
	every, poll, hold, maxAge *duration
}

func monitorCommand(out *output) *cobra.Command {
	var configFile string
	var f monitorFlags
	c := &cobra.Command{
		Use:   "monitor (--policy FILE --dir DIR [--key FILE] [--webhook URL] | --config FILE)",
		Short: "Watch logs until stopped: call the roll, audit, and raise alerts",
		Long: `Publishes nonces, audits the log as it grows, compares its view with the witnesses' and other monitors', and
raises one alert for each incident. Started again on the same folder, it skips no entry and no alert.
The flags describe one log. A configuration file describes several, and probes.`,
		Args: arguments(0),
	}
	flags := c.Flags()
	flags.StringVar(&configFile, "config", "", "a configuration `file`, instead of the other flags")
	flags.StringVar(&f.policy.file, "policy", "", "your policy `file`")
	f.policy.addLog(c)
	f.policy.addIngest(c)
	flags.StringVar(&f.config.Dir, "dir", "", "the `folder` for the monitor's state and evidence")
	flags.StringVar(&f.key, "key", "", "the verifier's private key `file`; without it, no nonces are published")
	f.at.add(c, watch.DefaultListen)
	flags.StringArrayVar(&f.hosts, "allow-host", nil, "a host `name` by which the monitor is reached, besides localhost; may be repeated")
	flags.StringVar(&f.config.Webhook, "webhook", "", "the `URL` to post alerts to")
	flags.StringVar(&f.config.SecretFile, "webhook-secret", "", "the `file` with the secret that signs alerts (default: one is made in DIR)")
	flags.StringArrayVar(&f.peers, "peer", nil, "the `URL` of another monitor to compare views with; may be repeated")
	flags.StringArrayVar(&f.anchors, "anchors", nil, "the `URL-or-folder` of anchors to compare with the log; may be repeated")
	flags.StringVar(&f.rekorKey, "rekor-key", "", "with --anchors, "+rekorKeyUsage)
	flags.BoolVar(&f.publish, "publish-policy", false, "serve the policy for users to adopt")
	f.every = durationFlag(c, "every", watch.DefaultEvery, "the mean time between nonces")
	f.poll = durationFlag(c, "poll", watch.DefaultPoll, "the time between readings of the log")
	f.hold = durationFlag(c, "hold", watch.DefaultHold, "how long an absence or an outage must last to raise an alert")
	f.maxAge = durationFlag(c, "max-age", 0, "how far the audit may trail the clock (default: the grace, five nonces, a poll and the hold)")
	c.RunE = func(c *cobra.Command, _ []string) (err error) {
		config, err := f.load(flags, configFile)
		if err != nil {
			return err
		}
		config.Logger = out.logger(slog.LevelInfo)
		m, err := watch.Open(*config)
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, failure(m.Close())) }()
		at := listenFlags{config.Listen, config.Access}
		l, url, err := at.open(config.Logger)
		if err != nil {
			return err
		}
		announceMonitor(out, m, config, url)
		return runMonitor(c.Context(), m, l, dashboard.Handler(m, config.Logger), config.Logger)
	}
	return c
}

func (f *monitorFlags) load(flags *pflag.FlagSet, configFile string) (config *watch.Config, err error) {
	flags.Visit(func(flag *pflag.Flag) {
		d, isDuration := flag.Value.(*duration)
		switch {
		case configFile != "" && flag.Name != "config" && flag.Name != "json":
			err = fmt.Errorf("--%s does not go with --config; put the setting in the file", flag.Name)
		case isDuration && (d.Duration < watch.Shortest || d.Duration > watch.Longest):
			err = fmt.Errorf("--%s must be from %v to %dd", flag.Name, watch.Shortest, watch.Longest/(24*time.Hour))
		case flag.Value.String() == "":
			err = fmt.Errorf("--%s is empty; give it a value, or leave it out", flag.Name)
		}
	})
	switch {
	case err != nil:
		return nil, err
	case configFile != "":
		return watch.LoadConfig(configFile)
	case f.policy.file == "" || f.config.Dir == "":
		return nil, errors.New(`give --policy and --dir, or --config; see "rollcall monitor --help"`)
	case f.config.SecretFile != "" && f.config.Webhook == "":
		return nil, errors.New("--webhook-secret needs --webhook")
	case (f.anchors == nil) != (f.rekorKey == ""):
		return nil, errors.New("--anchors and --rekor-key go together")
	}
	if err := f.at.check(); err != nil {
		return nil, err
	}
	f.config.Listen, f.config.Access = f.at.address, f.at.Settings
	if f.config.Hosts, err = hostcheck.Parse(f.hosts); err != nil {
		return nil, err
	}
	l := watch.LogConfig{Every: f.every.Duration, Poll: f.poll.Duration, Hold: f.hold.Duration, MaxAge: f.maxAge.Duration, Peers: f.peers}
	if l.Policy, err = f.policy.load(); err != nil {
		return nil, err
	}
	if f.publish {
		l.Publish = f.policy.file
	}
	if f.key != "" {
		if l.Key, err = keyfile.Load(f.key); err != nil {
			return nil, err
		}
	}
	if l.Anchors.Folders = f.anchors; f.anchors != nil {
		if l.Anchors.Keys, err = anchor.LoadKeys(f.rekorKey); err != nil {
			return nil, err
		}
	}
	f.config.Logs = []watch.LogConfig{l}
	return &f.config, nil
}

func announceMonitor(out *output, m *watch.Monitor, config *watch.Config, url string) {
	type watched struct {
		Name   string `json:"name"`
		Origin string `json:"origin"`
		Report string `json:"report"`
	}
	var logs []watched
	out.line("The monitor is running, with its dashboard at %s. Stop it with Ctrl-C.", url)
	for _, l := range m.Logs() {
		base := url + "/logs/" + l.Name()
		logs = append(logs, watched{l.Name(), l.Policy().Origin, base + "/report.json"})
		out.line("  %s\n    report  %s/report.json", l.Policy().Origin, base)
		if l.Config().Publish != "" {
			out.line("    policy  %s/policy/policy.yaml", base)
		}
		if l.Config().Key == nil {
			out.line("    It has no key, so it relies on other verifiers' nonces.")
		}
	}
	if config.Webhook == "" {
		out.line("There is no webhook, so alerts show only here, on the dashboard and in the metrics.")
	}
	out.object(fields{"url": url, "logs": logs})
}

// runMonitor watches and serves until ctx ends or either fails.
func runMonitor(ctx context.Context, m *watch.Monitor, l net.Listener, handler http.Handler, logger *slog.Logger) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	served := make(chan error, 1)
	go func() {
		defer stop()
		served <- serveUntilStopped(ctx, l, handler, logger)
	}()
	err := failure(m.Run(ctx))
	stop()
	return errors.Join(err, <-served)
}
