package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rollcall-log/rollcall/internal/demo"
	"github.com/rollcall-log/rollcall/internal/local"
	"github.com/rollcall-log/rollcall/internal/prompts"
)

func demoCommand(out *output) *cobra.Command {
	var name, dir, trafficFile string
	var names []string
	for _, s := range demo.Scenarios {
		names = append(names, s.Name)
	}
	c := &cobra.Command{
		Use:   "demo [--scenario NAME] [--dir DIR] [--traffic FILE]",
		Short: "Watch an honest provider pass the audit, and cheating ones fail it",
		Args:  arguments(0),
		RunE: func(c *cobra.Command, _ []string) (err error) {
			scenarios := demo.Scenarios
			if name != "" {
				i := slices.Index(names, strings.ToLower(name))
				if i < 0 {
					return fmt.Errorf("there is no scenario %q; choose one of %s", name, strings.Join(names, ", "))
				}
				scenarios = scenarios[i : i+1]
			}
			var traffic prompts.Traffic
			if trafficFile != "" {
				if traffic, err = prompts.Load(trafficFile); err != nil {
					return err
				}
			}
			return tour(c.Context(), out, scenarios, dir, traffic)
		},
	}
	c.Flags().StringVar(&name, "scenario", "", "play only this `one`: "+strings.Join(names, ", "))
	_ = c.RegisterFlagCompletionFunc("scenario", cobra.FixedCompletions(names, cobra.ShellCompDirectiveNoFileComp)) // The flag exists.
	c.Flags().StringVar(&dir, "dir", "", "a new `folder` in which to leave the log and policy; a tour makes one inside for each scenario")
	c.Flags().StringVar(&trafficFile, "traffic", "", "`file` of prompts: MT-Bench's question.jsonl, or one on each line")
	return c
}

func demoScriptCommand(out *output) *cobra.Command {
	return &cobra.Command{
		Use:    demo.ScriptCommand,
		Short:  "The local tool of the demo's inject scenario",
		Hidden: true,
		Args:   arguments(0),
		RunE:   func(c *cobra.Command, _ []string) error { return demo.RunScript(c.InOrStdin(), out.stdout) },
	}
}

// tour plays the scenarios side by side, since each mostly waits for its grace, and tells them in order.
func tour(ctx context.Context, out *output, scenarios []demo.Scenario, keep string, traffic prompts.Traffic) error {
	root := keep
	if keep == "" {
		var err error
		if root, err = os.MkdirTemp("", "rollcall-demo-"); err != nil {
			return err
		}
		defer os.RemoveAll(root)
	}
	out.paragraph("", "Each story runs a real log, three witnesses, two verifiers and guards on this machine. Only the enclave hardware is SIMULATED.")
	results, errs := make([]*demo.Result, len(scenarios)), make([]error, len(scenarios))
	dirs, done := make([]string, len(scenarios)), make([]chan struct{}, len(scenarios))
	for i, s := range scenarios {
		dirs[i], done[i] = root, make(chan struct{})
		if len(scenarios) > 1 {
			dirs[i] = filepath.Join(root, s.Name)
		}
		go func() {
			defer close(done[i])
			results[i], errs[i] = s.Play(ctx, dirs[i], traffic)
		}()
	}
	asExpected, skipped := true, 0
	for i := range scenarios {
		if <-done[i]; errs[i] == nil {
			if keep == "" {
				results[i].Task = ""
			}
			tell(out, results[i], dirs[i], keep != "")
			if results[i].Skipped != "" {
				skipped++
			} else if !results[i].AsExpected {
				asExpected = false
			}
		}
	}
	if i := slices.IndexFunc(errs, func(err error) bool { return errors.Is(err, local.ErrFolder) }); i >= 0 {
		return errs[i]
	}
	if err := cmp.Or(ctx.Err(), failure(errors.Join(errs...))); err != nil {
		return err
	}
	if len(scenarios) == 1 {
		out.object(results[0])
	} else {
		out.object(fields{"as_expected": asExpected, "simulated": true, "scenarios": results})
	}
	switch {
	case !asExpected:
		return failure(errors.New("a scenario did not show what it should"))
	case skipped == len(scenarios):
		return &exit{status: exitNotEstablished}
	case skipped > 0:
		out.line("\n%d scenarios showed what they should, and %d could not be played on this machine.", len(scenarios)-skipped, skipped)
	case len(scenarios) > 1:
		out.line("\nAll %d scenarios showed what they should.", len(scenarios))
	}
	return nil
}

func tell(out *output, r *demo.Result, dir string, kept bool) {
	out.line("\n== %s: %s", r.Scenario, r.Title)
	if r.Skipped != "" {
		out.paragraph("   SKIPPED: ", "%s.", r.Skipped)
		return
	}
	for _, line := range r.Story {
		out.paragraph("   ", "%s", line)
	}
	if len(r.Findings) == 0 || r.Unaccounted > 0 {
		out.paragraph("   Audit: ", "%s. %s", strings.ToUpper(string(r.Verdict)), r.Services[0].Claim)
	} else {
		out.line("   Audit: %s.", strings.ToUpper(string(r.Verdict)))
	}
	for _, f := range r.Findings {
		out.paragraph("          ", "%s: %s", f.Code, f.Message)
	}
	if !r.AsExpected {
		out.paragraph("   NOT AS EXPECTED: ", "%s.", r.Problem)
	}
	if kept {
		policy := shellWord(filepath.Join(dir, "policy.yaml"))
		command := "rollcall audit --policy " + policy
		for _, file := range r.Checkpoints {
			command += " --checkpoint " + shellWord(file)
		}
		out.line("   See for yourself: %s", command)
		if r.Task != "" {
			out.line("   Draw the task:    rollcall graph %s --policy %s --svg task.svg", shellWord(r.Task), policy)
		}
	}
}
