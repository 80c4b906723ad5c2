package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/sleep"
	"github.com/rollcall-log/rollcall/log/internal/tile"
)

const (
	// maxAdds bounds the leaves that are queued or being written.
	maxAdds = 2048
	// maxWritePause spaces out small writes, since each rewrites the partial bundle.
	maxWritePause = 25 * time.Millisecond
)

// A batch is leaves of one bundle that are written together and share an outcome.
type batch struct {
	leaves [][]byte
	done   chan struct{}
	err    error // set before done is closed
}

type queue struct {
	// slots has a token for each add in flight.
	slots chan struct{}
	// filled is signalled by a batch's first leaf, and full by a bundle's last.
	filled, full chan struct{}

	mu sync.Mutex
	// whole are the batches that end a bundle, and open comes after them.
	whole []*batch
	open  *batch
	// end is the size that the log will have with all of them, unless another front end writes too.
	end     uint64
	stopped error
}

func newQueue() queue {
	return queue{slots: make(chan struct{}, maxAdds), filled: make(chan struct{}, 1), full: make(chan struct{}, 1)}
}

// Add queues a leaf of at most 65,535 bytes, which the caller must not change afterwards. It blocks while 2,048
// others are in flight. wait returns nil once the leaf is durable; after an error it may or may not be logged.
// wait may be called any number of times. Leaves that are in flight together may be logged in any order.
// While shared storage is down the leaf is offered to it again and again, so it may be logged more than once.
func (l *Log) Add(ctx context.Context, leaf []byte) (wait func() error) {
	b, err := l.enqueue(ctx, leaf)
	if err != nil {
		return func() error { return err }
	}
	return func() error {
		select {
		case <-b.done:
		case <-ctx.Done():
			if !isClosed(b.done) {
				return ctx.Err()
			}
		}
		return b.err
	}
}

func (l *Log) enqueue(ctx context.Context, leaf []byte) (*batch, error) {
	if len(leaf) > entry.MaxSize {
		return nil, fmt.Errorf("the leaf has %d bytes, over the limit of %d", len(leaf), entry.MaxSize)
	}
	if len(leaf) == 0 && l.shared {
		return nil, errors.New("the leaf is empty, which not all shared storage can hold")
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	q := &l.queue
	select {
	case q.slots <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.stopped != nil {
		<-q.slots
		return nil, q.stopped
	}
	if q.open == nil {
		q.open = &batch{done: make(chan struct{})}
		signal(q.filled)
	}
	b := q.open
	b.leaves = append(b.leaves, leaf)
	if q.end++; q.end%tile.Width == 0 {
		q.whole, q.open = append(q.whole, b), nil
		signal(q.full)
	}
	return b, nil
}

// take returns what to write next. It stops at a bundle's end if it can, so that a busy log writes each leaf once.
// With a reason to stop it returns everything, and nothing more is queued.
func (q *queue) take(stop error) (batches []*batch) {
	q.mu.Lock()
	defer q.mu.Unlock()
	batches, q.whole, q.stopped = q.whole, nil, cmp.Or(q.stopped, stop)
	switch {
	case q.open == nil:
	case batches == nil || stop != nil:
		batches, q.open = append(batches, q.open), nil
	default:
		signal(q.filled)
	}
	return batches
}

func (q *queue) finish(batches []*batch, err error) {
	for _, b := range batches {
		for range b.leaves {
			<-q.slots
		}
		b.leaves, b.err = nil, err
		close(b.done)
	}
}

// write is the only goroutine that appends, so nothing is written after a write has failed.
func (l *Log) write() {
	defer close(l.writerDone)
	q := &l.queue
	// A log that was restored from an old backup finds out from its witnesses, and must not have grown by then.
	for running := l.await(l.started, nil); running && l.await(q.filled, nil); {
		pause := time.After(min(l.cfg.Interval/4, maxWritePause))
		l.flush(q.take(nil))
		running = l.await(q.full, pause)
	}
	reason := cmp.Or(context.Cause(l.ctx), ErrClosed)
	if last := q.take(reason); isClosed(l.started) {
		l.flush(last)
		l.drain()
	} else {
		q.finish(last, reason)
	}
}

// await waits for either event, and returns false if the log stops first.
func (l *Log) await(event <-chan struct{}, timer <-chan time.Time) bool {
	select {
	case <-event:
	case <-timer:
	case <-l.closing:
	case <-l.ctx.Done():
	}
	return !isClosed(l.closing) && l.ctx.Err() == nil
}

func (l *Log) flush(batches []*batch) {
	var leaves [][]byte
	for _, b := range batches {
		leaves = append(leaves, b.leaves...)
	}
	err := context.Cause(l.ctx)
	if err == nil && leaves != nil {
		err = l.append(leaves)
	}
	l.queue.finish(batches, err)
}

func (l *Log) append(leaves [][]byte) error {
	for rest, pause := leaves, firstRetry; ; pause = min(2*pause, lastRetry) {
		var err error
		switch rest, err = l.store.Append(l.ctx, rest); {
		case err == nil && l.shared:
			return nil // The watcher will see the size grow.
		case err == nil:
			l.reach(l.size.Load() + uint64(len(leaves)))
			return nil
		case !temporary(err):
			l.stop(fmt.Errorf("the log has stopped, since a write failed and its outcome is unknown; "+
				"repair the storage and start again: %w", err))
		case pause == lastRetry:
			l.fail(err) // A short wait is only the storage pushing back.
		}
		if !sleep.For(l.ctx, pause) {
			return context.Cause(l.ctx)
		}
	}
}

// drain lets the publisher see the last leaves before the log closes.
func (l *Log) drain() {
	if !l.shared || l.ctx.Err() != nil {
		return
	}
	ctx, cancel := context.WithTimeout(l.ctx, drainTimeout)
	defer cancel()
	if err := cmp.Or(l.store.Drain(ctx), l.poll(true)); err != nil {
		l.cfg.Logger.Warn("the newest entries are stored but not yet in the tree; another front end or the next start will publish them", "error", err)
	}
}
