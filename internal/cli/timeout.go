package cli

import (
	"context"
	"errors"
	"fmt"
	"time"
)

const (
	// A reading ends early if, after paceSample, it would take hopeless times its limit.
	paceSample = 10 * time.Second
	hopeless   = 100
)

var errTooLong = errors.New("the log is too long or too slow")

// A readingLimit ends the reading of a whole log. A log that repeats itself can serve 2⁶² entries at no cost, and
// every tile of them verifies.
type readingLimit struct {
	ctx     context.Context
	timeout time.Duration
	cancel  context.CancelCauseFunc
	timer   *time.Timer
}

func limitReading(ctx context.Context, timeout time.Duration) *readingLimit {
	l := &readingLimit{timeout: timeout}
	l.ctx, l.cancel = context.WithCancelCause(ctx)
	l.timer = time.AfterFunc(timeout, func() { l.cancel(fmt.Errorf("%w: it was not read within %v", errTooLong, timeout)) })
	return l
}

func (l *readingLimit) stop() {
	l.timer.Stop()
	l.cancel(nil)
}

// watch passes progress on, and gives up on a pace that is hopeless.
func (l *readingLimit) watch(progress func(done, total uint64)) func(done, total uint64) {
	var started time.Time
	var first uint64
	return func(done, total uint64) {
		progress(done, total)
		if started.IsZero() || done <= first {
			started, first = time.Now(), done
		} else if spent := time.Since(started); spent >= paceSample &&
			float64(spent)*float64(total-done)/float64(done-first) > hopeless*float64(l.timeout) {
			l.cancel(fmt.Errorf("%w: it claims %d entries, which at this pace would take over %d times the limit of %v", errTooLong, total, hopeless, l.timeout))
		}
	}
}

// explain replaces an error that the limit caused.
func (l *readingLimit) explain(err error) error {
	if cause := context.Cause(l.ctx); err != nil && errors.Is(cause, errTooLong) {
		return &exit{exitNotEstablished, fmt.Errorf("%w; if you trust its size, raise --timeout", cause)}
	}
	return err
}
