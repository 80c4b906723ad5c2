package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/durable"
	"github.com/rollcall-log/rollcall/internal/exhibit"
	"github.com/rollcall-log/rollcall/internal/userfile"
	"github.com/rollcall-log/rollcall/log"
	"github.com/rollcall-log/rollcall/monitor"
	"github.com/rollcall-log/rollcall/monitor/audit"
	"github.com/rollcall-log/rollcall/policy"
	"github.com/rollcall-log/rollcall/verify"
)

// An export is one run of "exhibit export".
type export struct {
	out    *output
	policy *policy.Policy
	dir    string
	limit  *readingLimit

	Exhibits []exported `json:"exhibits"`
	// Problems says why there may be findings that have no exhibit.
	Problems []string `json:"problems"`
	status   int
}

type exported struct {
	File string `json:"file"`
	*exhibit.Result
}

func exhibitExportCommand(out *output) *cobra.Command {
	var flags policyFlags
	var checkpoints, receipts []string
	var options monitor.AuditOptions
	e := &export{out: out}
	c := &cobra.Command{
		Use:   "export --policy FILE -o DIR [--checkpoint FILE]... [--receipt FILE]...",
		Short: "Audit the log, and write each proof finding to a file",
		Long: `Writes one file for each proof finding of an audit or, with --receipt, for each receipt that the log contradicts.
An exhibit holds no prompt, no reply and no salt. No file is ever replaced.`,
		Args: arguments(0),
	}
	flags.add(c)
	flags.addLog(c)
	required(c, &e.dir, "output", "the `folder` to write to")
	c.Flags().StringArrayVar(&checkpoints, "checkpoint", nil, "`file` with a checkpoint seen elsewhere: alone, or in a proof, an exhibit or a client's split-view.txt; may be repeated")
	c.Flags().StringArrayVar(&receipts, "receipt", nil, "`file` with a receipt or its proof, to export instead of an audit's findings; may be repeated")
	c.Flags().StringVar(&options.StateDir, "state", "", "`folder` of a saved audit to resume")
	e.limit = readingFlag(c, auditTime)
	c.RunE = func(c *cobra.Command, _ []string) (err error) {
		if e.policy, err = flags.load(); err != nil {
			return err
		}
		for _, file := range checkpoints {
			seen, err := checkpointsIn(e.policy, file)
			if err != nil {
				return &exit{exitUsage, err}
			}
			options.Elsewhere = append(options.Elsewhere, seen...)
		}
		for _, file := range receipts {
			if err := e.receipt(c.Context(), file); err != nil {
				return err
			}
		}
		if len(receipts) == 0 || len(checkpoints) > 0 {
			if err := inspectLog(c.Context(), out, e.policy, e.limit, options, e.findings); err != nil {
				return err
			}
		}
		switch {
		case len(e.Exhibits) > 0:
			out.line("\nAnyone can check one with: rollcall exhibit check %s --policy THEIR-POLICY", shellWord(e.Exhibits[0].File))
		case len(e.Problems) == 0:
			out.line("The audit has no proof finding, so nothing was written.")
		}
		out.object(e)
		return &exit{status: e.status}
	}
	return c
}

func (e *export) problem(status int, format string, args ...any) {
	e.Problems, e.status = append(e.Problems, fmt.Sprintf(format, args...)), max(e.status, status)
	e.out.paragraph("", format, args...)
}

func (e *export) findings(ctx context.Context, source log.Source, r monitor.Reading) error {
	report, err := r.Auditor.Report(ctx, r.View)
	if err != nil {
		return err
	}
	for _, obstacle := range r.View.Obstacles {
		e.problem(exitNotEstablished, "%s There may be findings that it did not reach.", obstacle)
	}
	for _, seen := range r.View.Elsewhere {
		if seen.Size > report.Head.Size {
			e.problem(exitNotEstablished, "The checkpoint of size %d is ahead of the log, and could not be compared with it; try again when the log has caught up.", seen.Size)
		}
	}
	exporter := exhibit.NewExporter(e.policy, source, r.Checkpoint, report)
	for _, f := range report.Findings {
		if f.Class != audit.Proof {
			continue
		}
		x, err := exporter.Export(ctx, f)
		if err != nil {
			e.problem(exitNotEstablished, "%s could not be made: %v", exhibit.FileName(f), err)
		} else if err := e.save(exhibit.FileName(f), x); err != nil {
			return err
		}
		if f.More > 0 {
			e.out.line("%d more findings of %q are not exported: one proves as much as many.", f.More, f.Code)
		}
	}
	return nil
}

func (e *export) receipt(ctx context.Context, file string) error {
	saved, err := userfile.Read(file, verify.MaxBodySize)
	if err != nil {
		return err
	}
	receipt, err := verify.ReadReceipt(saved)
	if err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	// A proof may be enough, and the log may no longer show what it showed then.
	var x *exhibit.Exhibit
	if proof := proofIn(saved); proof != nil {
		x, _ = exhibit.FromProof(e.policy, proof)
	}
	if x == nil {
		err = readLog(e.out, e.policy, func(location string) error {
			source, err := log.NewSource(location)
			if err != nil {
				return err
			}
			return e.limit.within(ctx, func(ctx context.Context) (err error) {
				x, err = exhibit.NewExporter(e.policy, source, nil, nil).ExportReceipt(ctx, receipt)
				return err
			})
		})
	}
	if errors.Is(err, exhibit.ErrNoFinding) {
		e.problem(exitFailed, "%s: %v", file, err)
		return nil
	} else if err != nil {
		return err
	}
	return e.save(exhibit.ReceiptFileName(x.Code, receipt), x)
}

// save leaves a file that already says the same, and otherwise takes the next free name.
func (e *export) save(name string, x *exhibit.Exhibit) error {
	data, err := x.Marshal()
	if err != nil {
		return err
	}
	if err := durable.MkdirAll(e.dir, 0o755); err != nil {
		return err
	}
	r := exhibit.Check(e.policy, x)
	path := filepath.Join(e.dir, name)
	for n := 2; ; n++ {
		if err := durable.CreateFile(path, data, 0o644); err == nil || (errors.Is(err, fs.ErrExist) && e.says(path, r)) {
			break
		} else if !errors.Is(err, fs.ErrExist) {
			return err
		}
		path = filepath.Join(e.dir, strings.Replace(name, ".", fmt.Sprintf("-%d.", n), 1))
	}
	e.Exhibits = append(e.Exhibits, exported{path, r})
	e.out.line("%s (%s)", path, r.Verdict)
	e.out.paragraph("  ", "%s", r.Statement)
	for _, open := range r.Open {
		e.out.paragraph("  Open: ", "%s", open)
	}
	if r.Simulated {
		e.out.line("  %s", simulatedWarning)
	}
	return nil
}

func (e *export) says(path string, want *exhibit.Result) bool {
	data, _ := userfile.Read(path, exhibit.MaxSize)
	x, err := exhibit.Parse(data)
	if err != nil {
		return false
	}
	r := exhibit.Check(e.policy, x)
	return r.Verdict == want.Verdict && r.Statement == want.Statement
}

// proofIn returns nil unless the file is a proof of a response.
func proofIn(saved []byte) *entry.Proof {
	text, _ := userfile.Text(saved)
	if proof, err := entry.ParseProof(text); err == nil && proof.Batch != nil {
		return proof
	}
	return nil
}
