// Package monitor is the verifier's side of Rollcall: it publishes nonces, and audits a log by the rules of
// package audit.
package monitor

import (
	"context"
	"errors"

	"github.com/rollcall-log/rollcall/log"
	"github.com/rollcall-log/rollcall/monitor/audit"
	"github.com/rollcall-log/rollcall/policy"
)

// AuditOptions are the optional inputs of [Audit].
type AuditOptions struct {
	// Elsewhere are checkpoints seen by other routes, opened with [policy.Policy.OpenSigned].
	Elsewhere []*policy.Checkpoint
	// StateDir keeps the audit, so that the next one reads only new entries. By default a temporary folder is used.
	StateDir string
	// PerEpoch adds the counts of every epoch to the report.
	PerEpoch bool
	// Size, unless it is 0, limits the audit to the log's first entries.
	Size uint64
	// Later, if set, is a newer policy for the same log. A checkpoint that meets it will do, so that an old audit
	// can be repeated after the log has changed its key or its witnesses. It has no say over entries.
	Later *policy.Policy
	// Progress, if set, is told how many entries have been audited, of how many.
	Progress func(done, total uint64)
}

// Audit reads the whole log and reports on it. Whatever is wrong with the log's content is in the report. An
// error means that there is no result, as when the log is unreachable.
func Audit(ctx context.Context, p *policy.Policy, source log.Source, options AuditOptions) (report *audit.Report, err error) {
	err = Inspect(ctx, p, source, options, func(r Reading) error {
		report, err = r.Auditor.Report(ctx, r.View)
		return err
	})
	return report, err
}

// Inspect is like [Audit], and lends the finished audit to read instead of making its report.
func Inspect(ctx context.Context, p *policy.Policy, source log.Source, options AuditOptions, read func(Reading) error) error {
	err := inspect(ctx, p, source, options, read)
	diverged, isDiverged := errors.AsType[*DivergedError](err)
	if options.StateDir == "" || (!isDiverged && !errors.Is(err, ErrPastSize)) {
		return err
	}
	// The saved audit stays as it is, and the checkpoint that it was shown becomes evidence.
	if isDiverged && diverged.Shown != nil {
		options.Elsewhere = append([]*policy.Checkpoint{diverged.Saved}, options.Elsewhere...)
	}
	options.StateDir = ""
	return inspect(ctx, p, source, options, read)
}

func inspect(ctx context.Context, p *policy.Policy, source log.Source, options AuditOptions, read func(Reading) error) (err error) {
	f, err := follow(p, options.Later, source, options.StateDir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	f.Compare(options.Elsewhere)
	if err := f.Advance(ctx, options.Size, options.Progress); err != nil {
		return err
	}
	return f.Read(ctx, func(r Reading) error {
		r.View.PerEpoch = options.PerEpoch
		return read(r)
	})
}
