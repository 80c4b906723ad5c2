package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rollcall-log/rollcall/internal/redact"
	"github.com/rollcall-log/rollcall/internal/sleep"
	"github.com/rollcall-log/rollcall/log"
	"github.com/rollcall-log/rollcall/monitor"
	"github.com/rollcall-log/rollcall/policy"
	"github.com/rollcall-log/rollcall/verify"
)

var errNoLog = errors.New(`the policy does not say where the log is; add "url" under "log", or give --log`)

// logSource is for commands that have no use for a mirror. It contacts nothing, so it also finds a wrongly named log early.
func logSource(p *policy.Policy) (log.Source, error) {
	if p.URL == "" {
		return nil, errNoLog
	}
	return log.NewSource(p.URL)
}

// readLog calls read with the log's location, and again with its mirror's if the log cannot be reached.
func readLog(out *output, p *policy.Policy, read func(location string) error) error {
	if p.URL == "" {
		return errNoLog
	}
	err := read(p.URL)
	if !errors.Is(err, log.ErrUnreachable) || p.Mirror == "" {
		return err
	}
	if _, missing := log.NewSource(p.Mirror); missing != nil {
		return err
	}
	out.noticeOnce("the log cannot be reached; reading its mirror " + redact.URL(log.FrontEnds(p.Mirror)[0]))
	return read(p.Mirror)
}

// readCheckpoint returns the log's newest checkpoint, unverified, and the source that had it.
func readCheckpoint(ctx context.Context, out *output, p *policy.Policy) (source log.Source, signed []byte, err error) {
	err = readLog(out, p, func(location string) (err error) {
		if source, err = log.NewSource(location); err == nil {
			signed, err = log.ReadCheckpoint(ctx, source)
		}
		return err
	})
	return source, signed, err
}

// auditLog is [readLog] within a limit, and with a display of progress.
func auditLog(ctx context.Context, out *output, p *policy.Policy, limit *readingLimit, read func(context.Context, log.Source, progressFunc) error) error {
	return readLog(out, p, func(location string) error {
		source, err := log.NewSource(location)
		if err != nil {
			return err
		}
		defer out.eraseProgress()
		return limit.paced(ctx, out.showProgress("audited"), func(ctx context.Context, progress progressFunc) error { return read(ctx, source, progress) })
	})
}

// inspectLog is [auditLog] for a caller that needs more than the report.
func inspectLog(ctx context.Context, out *output, p *policy.Policy, limit *readingLimit, options monitor.AuditOptions,
	read func(context.Context, log.Source, monitor.Reading) error) error {
	return auditLog(ctx, out, p, limit, func(ctx context.Context, source log.Source, progress progressFunc) error {
		options.Progress = progress
		return monitor.Inspect(ctx, p, source, options, func(r monitor.Reading) error {
			out.eraseProgress()
			return read(ctx, source, r)
		})
	})
}

// awaitLog asks at least once, and again while the answer may change and there is time left.
func awaitLog[T any](ctx context.Context, out *output, p *policy.Policy, patience time.Duration, limit *readingLimit, fetch func(ctx context.Context, location string) (*T, error)) (proof *T, err error) {
	deadline := time.Now().Add(patience)
	for pause := 50 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		err = readLog(out, p, func(location string) error {
			return limit.within(ctx, func(ctx context.Context) (err error) {
				proof, err = fetch(ctx, location)
				return err
			})
		})
		pending := errors.Is(err, verify.ErrPending)
		switch {
		case !pending && !errors.Is(err, log.ErrUnreachable):
			return proof, err
		case time.Now().After(deadline) && pending:
			return nil, fmt.Errorf("%w, after %v; keep the receipt and try again. If that lasts, the record was withheld or lost, or the receipt is damaged or for another log", err, patience)
		case time.Now().After(deadline):
			return nil, err
		}
		if !sleep.For(ctx, pause) {
			return nil, err
		}
	}
}
