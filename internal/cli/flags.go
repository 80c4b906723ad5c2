package cli

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/rollcall-log/rollcall/internal/yamlfile"
	"github.com/rollcall-log/rollcall/policy"
)

const requiredMark = " (required)"

// required adds a string flag that must be given. Only --output has a short form.
func required(c *cobra.Command, value *string, name, usage string) {
	short := ""
	if name == "output" {
		short = "o"
	}
	c.Flags().StringVarP(value, name, short, "", usage+requiredMark)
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

// family returns a command that only holds others.
func family(name, short string, members ...*cobra.Command) *cobra.Command {
	var names []string
	for _, member := range members {
		names = append(names, member.Name())
	}
	c := &cobra.Command{Use: name, Short: short, RunE: func(c *cobra.Command, _ []string) error {
		return fmt.Errorf(`follow "%s" with one of %s`, c.CommandPath(), strings.Join(names, ", "))
	}}
	c.AddCommand(members...)
	return c
}

// exactlyOne fails unless one of the flags has a value.
func exactlyOne(c *cobra.Command, names ...string) error {
	given := 0
	for _, name := range names {
		if c.Flags().Lookup(name).Value.String() != "" {
			given++
		}
	}
	if given != 1 {
		return fmt.Errorf("give exactly one of --%s", strings.Join(names, ", --"))
	}
	return nil
}
