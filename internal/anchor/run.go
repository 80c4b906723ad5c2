package anchor

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rollcall-log/rollcall/internal/sleep"
	"github.com/rollcall-log/rollcall/policy"
)

// A failed attempt is repeated after firstRetry, doubling up to lastRetry.
const (
	firstRetry = time.Second
	lastRetry  = time.Minute
)

// Progress hears of each anchor that is stored, and of each failure that will be tried again.
type Progress struct {
	Stored func(*Stored)
	Failed func(error)
}

// Once catches up, and tries again through an outage until ctx ends. It then returns the outage's cause.
func (r *Recorder) Once(ctx context.Context, progress Progress) error {
	return r.persist(ctx, lastRetry, IsOutage, progress)
}

// Run catches up at an interval until ctx ends. Nothing that the log or Rekor does stops it: only a failure of the
// folder does, since what the folder then holds is unknown.
func (r *Recorder) Run(ctx context.Context, every time.Duration, progress Progress) error {
	for {
		err := r.persist(ctx, min(every, lastRetry), func(err error) bool { return IsOutage(err) || isRefused(err) }, progress)
		if ctx.Err() == nil && err != nil {
			return err
		}
		if !sleep.For(ctx, every) {
			return nil
		}
	}
}

func (r *Recorder) persist(ctx context.Context, longest time.Duration, passing func(error) bool, progress Progress) (cause error) {
	for pause := min(firstRetry, longest); ; pause = min(2*pause, longest) {
		stored, err := r.CatchUp(ctx)
		for _, s := range stored {
			progress.Stored(s)
		}
		switch {
		case err != nil && ctx.Err() != nil && cause != nil:
			return cause // The attempt was cut off, and the one before says more.
		case err == nil || ctx.Err() != nil || !passing(err):
			return err
		}
		cause = err
		if progress.Failed(err); !sleep.For(ctx, pause) {
			return cause
		}
	}
}

// errUnread marks whatever kept the log's checkpoint from being read.
var errUnread = errors.New("no checkpoint came from the log")

// IsOutage reports whether an error only says that the log or Rekor cannot serve now.
func IsOutage(err error) bool { return isAny(err, ErrUnavailable, ErrBehind, errUnread) }

func isRefused(err error) bool {
	return isAny(err, ErrNotRecorded, policy.ErrQuorum, policy.ErrLogSignature, policy.ErrUnknownLog, policy.ErrMalformedCheckpoint)
}

func isAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}
