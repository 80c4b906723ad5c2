package verify

import (
	"bytes"
	"context"

	"github.com/transparency-dev/tessera/api/layout"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/log"
	"github.com/rollcall-log/rollcall/policy"
)

// A searcher finds and proves entries under one checkpoint.
type searcher struct {
	origin     string
	checkpoint *policy.Checkpoint
	source     log.Source
	tree       *log.Tree
	// lookup, if set, is the location to ask where an entry is.
	lookup string
}

// openLog is like newSearcher, and lets the log's lookup shorten searches.
func openLog(ctx context.Context, p *policy.Policy, location string) (*searcher, error) {
	source, err := log.NewSource(location)
	if err != nil {
		return nil, err
	}
	s, err := newSearcher(ctx, p, source)
	if err == nil {
		s.lookup = location
	}
	return s, err
}

// newSearcher reads the log at its newest checkpoint.
func newSearcher(ctx context.Context, p *policy.Policy, source log.Source) (*searcher, error) {
	signed, err := log.ReadCheckpoint(ctx, source)
	if err != nil {
		return nil, err
	}
	c, err := openCheckpoint(p, signed)
	if err != nil {
		return nil, err
	}
	return &searcher{origin: p.Origin, checkpoint: c, source: source, tree: log.NewTree(source, c.Head)}, nil
}

const (
	forwards  = 1
	backwards = ^uint64(0) // -1: the index wraps past the tree's size after 0
)

// find returns the nearest well-signed entry that matches, from start on or before start, and proves it.
func (s *searcher) find(ctx context.Context, start, step uint64, proof **entry.Inclusion, match func(*entry.Entry) bool) (*entry.Entry, error) {
	if step == backwards {
		start--
	}
	var leaves [][]byte
	var bundle uint64
	for i := start; i < s.checkpoint.Size; i += step {
		if leaves == nil || bundle != i/layout.EntryBundleWidth {
			var err error
			bundle = i / layout.EntryBundleWidth
			if leaves, err = s.tree.Bundle(ctx, bundle); err != nil {
				return nil, err
			}
		}
		leaf := leaves[i%layout.EntryBundleWidth]
		if e, err := entry.ParseUnverified(s.origin, leaf); err != nil || !match(e) {
			continue
		}
		if e, err := entry.Parse(s.origin, leaf); err == nil {
			*proof, err = s.prove(ctx, leaf, i)
			return e, err
		}
	}
	return nil, ErrPending
}

func is(id entry.Hash, want entry.Type) func(*entry.Entry) bool {
	return func(e *entry.Entry) bool { return e.ID == id && e.Body.Type() == want }
}

// named returns the entry with an identity, from before an index, and proves it.
func (s *searcher) named(ctx context.Context, id entry.Hash, want entry.Type, before uint64, proof **entry.Inclusion) (*entry.Entry, error) {
	if e, in := s.hinted(ctx, id, want, before); e != nil {
		*proof = in
		return e, nil
	}
	return s.find(ctx, before, backwards, proof, is(id, want))
}

// hinted returns nil unless the lookup says where the entry is, and the tiles agree.
func (s *searcher) hinted(ctx context.Context, id entry.Hash, want entry.Type, before uint64) (*entry.Entry, *entry.Inclusion) {
	var hint entry.Inclusion
	text, err := askLookup(ctx, s.lookup, entry.MaxInclusionSize, id.String())
	if err != nil || hint.UnmarshalText(text) != nil || hint.Index >= before {
		return nil, nil
	}
	e, err := entry.Parse(s.origin, hint.Leaf)
	if err != nil || !is(id, want)(e) {
		return nil, nil
	}
	in, err := s.prove(ctx, hint.Leaf, hint.Index)
	if err != nil || in.Verify(s.checkpoint.Head) != nil {
		return nil, nil
	}
	return e, in
}

func (s *searcher) prove(ctx context.Context, leaf []byte, index uint64) (*entry.Inclusion, error) {
	path, err := s.tree.InclusionPath(ctx, index)
	// A copy, so that keeping the leaf does not keep its bundle.
	return &entry.Inclusion{Leaf: bytes.Clone(leaf), Index: index, Path: path, Checkpoint: s.checkpoint.Note}, err
}
