package ingest

import (
	"context"
	"fmt"
	"slices"

	"github.com/transparency-dev/tessera/api/layout"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/log"
	"github.com/rollcall-log/rollcall/log/server"
)

// A view is a published checkpoint that the index has caught up with. Each answer comes from one view.
type view struct {
	*server.Published
	cursor
	superseded chan struct{}
}

// covering returns the newest view, once it covers index. The service must be ready.
func (s *Service) covering(ctx context.Context, index uint64) (*view, error) {
	for {
		v := s.view.Load()
		if v.Head.Covers(index) {
			return v, nil
		}
		select {
		case <-v.superseded:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// follow indexes each published checkpoint, from the first that has the stored entries, until something stops it.
func (s *Service) follow(stored uint64) error {
	var published *server.Published
	var err error
	for published == nil || published.Checkpoint.Size < stored {
		if published, err = s.cfg.Log.Next(s.ctx, published); err != nil {
			return err
		}
	}
	if _, err := s.cfg.Policy.Open(published.Checkpoint.Note); err != nil {
		return fmt.Errorf("ingest was given another policy than its log: %w", err)
	}
	at, err := s.patiently(func() (cursor, error) { return s.resume(published.Tree) })
	if err != nil {
		return err
	}
	for {
		for at.Head.Size < published.Checkpoint.Size {
			if at, err = s.patiently(func() (cursor, error) { return s.indexBundle(published.Tree, at) }); err != nil {
				return fmt.Errorf("index the log: %w", err)
			}
		}
		if old := s.view.Swap(&view{published, at, make(chan struct{})}); old != nil {
			close(old.superseded)
		} else {
			s.setServing(true)
			close(s.ready)
		}
		if published, err = s.cfg.Log.Next(s.ctx, published); err != nil {
			return err
		}
	}
}

// resume returns the stored cursor, or clears an index that is not of a prefix of this tree.
func (s *Service) resume(tree *log.Tree) (cursor, error) {
	data, err := s.index.get(cursorKey)
	if data == nil {
		return cursor{}, err
	}
	if at, err := parseFixed[cursor](data); err == nil && at.Head.Size <= tree.Head().Size {
		if root, err := tree.RootAt(s.ctx, at.Head.Size); err != nil || root == at.Head.Root {
			return at, err
		}
	}
	s.cfg.Logger.Warn("the index does not match the log, and is being rebuilt", "entries", tree.Head().Size)
	return cursor{}, s.index.clear()
}

// indexBundle moves the cursor to the end of the bundle that it is in.
func (s *Service) indexBundle(tree *log.Tree, from cursor) (cursor, error) {
	entries, err := s.authentic(tree, from.Head.Size)
	if err != nil {
		return from, err
	}
	u := &update{index: s.index, values: map[string][]byte{}, cursor: from}
	landed := map[entry.Hash]uint64{}
	for _, e := range entries {
		if e != nil {
			if landed[e.ID], err = u.add(e); err != nil {
				return from, err
			}
		}
		u.Head.Size++
	}
	if u.Head.Root, err = tree.RootAt(s.ctx, u.Head.Size); err != nil {
		return from, err
	}
	u.values[cursorKey] = fixed(u.cursor)
	if err := s.index.write(u.values); err != nil {
		return from, err
	}
	s.flights.land(landed)
	return u.cursor, nil
}

// authentic returns the entries from an index to the end of its bundle, with nil for a leaf that is not a well-signed
// one. Whoever runs the log can append anything, and a forged copy must not take the place of the entry whose identity
// it has. The bundle is read only for leaves that this service has not just admitted.
func (s *Service) authentic(tree *log.Tree, from uint64) ([]*gist, error) {
	n, skipped := from/layout.EntryBundleWidth, int(from%layout.EntryBundleWidth)
	hashes, err := tree.Tile(s.ctx, 0, n)
	if err != nil {
		return nil, err
	}
	entries := s.flights.admitted(hashes)[skipped:]
	if !slices.Contains(entries, nil) {
		return entries, nil
	}
	stored, err := tree.Bundle(s.ctx, n)
	if err != nil {
		return nil, err
	}
	for i, known := range entries {
		if known != nil {
			continue
		}
		if e, err := entry.Parse(s.origin, stored[skipped+i]); err == nil {
			entries[i] = gistOf(e)
		}
	}
	return entries, nil
}
