// Package scan picks entries of a few types out of a whole log.
package scan

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/transparency-dev/tessera/api/layout"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/approval"
	"github.com/rollcall-log/rollcall/log"
)

// Entries visits, in order, the well-signed entries of these types. It checks no other entry's signature, which
// makes it much faster than an audit.
//
// unreadable wraps [entry.ErrUnsupported] if an entry of a later release was skipped that might have been one of
// them. That matters to a caller who concludes something from an absence.
func Entries(ctx context.Context, origin string, tree *log.Tree, visit func(approval.Logged) error, types ...entry.Type) (unreadable, err error) {
	var c Cursor
	if err := c.Advance(ctx, origin, tree, visit, types...); err != nil {
		return nil, err
	}
	return c.Unreadable, nil
}

// A Cursor lets a scan start anywhere, and go on after a failure or once the log has grown.
type Cursor struct {
	// Next is the index of the first entry that has not been visited.
	Next uint64
	// Unreadable is as in [Entries].
	Unreadable error
}

// Advance is like [Entries], from the cursor on.
func (c *Cursor) Advance(ctx context.Context, origin string, tree *log.Tree, visit func(approval.Logged) error, types ...entry.Type) error {
	for c.Next < tree.Head().Size {
		leaves, err := tree.Bundle(ctx, c.Next/layout.EntryBundleWidth)
		if err != nil {
			return err
		}
		for _, leaf := range leaves[c.Next%layout.EntryBundleWidth:] {
			e, skipped := pick(origin, leaf, types)
			if e != nil {
				if err := visit(approval.Logged{Entry: e, Index: c.Next}); err != nil {
					return err
				}
			} else if c.Unreadable == nil && errors.Is(skipped, entry.ErrUnsupported) {
				c.Unreadable = fmt.Errorf("entry %d cannot be read: %w", c.Next, skipped)
			}
			c.Next++
		}
	}
	return nil
}

func pick(origin string, leaf []byte, types []entry.Type) (*entry.Entry, error) {
	t, err := entry.TypeOf(leaf)
	if err != nil || !slices.Contains(types, t) {
		return nil, err
	}
	// A copy, so that keeping the entry does not keep its bundle.
	return entry.Parse(origin, slices.Clone(leaf))
}
