package watch

import (
	"context"
	"errors"
	"io/fs"
	"time"

	"github.com/rollcall-log/rollcall/internal/alert"
	"github.com/rollcall-log/rollcall/log"
	"github.com/rollcall-log/rollcall/monitor"
	"github.com/rollcall-log/rollcall/policy"
)

// stint is how long a poll reads before it stops to report, so that a long or slow log cannot put alerts off.
const stint = 30 * time.Second

// A round is what one poll learnt.
type round struct {
	// started is about when the log's checkpoint was read.
	started time.Time
	// reading is the audit as the poll left it, without its auditor. Audited is how far that has read.
	reading monitor.Reading
	audited uint64
	// trouble is Unreachable, Damaged, Unwitnessed or "", and cause says why.
	trouble Condition
	cause   error
	// behind is the log's checkpoint, if that is smaller than one that it showed before.
	behind *policy.Checkpoint
	// cut says that the stint ended before the log did.
	cut bool
	// noTiles spares the other comparisons a wait for the same time-out.
	noTiles bool
}

// whole reports whether the audit has read all that the log ever showed. Short of that, later entries may cure an
// absence or approve an instance.
func (r *round) whole() bool {
	return r.reading.Checkpoint != nil && r.audited == r.reading.Checkpoint.Size && r.behind == nil
}

func (l *Log) runPolls(ctx context.Context) error {
	return repeat(ctx, func() (time.Duration, error) {
		more, err := l.poll(ctx)
		if more {
			return 0, err
		}
		return l.config.Poll, err
	})
}

// poll reads what is new, and stores the incidents that follow. Each follows from the log and the stored state
// alone, so whatever a kill interrupts, the next poll finds again.
func (l *Log) poll(ctx context.Context) (more bool, err error) {
	l.health.begin(l.now(), l.config)
	// Others' checkpoints are taken first, so that an honest log has reached them by the time it is read.
	shown := l.takeInbox()
	r, err := l.advance(ctx)
	if err != nil {
		return false, err
	}
	if err := l.compareViews(ctx, r, shown); err != nil {
		return false, err
	}
	if err := l.compareAnchors(ctx, r); err != nil {
		return false, err
	}
	current, err := l.refreshReport(ctx, r)
	if err != nil {
		return false, err
	}
	if err := ctx.Err(); err != nil {
		return false, err // Being stopped is not the log's fault.
	}
	var condition Condition
	var message string
	err = l.alerts.Update(func(c *alert.Change) {
		if current && r.whole() && r.trouble == "" {
			l.absences.judge(c, l.report.Report, l.now(), l.config.Hold)
		}
		condition, message = l.judgeHealth(c, r)
	})
	l.setStatus(func(s *Snapshot) {
		s.Condition, s.Message, s.Polled, s.Audited = condition, message, l.now(), r.audited
		if r.trouble != Unreachable {
			s.Reached = s.Polled
		}
	})
	return r.cut, err
}

// advance returns an error only if the monitor itself has failed.
func (l *Log) advance(ctx context.Context) (*round, error) {
	r := &round{started: l.now()}
	reading, stop := context.WithCancel(ctx)
	defer stop()
	first := true
	failure := l.follower.Advance(reading, 0, func(done, total uint64) {
		l.setStatus(func(s *Snapshot) { s.Audited, s.Size = done, total })
		if !first && done < total && l.now().Sub(r.started) > stint {
			r.cut = true
			stop()
		}
		first = false
	})
	if err := l.Read(ctx, func(now monitor.Reading) error {
		r.reading, r.audited, r.reading.Auditor = now, now.Auditor.Size(), nil
		return nil
	}); err != nil {
		return nil, err
	}
	diverged, isDiverged := errors.AsType[*monitor.DivergedError](failure)
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case r.cut && errors.Is(failure, context.Canceled):
	case isDiverged && diverged.Cause == nil:
		// From here on the report is that of a fresh audit which is shown the old checkpoint.
		if err := l.keepFork(ctx, fromLogEarlier, diverged.Saved, diverged.Shown); err != nil {
			return nil, err
		}
		l.views.Newest = nil
		return &round{started: r.started, cut: true}, l.restartAudit()
	case errors.Is(failure, monitor.ErrShortLog):
		r.behind = diverged.Shown
	case isDiverged:
		r.blame(diverged.Cause)
	case errors.Is(failure, log.ErrUnreachable):
		r.blame(failure)
	case failure != nil:
		return nil, failure
	default:
		r.blame(r.reading.Obstacle)
	}
	if down := l.source.down.Load(); down != nil {
		r.blame(*down)
	}
	return r, nil
}

func (r *round) blame(cause error) {
	switch r.cause = cause; {
	case cause == nil:
	case errors.Is(cause, log.ErrUnreachable), errors.Is(cause, fs.ErrNotExist):
		r.trouble = Unreachable
	case errors.Is(cause, policy.ErrQuorum):
		r.trouble = Unwitnessed
	default:
		r.trouble = Damaged
	}
}
