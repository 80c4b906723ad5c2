package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/spf13/cobra"

	"github.com/rollcall-log/rollcall/internal/client"
	"github.com/rollcall-log/rollcall/internal/explain"
	"github.com/rollcall-log/rollcall/internal/hostcheck"
	"github.com/rollcall-log/rollcall/policy"
	"github.com/rollcall-log/rollcall/verify"
)

// lastLook is how long a client that is stopping asks for the proofs that it lacks.
const lastLook = 3 * time.Second

type clientFlags struct {
	policyFlags
	options                verify.TransportOptions
	at                     listenFlags
	url, caFile            string
	hosts                  []string
	timeout, maxAge, drain *duration
}

func clientCommand(out *output) *cobra.Command {
	var f clientFlags
	c := &cobra.Command{
		Use:   "client --policy FILE --url URL --dir DIR [--listen ADDRESS]",
		Short: "Check every response of a provider, as a local proxy for any SDK",
		Long: `Point your SDK's base URL at this proxy. A response is released only if an approved guard attested it as the
answer to that very request; otherwise the SDK raises an error. Each proof is kept in DIR, by its Rollcall-Id.`,
		Args: arguments(0),
		RunE: func(c *cobra.Command, _ []string) error { return f.run(c, out) },
	}
	f.add(c)
	f.addLog(c)
	required(c, &f.url, "url", "the provider's base `URL`")
	required(c, &f.options.Dir, "dir", "the `folder` for proofs")
	f.at.add(c, "127.0.0.1:8060")
	c.Flags().StringVar(&f.options.Service, "service", "", "the service's `name`, if the policy has several")
	c.Flags().BoolVar(&f.options.WaitForLog, "wait-for-log", false, "release a response only once its record is in the log")
	c.Flags().BoolVar(&f.options.HoldStreams, "hold-streams", false, "release no part of a stream before its receipt is checked")
	c.Flags().StringVar(&f.caFile, "ca-file", "", "`file` of the certificates to trust for the provider, instead of the system's")
	c.Flags().StringSliceVar(&f.hosts, "allow-host", nil, "host `names` by which this proxy is reached, besides localhost")
	f.timeout = timeoutFlag(c)
	f.drain = durationFlag(c, "drain", time.Minute, "how long open requests may take once the client is told to stop")
	f.maxAge = durationFlag(c, "max-age", verify.DefaultMaxLogAge, "refuse requests if the log's rulings are older than this")
	return c
}

func (f *clientFlags) run(c *cobra.Command, out *output) (err error) {
	provider, network, err := reachProvider(c, f.url, f.caFile)
	if err != nil {
		return err
	}
	o := f.options
	o.Base = network
	if o.LogTimeout, o.MaxLogAge = f.timeout.Duration, f.maxAge.Duration; o.LogTimeout <= 0 || o.MaxLogAge <= 0 {
		return errors.New("--timeout and --max-age must be more than zero")
	}
	if f.hosts, err = hostcheck.Parse(f.hosts); err != nil {
		return err
	}
	if o.Policy, err = f.load(); err != nil {
		return err
	}
	service, err := pickService(o.Policy, o.Service)
	if err != nil {
		return err
	}
	o.Logger = out.logger(slog.LevelInfo)
	l, base, err := f.at.open(o.Logger)
	if err != nil {
		return err
	}
	defer l.Close()
	checker, err := openTransport(o)
	if err != nil {
		return err
	}
	defer checker.Close()

	if !l.Addr().(*net.TCPAddr).IP.IsLoopback() && f.at.Certificate == "" {
		out.notice("%s is not loopback: prompts, keys and checked replies cross that network unprotected", l.Addr())
	}
	for _, note := range policyCaveats(o.Policy, service) {
		out.notice("%s", note)
	}
	out.line("client serving at %s, for the service %q at %s", base, service.Name, provider)
	out.line("  export OPENAI_BASE_URL=%s/v1 ANTHROPIC_BASE_URL=%s", base, base)
	out.object(fields{"url": base, "service": service.Name, "dir": o.Dir})
	err = serveAndDrain(c.Context(), l, client.Handler(provider, checker, f.hosts, o.Logger), o.Logger, f.drain.Duration)

	ctx, cancel := context.WithTimeout(context.WithoutCancel(c.Context()), lastLook)
	defer cancel()
	if s := checker.Confirm(ctx); s.Pending+len(s.Findings) > 0 {
		out.notice("receipts still pending: %d, findings: %d; see: rollcall receipts --policy %s --dir %s",
			s.Pending, len(s.Findings), shellWord(f.file), shellWord(o.Dir))
	}
	return err
}

// reachProvider reads --url and --ca-file.
func reachProvider(c *cobra.Command, address, caFile string) (*url.URL, http.RoundTripper, error) {
	provider, err := client.ParseURL(address)
	if err != nil {
		return nil, nil, fmt.Errorf("--url: %w", err)
	}
	if c.Flags().Changed("ca-file") && (caFile == "" || provider.Scheme != "https") {
		return nil, nil, errors.New("--ca-file needs the name of a file, and a --url that starts with https://")
	}
	network, err := client.Network(caFile)
	if err != nil {
		return nil, nil, fmt.Errorf("--ca-file: %w", err)
	}
	return provider, network, nil
}

func policyCaveats(p *policy.Policy, service *policy.Service) (notes []string) {
	if caveat := p.Caveat(); caveat != "" {
		notes = append(notes, caveat)
	}
	if service.AnyDeclaration {
		notes = append(notes, explain.NotReviewed)
	}
	return notes
}

// openTransport refuses at once a log that is wrongly named, which the transport would take for one that is down.
func openTransport(o verify.TransportOptions) (*verify.Transport, error) {
	if _, err := logSource(o.Policy); err != nil {
		return nil, err
	}
	return verify.NewTransport(o)
}
