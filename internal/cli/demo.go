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

var trialCommands = group{"To try it:", commands{demoCommand, devCommand, cannedModelCommand}}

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
	asExpected := true
	for i := range scenarios {
		if <-done[i]; errs[i] == nil {
			tell(out, results[i], dirs[i], keep != "")
			asExpected = asExpected && results[i].AsExpected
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
		out.object(map[string]any{"as_expected": asExpected, "simulated": true, "scenarios": results})
	}
	if !asExpected {
		return failure(errors.New("a scenario did not show what it should"))
	}
	if len(scenarios) > 1 {
		out.line("\nAll %d scenarios showed what they should.", len(scenarios))
	}
	return nil
}

func tell(out *output, r *demo.Result, dir string, kept bool) {
	out.line("\n== %s: %s", r.Scenario, r.Title)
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
		command := "rollcall audit --policy " + shellWord(filepath.Join(dir, "policy.yaml"))
		for _, file := range r.Checkpoints {
			command += " --checkpoint " + shellWord(file)
		}
		out.line("   See for yourself: %s", command)
	}
}
