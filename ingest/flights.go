package ingest

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/transparency-dev/merkle/rfc6962"

	"github.com/rollcall-log/rollcall/entry"
)

// A flight is an entry's way into the log, shared by everyone who submits it.
type flight struct {
	// add hands the entry to the log, the first time that it is called.
	add func() (wait func() error)
	// landed is closed once the index has the entry, at index.
	landed   chan struct{}
	index    uint64
	leafHash entry.Hash
	share    *share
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
	mu   sync.Mutex
	byID map[entry.Hash]*flight
	// byLeafHash has the same entries, by the one leaf of each whose signatures have been verified.
	byLeafHash          map[entry.Hash]*gist
	services, verifiers *pool
}

func (fs *flights) get(id entry.Hash) *flight {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	return fs.byID[id]
}

// admitted returns the entry that has each of these hashes in the tree, or nil where there is none.
func (fs *flights) admitted(hashes []byte) (entries []*gist) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	for hash := range slices.Chunk(hashes, len(entry.Hash{})) {
		entries = append(entries, fs.byLeafHash[entry.Hash(hash)])
	}
	return entries
}

func (fs *flights) land(indexes map[entry.Hash]uint64) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	for id, index := range indexes {
		if f := fs.byID[id]; f != nil {
			delete(fs.byID, id)
			f.share.release(len(fs.byLeafHash[f.leafHash].Leaf))
			delete(fs.byLeafHash, f.leafHash)
			f.index = index
			close(f.landed)
		}
	}
}

// board returns the flight of an entry that is under way or logged. Failing that it starts one, unless from is nil.
// Looking and starting are one step, so that of two who send an entry at once only one adds it.
func (s *Service) board(e *gist, from *submitter) (*flight, error) {
	fs, leafHash := &s.flights, entry.Hash(rfc6962.DefaultHasher.HashLeaf(e.Leaf))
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
	f := &flight{leafHash: leafHash, landed: make(chan struct{})}
	if f.share, err = room.take(from.id, len(leaf), time.Now()); err != nil {
		return nil, err
	}
	// The add outlives the stream that brought the entry, since others may be waiting for it.
	f.add = sync.OnceValue(func() func() error { return s.cfg.Log.Add(s.ctx, leaf) })
	e.isNew = true // Whatever indexes the entry, even from another leaf, ends its flight.
	fs.byID[e.ID], fs.byLeafHash[leafHash] = f, e
	return f, nil
}
