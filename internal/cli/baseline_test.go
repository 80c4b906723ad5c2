package cli

import (
	"fmt"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rollcall-log/rollcall/internal/testkit/baseline"
)

func TestBaseline(t *testing.T) {
	baseline.Check(t, "../../api/rollcall.txt", spellings(rootCommand(&output{})))
	baseline.Check(t, "../../api/defaults.txt", defaults(rootCommand(&output{})))
	baseline.Check(t, "../../api/routes.txt", routes(t))
}

// defaults lists what a script may leave out of each command, and what it gets then.
func defaults(c *cobra.Command) (lines []string) {
	var required []string
	c.LocalFlags().VisitAll(func(f *pflag.Flag) {
		if strings.HasSuffix(f.Usage, requiredMark) {
			required = append(required, "--"+f.Name)
		} else {
			lines = append(lines, fmt.Sprintf("%s --%s defaults to %q", c.CommandPath(), f.Name, f.DefValue))
		}
	})
	for _, sub := range c.Commands() {
		if !sub.Hidden {
			lines = append(lines, defaults(sub)...)
		}
	}
	return append(lines, fmt.Sprintf("%s requires only %v", c.CommandPath(), required))
}

// spellings lists each way in which a script may name a command, its subcommands and their flags.
func spellings(c *cobra.Command) []string {
	if c.Hidden {
		return nil
	}
	path := c.CommandPath()
	lines := []string{path}
	for _, alias := range c.Aliases {
		lines = append(lines, c.Parent().CommandPath()+" "+alias)
	}
	add := func(f *pflag.Flag) {
		lines = append(lines, fmt.Sprintf("%s --%s %s", path, f.Name, f.Value.Type()))
		if f.Shorthand != "" {
			lines = append(lines, fmt.Sprintf("%s -%s is --%s", path, f.Shorthand, f.Name))
		}
	}
	c.LocalFlags().VisitAll(add)
	c.InheritedFlags().VisitAll(add)
	for _, sub := range c.Commands() {
		lines = append(lines, spellings(sub)...)
	}
	return lines
}
