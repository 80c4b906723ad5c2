package cli

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rollcall-log/rollcall/internal/bench"
)

func benchCommand(out *output) *cobra.Command {
	var quick bool
	var dir string
	c := &cobra.Command{
		Use:   "bench [--quick] [--dir DIR]",
		Short: "Measure this machine's speed, beside the least that could do each job",
		Long: `Runs real logs, witnesses and guards on loopback, with SIMULATED evidence, and removes them afterwards.
It needs 2 GB of disk and a few minutes. Run nothing else meanwhile. A missed target does not change the exit status.`,
		Args: arguments(0),
		RunE: func(c *cobra.Command, _ []string) error {
			plan := bench.Full
			if quick {
				plan = bench.Quick
			}
			if info, err := os.Stat(dir); dir != "" && (err != nil || !info.IsDir()) {
				return fmt.Errorf("--dir %s is not a folder; name one on the disk to measure", dir)
			}
			figures, err := bench.Run(c.Context(), plan, dir, func(step string) { out.notice("%s", step) })
			if err != nil {
				return failure(err)
			}
			printFigures(out, plan, figures)
			return nil
		},
	}
	c.Flags().BoolVar(&quick, "quick", false, "take under a minute, with a wider spread")
	c.Flags().StringVar(&dir, "dir", "", "a `folder` on the disk to measure (default: the temporary one)")
	return c
}

func printFigures(out *output, plan bench.Plan, figures []bench.Figure) {
	spread, missed := map[string]map[string]float64{}, []string{}
	object := fields{"rounds": plan.Rounds, "processors": runtime.GOMAXPROCS(0), "simulated": true, "spread": spread}
	out.line("Medians of %d rounds on %d processors, with SIMULATED evidence:\n", plan.Rounds, runtime.GOMAXPROCS(0))
	out.line("%-34s %10s  %-22s %s", "", "median", "spread", "target")
	for _, f := range figures {
		least, most, target := slices.Min(f.Samples), slices.Max(f.Samples), ""
		if f.AtLeast > 0 {
			target = fmt.Sprintf("%v or more", f.AtLeast)
		} else if f.AtMost > 0 {
			target = fmt.Sprintf("%v or less", f.AtMost)
		}
		if f.Missed() {
			missed, target = append(missed, f.Key), target+": MISSED"
		}
		object[f.Key], spread[f.Key] = f.Median(), map[string]float64{"min": least, "max": most}
		out.line("%s", strings.TrimSpace(fmt.Sprintf("%-34s %10s  %-22s %s", f.Key, figure(f.Median()), figure(least)+" to "+figure(most), target)))
	}
	object["missed"] = missed
	out.object(object)
}

func figure(value float64) string {
	if value >= 100 {
		return fmt.Sprintf("%.0f", value)
	}
	return fmt.Sprintf("%.3g", value)
}
