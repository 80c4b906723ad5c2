package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/rollcall-log/rollcall/internal/exhibit"
	"github.com/rollcall-log/rollcall/internal/userfile"
	"github.com/rollcall-log/rollcall/log"
	"github.com/rollcall-log/rollcall/monitor"
	"github.com/rollcall-log/rollcall/policy"
)

func exhibitCommand(out *output) *cobra.Command {
	return family("exhibit", "Export proof findings as files that anyone can check offline, and check one",
		exhibitExportCommand(out), exhibitCheckCommand(out))
}

func exhibitCheckCommand(out *output) *cobra.Command {
	var flags policyFlags
	var settle bool
	c := &cobra.Command{
		Use:   "check FILE --policy FILE [--settle]",
		Short: "Say what an exhibit proves under your own policy",
		Long: `Works the finding out again from the signatures in the file, without the network.

Exit status: 0 the file proves its finding; 1 it does not; 2 it cannot be read;
3 it is authentic, and entries outside it could undo the finding. --settle then audits the log to decide.`,
		Args: arguments(1),
	}
	flags.add(c)
	flags.addLog(c)
	c.Flags().BoolVar(&settle, "settle", false, "read the log if the file alone cannot decide; --log implies this")
	limit := readingFlag(c, auditTime)
	c.RunE = func(c *cobra.Command, args []string) error {
		p, err := flags.load()
		if err != nil {
			return err
		}
		data, err := userfile.Read(args[0], exhibit.MaxSize)
		if err != nil {
			return err
		}
		x, err := exhibit.Parse(data)
		if err != nil {
			return fmt.Errorf("%s: %w", args[0], err)
		}
		r := exhibit.Check(p, x)
		if settle = settle || c.Flags().Changed("log"); settle && len(r.Open) > 0 {
			if err = settleExhibit(c.Context(), out, p, limit, x, r); err != nil {
				err = &exit{exitNotEstablished, fmt.Errorf("the log could not settle it: %w", err)}
			}
		}
		printExhibit(out, r)
		if !settle && len(r.Open) > 0 {
			out.line("\nAdd --settle to decide this from the log.")
		}
		out.object(r)
		if err != nil {
			return err
		}
		return &exit{status: map[exhibit.Verdict]int{exhibit.NotProved: exitFailed, exhibit.Unsettled: exitNotEstablished}[r.Verdict]}
	}
	return c
}

// settleExhibit takes the word only of a witnessed log that extends the exhibit's: an old copy may lack an approval.
func settleExhibit(ctx context.Context, out *output, p *policy.Policy, limit *readingLimit, x *exhibit.Exhibit, r *exhibit.Result) error {
	return inspectLog(ctx, out, p, limit, monitor.AuditOptions{}, func(ctx context.Context, _ log.Source, reading monitor.Reading) error {
		if reading.Obstacle != nil {
			return reading.Obstacle
		}
		root, err := reading.Tree.RootAt(ctx, r.Head.Size)
		if err != nil {
			return err
		}
		if root != r.Head.Root {
			return errors.New(`it shows another history than the exhibit's; give the exhibit to "rollcall exhibit export --checkpoint" for the proof of that`)
		}
		report, err := reading.Auditor.Report(ctx, reading.View)
		if err != nil {
			return err
		}
		if r.Settle(report); r.Verdict == exhibit.Unsettled {
			return fmt.Errorf("it has entries that this release cannot judge, which may bear on a finding of %q", x.Code)
		}
		return nil
	})
}

func printExhibit(out *output, r *exhibit.Result) {
	out.line("%s: %s\n", map[exhibit.Verdict]string{exhibit.Proved: "PROVED", exhibit.Unsettled: "NOT SETTLED", exhibit.NotProved: "NOT PROVED"}[r.Verdict], r.Code)
	out.paragraph("", "%s", r.Statement)
	if r.Simulated && len(r.Keys) > 0 {
		out.line(simulatedWarning)
	}
	if len(r.Keys) > 0 {
		out.line("\nSigned by:")
	}
	for _, key := range r.Keys {
		out.line("  %-9s fingerprint %v\n  %9s key %s", key.Role, key.Fingerprint, "", key.Key)
	}
	printList(out, "It accuses nobody until this is known:", r.Open)
	printList(out, "What this check cannot know:", r.Limits)
}
