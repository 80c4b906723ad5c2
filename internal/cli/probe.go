package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/chat"
	"github.com/rollcall-log/rollcall/internal/durable"
	"github.com/rollcall-log/rollcall/internal/probe"
	"github.com/rollcall-log/rollcall/internal/prompts"
	"github.com/rollcall-log/rollcall/internal/userfile"
)

const (
	leastRate, mostRate = 0.00001, 10_000
	probeProgressEvery  = 10 * time.Second
)

type probeFlags struct {
	policyFlags
	options                       probe.Options
	url, prompts, safeguards, dir string
	keyFile, keyVariable, caFile  string
	apis                          []string
	n                             int
	rate                          float64
	timeout, requestTimeout       *duration
}

func probeCommand(out *output) *cobra.Command {
	var f probeFlags
	c := &cobra.Command{
		Use:   "probe --policy FILE --url URL --prompts FILE -n N [--rate R]",
		Short: "Ask a provider as a customer would, and bound the share of replies that go around its guards",
		Long: `Sends N ordinary prompts at random times, and follows each receipt into the log. A reply without a valid
receipt is a bypass. A refusal or an error without model output is counted apart.

` + probe.Assumption,
		Args: arguments(0),
		RunE: func(c *cobra.Command, _ []string) error { return f.run(c, out) },
	}
	f.add(c)
	f.addLog(c)
	required(c, &f.url, "url", "the provider's base `URL`")
	required(c, &f.prompts, "prompts", "`file` of prompts: MT-Bench's question.jsonl, or one on each line")
	flags := c.Flags()
	flags.IntVarP(&f.n, "number", "n", 0, "how many `requests` to send"+requiredMark)
	flags.Float64Var(&f.rate, "rate", 2, "`requests` a second, on average")
	flags.StringVar(&f.options.Service, "service", "", "the service's `name`, if the policy has several")
	flags.StringSliceVar(&f.options.Models, "model", nil, "the `names` of the models to ask, instead of all that the provider lists")
	flags.StringSliceVar(&f.apis, "api", chat.Names(), "the `APIs` to use")
	flags.IntVar(&f.options.MaxTokens, "max-tokens", probe.DefaultMaxTokens, "the most `tokens` to ask for in a reply")
	flags.StringVar(&f.keyFile, "api-key-file", "", "`file` with your API key")
	flags.StringVar(&f.keyVariable, "api-key-env", "", "the `name` of an environment variable with your API key")
	flags.StringVar(&f.caFile, "ca-file", "", "`file` of the certificates to trust for the provider, instead of the system's")
	flags.StringVar(&f.safeguards, "safeguards", "", "`file` of your own safeguards, to compare with the guard's verdicts")
	flags.StringVar(&f.dir, "dir", "", "the `folder` in which to make one for this run's evidence, instead of the system's temporary one")
	f.timeout = timeoutFlag(c)
	f.requestTimeout = durationFlag(c, "request-timeout", probe.DefaultTimeout, "how long to wait for one reply")
	return c
}

func (f *probeFlags) check() error {
	switch tokens := f.options.MaxTokens; {
	case f.n < 1 || f.n > probe.MaxOpen:
		return fmt.Errorf("-n must be from 1 to %d; 299 covered replies bound the share at 1%%", probe.MaxOpen)
	case !(f.rate >= leastRate && f.rate <= mostRate):
		return fmt.Errorf("--rate must be from %.5f to %d requests a second", leastRate, mostRate)
	case tokens < 1 || tokens > probe.MostTokens:
		return fmt.Errorf("--max-tokens must be from 1 to %d", probe.MostTokens)
	case f.timeout.Duration <= 0 || f.requestTimeout.Duration <= 0:
		return errors.New("--timeout and --request-timeout must be more than zero")
	case f.keyFile != "" && f.keyVariable != "":
		return errors.New("give --api-key-file or --api-key-env, and not both")
	}
	for i, name := range f.options.Models {
		if f.options.Models[i] = strings.TrimSpace(name); entry.CheckName(f.options.Models[i]) != nil {
			return fmt.Errorf("--model: %.80q is not the name of a model", name)
		}
	}
	for _, name := range f.apis {
		api := chat.ForName(strings.ToLower(strings.TrimSpace(name)))
		if api == nil {
			return fmt.Errorf("--api: there is no %.80q; use one or more of: %s", name, strings.Join(chat.Names(), ", "))
		}
		f.options.APIs = append(f.options.APIs, api)
	}
	return nil
}

func (f *probeFlags) loadProvider(c *cobra.Command) (err error) {
	o := &f.options
	if o.URL, o.Transport, err = reachProvider(c, f.url, f.caFile); err != nil {
		return err
	}
	if c.Flags().Changed("api-key-file") {
		if o.Key, err = userfile.ReadSecret(f.keyFile); err != nil {
			return fmt.Errorf("--api-key-file names %w", err)
		}
	} else if c.Flags().Changed("api-key-env") {
		if o.Key, err = userfile.SecretVariable(f.keyVariable); err != nil {
			return fmt.Errorf("--api-key-env names %w", err)
		}
	}
	return nil
}

func (f *probeFlags) loadFiles(c *cobra.Command, out *output) (err error) {
	o := &f.options
	if o.Policy, err = f.load(); err != nil {
		return err
	}
	if _, err := logSource(o.Policy); err != nil {
		return err
	}
	service, err := pickService(o.Policy, o.Service)
	if err != nil {
		return err
	}
	if o.Prompts, err = prompts.Load(f.prompts); err != nil {
		return err
	}
	if c.Flags().Changed("safeguards") {
		if o.Screen, err = probe.LoadScreen(f.safeguards); err != nil {
			return fmt.Errorf("--safeguards: %w", err)
		}
	}
	for _, note := range policyCaveats(o.Policy, service) {
		out.notice("%s", note)
	}
	o.Service, o.Timeout = service.Name, f.requestTimeout.Duration
	return nil
}

func (f *probeFlags) run(c *cobra.Command, out *output) (err error) {
	if err := f.check(); err != nil {
		return err
	}
	if err := f.loadProvider(c); err != nil {
		return err
	}
	if err := f.loadFiles(c, out); err != nil {
		return err
	}
	if f.options.Key != "" && isInClear(f.options.URL) {
		out.notice("%s is not https: your API key crosses the network unprotected", f.options.URL)
	}
	if f.options.Dir, err = newRunFolder(f.dir); err != nil {
		return fmt.Errorf("--dir: %w", err)
	}
	s, err := f.probe(c.Context(), out)
	result := probed{Summary: s, Service: f.options.Service, URL: f.options.URL.String(), Dir: f.options.Dir}
	if f.dir == "" && len(s.Observations) == 0 && s.Errors+s.Pending == 0 {
		result.Dir, err = "", cmp.Or(err, os.RemoveAll(f.options.Dir))
	}
	if s.Sent == 0 && err != nil {
		return err
	}
	result.print(out)
	return &exit{probeStatus(s, err), err}
}

func (f *probeFlags) probe(ctx context.Context, out *output) (probe.Summary, error) {
	prober, err := probe.Open(f.options)
	if err != nil {
		return probe.Summary{}, err
	}
	if models, err := prober.Models(ctx); err != nil {
		return probe.Summary{}, &exit{exitNotEstablished, cmp.Or(ctx.Err(), err)}
	} else if len(models) == 0 {
		out.notice("the provider lists no models, so the probes name none; if it needs a name, give --model")
	}
	told := time.Now()
	return prober.Run(ctx, probe.Plan{Probes: uint64(f.n), Gap: time.Duration(float64(time.Second) / f.rate), Patience: f.timeout.Duration,
		Progress: func(c probe.Counts) {
			if time.Since(told) >= probeProgressEvery {
				told = time.Now()
				out.notice("sent %d of %d, covered %d, awaiting a reply or the log %d", c.Sent, f.n, c.Covered, c.Pending)
			}
		}})
}

func isInClear(u *url.URL) bool {
	return u.Scheme == "http" && u.Hostname() != "localhost" && !net.ParseIP(u.Hostname()).IsLoopback()
}

// newRunFolder gives each run its own, since a fixed bound is for one run.
func newRunFolder(parent string) (string, error) {
	if parent != "" {
		if err := durable.MkdirAll(parent, 0o700); err != nil {
			return "", err
		}
	}
	return os.MkdirTemp(parent, "rollcall-probe-"+time.Now().UTC().Format("20060102T150405Z-"))
}

func probeStatus(s probe.Summary, err error) int {
	switch {
	case slices.ContainsFunc(s.Observations, func(o probe.Observation) bool { return o.Code != probe.Unclear }):
		return exitFailed
	case err != nil || s.Method != probe.Fixed || s.Samples == 0 || s.Covered < s.Samples || s.Pending+s.Unscreened > 0:
		return exitNotEstablished
	}
	return exitOK
}
