package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/rollcall-log/rollcall/log"
	"github.com/rollcall-log/rollcall/monitor"
	"github.com/rollcall-log/rollcall/monitor/audit"
)

// An observation is this verifier's own word, and so is kept apart from the report that anyone can reproduce.
type observation struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

func auditCommand(out *output) *cobra.Command {
	var flags policyFlags
	var checkpoints []string
	var options monitor.AuditOptions
	c := &cobra.Command{
		Use:   "audit --policy FILE [--log URL-or-DIR] [--checkpoint FILE]... [--size N] [--max-age DURATION]",
		Short: "Check that every request that a guard admitted has a record in the log",
		Args:  arguments(0),
	}
	flags.add(c)
	flags.addLog(c)
	c.Flags().StringArrayVar(&checkpoints, "checkpoint", nil, "`file` with a checkpoint seen elsewhere; may be repeated")
	c.Flags().StringVar(&options.StateDir, "state", "", "`folder` in which to keep the audit, so that the next one resumes it")
	c.Flags().BoolVar(&options.PerEpoch, "epochs", false, "with --json, add the counts of every epoch")
	c.Flags().Uint64Var(&options.Size, "size", 0, "audit only this `number` of the log's first entries, to compare with another's report")
	maxAge := durationFlag(c, "max-age", 0, "exit with 3 if the audit does not reach to within this of the local clock")
	limit := readingFlag(c, auditTime)
	c.RunE = func(c *cobra.Command, _ []string) error {
		if c.Flags().Changed("size") && options.Size == 0 {
			return errors.New("--size must be at least 1; leave it out to audit the whole log")
		}
		p, err := flags.load()
		if err != nil {
			return err
		}
		if options.Elsewhere, err = loadCheckpoints(p, checkpoints); err != nil {
			return err
		}
		var report *audit.Report
		if err := auditLog(c.Context(), out, p, limit, func(ctx context.Context, source log.Source, progress progressFunc) (err error) {
			options.Progress = progress
			report, err = monitor.Audit(ctx, p, source, options)
			return err
		}); errors.Is(err, monitor.ErrShortLog) {
			return &exit{exitNotEstablished, err}
		} else if err != nil {
			return err
		}
		var observations []observation
		if t := report.Through; c.Flags().Changed("max-age") && t != nil && time.Since(*t) > maxAge.Duration {
			observations = append(observations, observation{"stale-log", fmt.Sprintf(
				"The audit reaches only to %s, which is more than %v ago by this machine's clock. Nonces have stopped, or the log is withholding them.",
				moment(*t), maxAge)})
		}
		printReport(out, report, observations)
		out.object(struct {
			*audit.Report
			Observations []observation `json:"observations,omitempty"`
		}{report, observations})
		return &exit{status: auditStatus(report, observations)}
	}
	return c
}

// auditStatus puts a failure of any service before another's being incomplete.
func auditStatus(r *audit.Report, observations []observation) int {
	status := exitOK
	if len(observations) > 0 {
		status = exitNotEstablished
	}
	for _, s := range r.Services {
		switch {
		case s.Verdict == audit.Violated, s.Verdict == audit.Unaccounted && s.Unaccounted > s.LossBudget:
			return exitFailed
		case s.Verdict == audit.Incomplete:
			status = exitNotEstablished
		}
	}
	return status
}
