package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/evidencefile"
	"github.com/rollcall-log/rollcall/internal/yamlfile"
	"github.com/rollcall-log/rollcall/policy"
)

type evidenceFlags struct {
	at, policy, release string
	lines               bool
}

func evidenceCommand(out *output) *cobra.Command {
	var f evidenceFlags
	c := &cobra.Command{
		Use:   "evidence FILE [COLLATERAL...] [--at TIME]",
		Short: "Explain and check a file of hardware evidence, offline",
		Long: `Explains AWS Nitro, AMD SEV-SNP, Intel TDX or NVIDIA H100 evidence, saved as raw bytes, base64 or hexadecimal.
COLLATERAL is the vendor's certificates and status files, or folders of them, in any order. Nothing is fetched.

It exits with 0 only if the evidence is authentic and the policy, measurements aside, has no problem with it.`,
		Args: atLeastOneArgument,
		RunE: func(c *cobra.Command, args []string) error { return f.run(c, out, args) },
	}
	c.Flags().StringVar(&f.at, "at", "", "judge it at this `time` (default: its own date if it has one, or else now)")
	c.Flags().StringVar(&f.policy, "policy", "", "a policy `file` whose floors, lists and test roots replace the default's")
	c.Flags().BoolVar(&f.lines, "policy-lines", false, "print only the lines that would approve its measurement")
	c.Flags().StringVar(&f.release, "release", "new-release", "the release's `name` in those lines")
	return c
}

func (f *evidenceFlags) run(c *cobra.Command, out *output, paths []string) (err error) {
	q := evidencefile.Question{Now: time.Now().UTC().Truncate(time.Second), Release: f.release}
	if err := entry.CheckName(f.release); err != nil {
		return fmt.Errorf("--release: %w", err)
	}
	if c.Flags().Changed("at") {
		if q.At, err = yamlfile.ParseTime(f.at); err != nil {
			return fmt.Errorf("--at: %w", err)
		}
	}
	if q.Policy, err = optionalPolicy(c, f.policy); err != nil {
		return err
	}
	documents, at, err := evidencefile.Find(paths)
	if err != nil {
		return err
	}
	// A bare date means that day, and a document that dates itself is valid for only hours of it.
	if made := documents[0].Time; len(strings.TrimSpace(f.at)) == len(time.DateOnly) && made.Truncate(24*time.Hour).Equal(q.At) {
		q.At = made
	}
	others := slices.Delete(slices.Clone(paths), at, at+1)
	if q.Collateral, err = evidencefile.Collateral(others...); err != nil {
		return err
	}
	x := q.Explain(documents)
	x.File = paths[at]
	for _, path := range others {
		if err := evidencefile.Useless(path); err != nil {
			out.notice("%s was skipped: %v", path, err)
		}
	}
	if f.lines {
		if err := printPolicyLines(out, x); err != nil {
			return err
		}
	} else {
		printExplanation(out, x, cmp.Or(f.policy, "the default policy"))
	}
	out.object(x)
	if len(x.Problems) > 0 {
		return &exit{status: exitFailed}
	}
	return nil
}

// optionalPolicy returns the default policy without --policy. An empty name is an error, and not a laxer check.
func optionalPolicy(c *cobra.Command, file string) (*policy.Policy, error) {
	switch {
	case !c.Flags().Changed("policy"):
		return &policy.Policy{}, nil
	case file == "":
		return nil, errors.New("--policy names no file; leave it out for the default policy")
	}
	return policy.Load(file)
}

func printPolicyLines(out *output, x evidencefile.Explanation) error {
	for _, problem := range x.Problems {
		out.notice("%s", problem)
	}
	if x.PolicyLine == "" {
		return failure(errors.New("there are no lines to print: they need authentic evidence of an enclave that is not in debug mode"))
	}
	if x.Simulated {
		out.line("# From SIMULATED evidence.")
	}
	out.line("measurements:\n  %s", x.PolicyLine)
	return nil
}
