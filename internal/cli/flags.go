package cli

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/guard"
	"github.com/rollcall-log/rollcall/ingest/client"
	"github.com/rollcall-log/rollcall/ingest/failover"
	"github.com/rollcall-log/rollcall/internal/dial"
	"github.com/rollcall-log/rollcall/internal/redact"
	"github.com/rollcall-log/rollcall/internal/userfile"
	"github.com/rollcall-log/rollcall/internal/yamlfile"
	"github.com/rollcall-log/rollcall/log"
	"github.com/rollcall-log/rollcall/policy"
)

// required adds a string flag that must be given. Only --output has a short form.
func required(c *cobra.Command, value *string, name, usage string) {
	short := ""
	if name == "output" {
		short = "o"
	}
	c.Flags().StringVarP(value, name, short, "", usage+" (required)")
	earlier := c.PreRunE
	c.PreRunE = func(c *cobra.Command, args []string) error {
		if earlier != nil {
			if err := earlier(c, args); err != nil {
				return err
			}
		}
		if *value == "" {
			return fmt.Errorf(`--%s is required; see "%s --help"`, name, c.CommandPath())
		}
		return nil
	}
}

// arguments accepts exactly n arguments.
func arguments(n int) cobra.PositionalArgs {
	return func(c *cobra.Command, args []string) error {
		if len(args) != n {
			return fmt.Errorf("%d arguments were given, and the usage is: %s %s", len(args), c.Parent().CommandPath(), c.Use)
		}
		return nil
	}
}

func atLeastOneArgument(c *cobra.Command, args []string) error {
	if len(args) == 0 {
		return arguments(1)(c, args)
	}
	return nil
}

// pickService returns the named service, or the policy's only one.
func pickService(p *policy.Policy, name string) (*policy.Service, error) {
	if name == "" && len(p.Services) == 1 {
		return p.Services[0], nil
	}
	if s := p.Service(name); s != nil {
		return s, nil
	}
	return nil, errors.New("give --service with the name of one of the policy's services")
}

// A duration flag is spelled as in the configuration files, days included.
type duration struct{ time.Duration }

func (*duration) Type() string { return "duration" }

func (d *duration) Set(text string) (err error) {
	d.Duration, err = yamlfile.ParseDuration(text)
	return err
}

func durationFlag(c *cobra.Command, name string, fallback time.Duration, usage string) *duration {
	d := &duration{fallback}
	c.Flags().Var(d, name, usage)
	return d
}

func timeoutFlag(c *cobra.Command) *duration {
	return durationFlag(c, "timeout", 30*time.Second, "how long to wait for the log")
}

// policyFlags name a policy, and where its log is if not where the policy says.
type policyFlags struct{ file, log, ingest string }

func (f *policyFlags) add(c *cobra.Command) { required(c, &f.file, "policy", "your policy `file`") }

func (f *policyFlags) addLog(c *cobra.Command) {
	c.Flags().StringVar(&f.log, "log", "", "the log's `URL` or folder, instead of the policy's")
}

func (f *policyFlags) addIngest(c *cobra.Command) {
	c.Flags().StringVar(&f.ingest, "ingest", "", "the log's gRPC `address`, instead of the policy's")
}

func (f *policyFlags) load() (*policy.Policy, error) {
	p, err := policy.Load(f.file)
	if err != nil {
		return nil, err
	}
	if f.log != "" {
		p.URL, p.Mirror = f.log, ""
	}
	p.Ingest = cmp.Or(f.ingest, p.Ingest)
	return p, nil
}

var errNoLog = errors.New(`the policy does not say where the log is; add "url" under "log", or give --log`)

// readLog calls read with the log's location, and again with its mirror's if the log cannot be reached.
func readLog(out *output, p *policy.Policy, read func(location string) error) error {
	if p.URL == "" {
		return errNoLog
	}
	err := read(p.URL)
	if !errors.Is(err, log.ErrUnreachable) || p.Mirror == "" {
		return err
	}
	if _, missing := log.NewSource(p.Mirror); missing != nil {
		return err
	}
	out.noticeOnce("the log cannot be reached; reading its mirror " + redact.URL(log.FrontEnds(p.Mirror)[0]))
	return read(p.Mirror)
}

func connect(p *policy.Policy) (ingest *client.Client, hangUp func(), err error) {
	return clientOf(dial.Policy(p))
}

// connectAsGuard uses the configuration's address, unless another is given.
func connectAsGuard(config *guard.Config, address string) (ingest *client.Client, hangUp func(), err error) {
	return clientOf(dial.Dialer{TLS: config.IngestTLS()}.FrontEnds(cmp.Or(address, config.Ingest)))
}

func clientOf(conn failover.FrontEnd, err error) (*client.Client, func(), error) {
	if err != nil {
		return nil, nil, err
	}
	return client.New(conn), func() { conn.Close() }, nil
}

// checkOutput lets a proof replace only an empty file or an earlier proof, and none of the command's inputs.
func checkOutput(path string, inputs ...string) error {
	return proofOutput.check(path, inputs...)
}

// An outputKind is a kind of file that a command writes. Each such file holds the mark.
type outputKind struct{ name, mark string }

var proofOutput = outputKind{"a proof", `"rollcall-proof/`}

func (k outputKind) check(path string, inputs ...string) error {
	existing, err := os.Stat(path)
	switch {
	case path == "-":
		return fmt.Errorf("%s is written to a file, not to standard output; name one", k.name)
	case errors.Is(err, os.ErrNotExist):
		return nil
	case err != nil:
		return err
	case !existing.Mode().IsRegular():
		return fmt.Errorf("%s is not a regular file; name a file to write", path)
	}
	for _, input := range inputs {
		if info, err := os.Stat(input); err == nil && os.SameFile(existing, info) {
			return fmt.Errorf("%s is one of the inputs, and would be lost; write to another file", path)
		}
	}
	if existing.Size() == 0 {
		return nil
	}
	if text, err := userfile.ReadText(path, entry.MaxProofSize); err != nil || !bytes.Contains(text, []byte(k.mark)) {
		return fmt.Errorf("%s is there already and is not %s, so it would be lost; write to another file", path, k.name)
	}
	return nil
}
