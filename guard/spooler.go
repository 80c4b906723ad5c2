package guard

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/rollcall-log/rollcall/entry"
)

const (
	spoolRetry = time.Second
	// spoolLinger is how long a guard that stops waits for its spool.
	spoolLinger = 2 * time.Second
)

// A Spool keeps signed batches outside the enclave until they are in the log. It is not trusted: the guard reads
// nothing from it, and serves alike whether its calls succeed, fail or never return. They come one at a time.
type Spool interface {
	Put(leaf []byte) error
	Remove(leaf []byte) error
}

// A spooler keeps a spool in step with the unverified batches. It has no queue that a slow spool could fill.
type spooler struct {
	spool   Spool
	batches func() []*entry.Entry
	failed  func(error)
	wake    chan struct{}

	mu      sync.Mutex
	written map[*entry.Entry]bool
}

func newSpooler(spool Spool, batches func() []*entry.Entry, failed func(error)) *spooler {
	return &spooler{spool: spool, batches: batches, failed: failed, wake: make(chan struct{}, 1), written: map[*entry.Entry]bool{}}
}

// start returns a function that makes a last pass, and waits only a moment for it.
func (s *spooler) start() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		for last := false; !last; {
			last = ctx.Err() != nil
			wake, retry := s.wake, (<-chan time.Time)(nil)
			if !s.pass() {
				wake, retry = nil, time.After(spoolRetry)
			}
			select {
			case <-ctx.Done():
			case <-wake:
			case <-retry:
			}
		}
	}()
	return func() {
		cancel()
		select {
		case <-done:
		case <-time.After(spoolLinger):
		}
	}
}

// pass reports whether the spool took every batch.
func (s *spooler) pass() (complete bool) {
	complete = true
	for _, batch := range s.unspooled() {
		if err := s.spool.Put(batch.Leaf); err != nil {
			s.failed(err)
			complete = false
			continue
		}
		s.mu.Lock()
		s.written[batch] = true
		s.mu.Unlock()
	}
	// A file that stays does no harm, so a removal is not tried twice, and does not hold up the next write for long.
	for batch := range s.forgetVerified() {
		if err := s.spool.Remove(batch.Leaf); err != nil {
			s.failed(err)
			break
		}
	}
	return complete
}

func (s *spooler) unspooled() []*entry.Entry {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(s.batches(), func(batch *entry.Entry) bool { return s.written[batch] })
}

// forgetVerified returns the batches that are written and have since been verified.
func (s *spooler) forgetVerified() (verified map[*entry.Entry]bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	verified, s.written = s.written, map[*entry.Entry]bool{}
	for _, batch := range s.batches() {
		if verified[batch] {
			s.written[batch] = true
			delete(verified, batch)
		}
	}
	return verified
}
