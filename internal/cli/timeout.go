package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
)

// The default limits for reading a whole log. A scan checks few signatures, and so is much faster than an audit.
const (
	auditTime = 24 * time.Hour
	scanTime  = time.Hour
	userTime  = 10 * time.Minute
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
	flag string
	*duration
}

// readingFlag adds --timeout, or --read-timeout if the command has already given that name to its wait for the log.
func readingFlag(c *cobra.Command, fallback time.Duration) *readingLimit {
	name := "timeout"
	if c.Flags().Lookup(name) != nil {
		name = "read-timeout"
	}
	return &readingLimit{name, durationFlag(c, name, fallback, "exit with 3 if reading the whole log takes longer than this")}
}

func (l *readingLimit) within(ctx context.Context, read func(context.Context) error) error {
	return l.paced(ctx, nil, func(ctx context.Context, _ progressFunc) error { return read(ctx) })
}

// paced is within for a reading that reports its progress, which it passes on to show.
func (l *readingLimit) paced(ctx context.Context, show progressFunc, read func(context.Context, progressFunc) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer time.AfterFunc(l.Duration, func() { cancel(fmt.Errorf("%w: it was not read within %v", errTooLong, l.Duration)) }).Stop()
	var started time.Time
	var first uint64
	err := read(ctx, func(done, total uint64) {
		show(done, total)
		if started.IsZero() || done <= first {
			started, first = time.Now(), done
		} else if spent := time.Since(started); spent >= paceSample &&
			float64(spent)*float64(total-done)/float64(done-first) > hopeless*float64(l.Duration) {
			cancel(fmt.Errorf("%w: it claims %d entries, which at this pace would take over %d times the limit of %v", errTooLong, total, hopeless, l.Duration))
		}
	})
	if cause := context.Cause(ctx); err != nil && errors.Is(cause, errTooLong) {
		return &exit{exitNotEstablished, fmt.Errorf("%w; if you trust its size, raise --%s", cause, l.flag)}
	}
	return err
}
