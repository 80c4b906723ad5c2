package ingest

import (
	"context"
	"fmt"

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
func (s *Service) authentic(tree *log.Tree, from uint64) ([]*entry.Entry, error) {
	n, skipped := from/layout.EntryBundleWidth, int(from%layout.EntryBundleWidth)
	hashes, err := tree.Tile(s.ctx, 0, n)
	if err != nil {
		return nil, err
	}
	var entries []*entry.Entry
	var stored [][]byte
	for i, leaf := range s.flights.leaves(hashes)[skipped:] {
		parse := entry.ParseUnverified
		if leaf == nil {
			if stored == nil {
				if stored, err = tree.Bundle(s.ctx, n); err != nil {
					return nil, err
				}
			}
			leaf, parse = stored[skipped+i], entry.Parse
		}
		e, _ := parse(s.origin, leaf) // It is nil after an error.
		entries = append(entries, e)
	}
	return entries, nil
}

// An update is changes to the index that are not yet written. It sees its own.
type update struct {
	index  *index
	values map[string][]byte
	cursor
}

func (u *update) get(key string) ([]byte, error) {
	if value, ok := u.values[key]; ok {
		return value, nil
	}
	return u.index.get(key)
}

// add indexes the entry at the cursor, and returns where it first occurs.
func (u *update) add(e *entry.Entry) (uint64, error) {
	if first, err := getter(u.get).locate(e.ID); err != nil {
		return 0, err
	} else if first != nil {
		return first.Index, nil
	}
	here := location{Index: u.Head.Size}
	if e.Understood() == nil {
		if err := u.interpret(e, &here); err != nil {
			return 0, err
		}
	}
	u.values[entryKey(e.ID)] = here.marshal()
	return here.Index, nil
}

// interpret records what an entry means for later ones. It goes by the log alone, never by who is admitted
// today, so that a rebuilt index is the same.
func (u *update) interpret(e *entry.Entry, here *location) error {
	var parent *location
	if ref, ok := referenceOf(e); ok {
		var err error
		if parent, err = getter(u.get).locate(ref.id); err != nil || !ref.namesA(parent) || parent.Key != ref.signer {
			return err
		}
	}
	switch body := e.Body.(type) {
	case *entry.Nonce:
		u.Nonce, u.HasNonce = here.Index, true
	case *entry.Declaration:
		here.Role, here.Key, here.Service = entry.TypeDeclaration, body.EnrolmentKey, serviceID(body.Service)
		u.values[enrolmentKeyKey(body.Service, body.EnrolmentKey)] = []byte{1}
	case *entry.Blob:
		here.Role = entry.TypeBlob
	case *entry.Ruling:
		if !body.Revokes {
			u.putApproval(body, e.Signers[0], here.Index)
		}
	case *entry.Enrolment:
		here.Role, here.Key, here.Declaration, here.Service = entry.TypeEnrolment, e.Signers[0], parent.Index, parent.Service
	case *entry.Batch:
		putTickets(u.values, body, here.Index)
		if body.Final {
			if earlier, err := u.get(finalKey(body.Instance)); err != nil || earlier != nil {
				return err
			}
			u.values[finalKey(body.Instance)] = number(body.Admitted)
		}
	}
	return nil
}
