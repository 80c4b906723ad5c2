package server

// Front ends that share storage need no leader and no common clock. Two files order them, and each only moves
// forward, by compare-and-swap: the record of the last checkpoint signed, and the published checkpoint.
// Whoever moves the first gathers cosignatures for it. The others leave it some time for that, and then gather
// cosignatures for the same checkpoint, so they help one that is slow and replace one that is dead.

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/transparency-dev/tessera/api/layout"

	"github.com/rollcall-log/rollcall/internal/sleep"
	"github.com/rollcall-log/rollcall/log"
	"github.com/rollcall-log/rollcall/policy"
)

const (
	// takeover is how long a front end leaves a checkpoint to the one that signed it.
	takeover = time.Second
	// The size is polled every half interval, within these bounds. While the log is idle, the checkpoint is read
	// every slowestPoll, since a bucket charges for each read.
	fastestPoll = 10 * time.Millisecond
	slowestPoll = 500 * time.Millisecond
	// cutOffAfter is how long the storage may fail before submitters are sent to other front ends.
	cutOffAfter = 3 * time.Second
	// readTimeout bounds a poll, and the wait of a reader for the checkpoint.
	readTimeout = 10 * time.Second
	warnEvery   = 10 * time.Second
)

func temporary(err error) bool { return errors.Is(err, log.ErrUnreachable) }

// watch follows what the storage and the other front ends do, until the log stops.
func (l *Log) watch() {
	defer close(l.watcherDone)
	alarm := time.AfterFunc(cutOffAfter, l.contact.lose)
	defer alarm.Stop()
	var readAt time.Time
	for failed := false; ; {
		pause := min(max(l.cfg.Interval/2, fastestPoll), slowestPoll)
		due := failed || time.Since(readAt) >= slowestPoll
		if due {
			readAt = time.Now()
		}
		err := l.poll(due)
		if failed = err != nil; failed {
			pause = slowestPoll
			l.fail(err)
		} else if alarm.Reset(cutOffAfter); l.contact.regain() {
			l.cfg.Logger.Info("the log's storage answers again")
		}
		if !sleep.For(l.ctx, pause) {
			return
		}
	}
}

// poll reads the size, and the checkpoint if that is due or may have moved.
func (l *Log) poll(due bool) error {
	ctx, cancel := context.WithTimeout(l.ctx, readTimeout)
	defer cancel()
	known := l.size.Load()
	size, err := l.store.Size(ctx)
	if err != nil {
		return err
	}
	if size < known {
		return fmt.Errorf("its storage has gone back from %d entries to %d; %s", known, size, restoreAdvice)
	}
	l.reach(size)
	if served := l.served.Load(); due || served == nil || served.Size < size {
		_, err = l.Current(ctx)
	}
	return err
}

// reach notes that so many leaves have their tiles.
func (l *Log) reach(size uint64) {
	for known := l.size.Load(); known < size; known = l.size.Load() {
		if l.size.CompareAndSwap(known, size) {
			signal(l.news)
		}
	}
}

// fail stops the log, or only warns now and then if the error is temporary.
func (l *Log) fail(err error) {
	switch {
	case l.ctx.Err() != nil:
	case !temporary(err) && !errors.Is(err, context.DeadlineExceeded):
		l.stop(fmt.Errorf("the log has stopped: %w", err))
	case l.contact.mayWarn():
		l.cfg.Logger.Warn("the log cannot use its storage, and keeps trying", "error", err)
	}
}

// Current returns the checkpoint that is published at this moment by any front end, or nil if there is none yet.
// Only the log's own signature on it has been checked.
func (l *Log) Current(ctx context.Context) (*policy.Checkpoint, error) {
	if !l.shared {
		return l.served.Load(), nil
	}
	if err := l.reads.join(ctx, l.readServed); err != nil {
		return nil, err
	}
	return l.served.Load(), nil
}

func (l *Log) readServed() error {
	ctx, cancel := context.WithTimeout(l.ctx, readTimeout)
	defer cancel()
	known := l.served.Load()
	signed, err := l.readNote(ctx, layout.CheckpointPath)
	if err != nil || (known == nil && signed == nil) || (known != nil && bytes.Equal(signed, known.Note)) {
		return err
	}
	c, err := l.openStored(layout.CheckpointPath, signed)
	switch {
	case err != nil:
		return err
	case known != nil && (c == nil || c.Size < known.Size):
		return fmt.Errorf("the checkpoint in its storage has gone back from size %d; %s", known.Size, restoreAdvice)
	}
	// If this fails, the publisher has just stored one, which the next read will find.
	if !l.served.CompareAndSwap(known, c) {
		return l.readServed()
	}
	signal(l.news)
	return nil
}

// A sharedRead lets any number of callers cost one read at a time. None gets the result of a read that began
// before it came, which could be older than what it has seen elsewhere.
type sharedRead struct {
	running sync.Mutex

	mu   sync.Mutex
	next *outcome
}

type outcome struct {
	done chan struct{}
	err  error // set before done is closed
}

func (s *sharedRead) join(ctx context.Context, read func() error) error {
	s.mu.Lock()
	o := s.next
	if o == nil {
		o = &outcome{done: make(chan struct{})}
		s.next = o
		go func() {
			s.running.Lock()
			defer s.running.Unlock()
			s.mu.Lock()
			s.next = nil
			s.mu.Unlock()
			o.err = read()
			close(o.done)
		}()
	}
	s.mu.Unlock()
	select {
	case <-o.done:
		return o.err
	case <-ctx.Done():
		return ctx.Err()
	}
}
