package ingest

import (
	"bytes"
	"context"
	"sync"
	"time"

	"github.com/rollcall-log/rollcall/entry"
)

// A flight is an entry's way into the log, shared by everyone who submits it.
type flight struct {
	// add hands the entry to the log, the first time that it is called.
	add func() (wait func() error)
	// landed is closed once the index has the entry, at index.
	landed chan struct{}
	index  uint64
	// leaf has had its signatures verified. It is dropped on landing, and guarded by the mutex of flights.
	leaf  []byte
	share *share
}

// landedAt returns the flight of an entry that is already in the index.
func landedAt(index uint64) *flight {
	f := &flight{index: index, landed: make(chan struct{}), add: func() func() error { return func() error { return nil } }}
	close(f.landed)
	return f
}

func (f *flight) awaitDurable() error { return f.add()() }

func (f *flight) awaitIndex(ctx context.Context) (uint64, error) {
	select {
	case <-f.landed:
		return f.index, nil
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

// flights has the admitted entries that the index lacks. One leaves only after the index has it, so an entry
// that is looked for here first and there second is never missed.
type flights struct {
	mu                  sync.Mutex
	byID                map[entry.Hash]*flight
	services, verifiers *pool
}

func (fs *flights) get(id entry.Hash) *flight {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	return fs.byID[id]
}

// carries reports whether these very bytes were admitted.
func (fs *flights) carries(e *entry.Entry) bool {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	f := fs.byID[e.ID]
	return f != nil && bytes.Equal(f.leaf, e.Leaf)
}

func (fs *flights) land(indexes map[entry.Hash]uint64) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	for id, index := range indexes {
		if f := fs.byID[id]; f != nil {
			delete(fs.byID, id)
			f.share.release(len(f.leaf))
			f.index, f.leaf = index, nil
			close(f.landed)
		}
	}
}

// board returns the flight of an entry that is under way or logged. Failing that it starts one, unless from is nil.
// Looking and starting are one step, so that of two who send an entry at once only one adds it.
func (s *Service) board(e *entry.Entry, from *submitter) (*flight, error) {
	fs := &s.flights
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if f := fs.byID[e.ID]; f != nil {
		return f, nil
	}
	logged, err := s.index.locate(e.ID)
	switch {
	case err != nil:
		return nil, err
	case logged != nil:
		return landedAt(logged.Index), nil
	case from == nil:
		return nil, nil
	}
	room := fs.services
	if from.verifier {
		room = fs.verifiers
	}
	leaf := e.Leaf
	f := &flight{leaf: leaf, landed: make(chan struct{})}
	if f.share, err = room.take(from.id, len(leaf), time.Now()); err != nil {
		return nil, err
	}
	// The add outlives the stream that brought the entry, since others may be waiting for it.
	f.add = sync.OnceValue(func() func() error { return s.cfg.Log.Add(s.ctx, leaf) })
	fs.byID[e.ID] = f
	return f, nil
}
