package server

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/rollcall-log/rollcall/log"
)

// adopt takes up a checkpoint that another front end has published.
func (p *publisher) adopt(ctx context.Context) error {
	served, r := p.served.Load(), p.round
	if !p.shared || served == nil || bytes.Equal(served.Note, p.seen) {
		return nil
	}
	// While the log policy is being changed, another front end's quorum may not be ours.
	c, err := p.cfg.Policy.Open(served.Note)
	if newest := p.newest.Load(); err != nil || (newest == nil && c.Size < r.size()) {
		p.seen = served.Note
		return nil //nolint:nilerr // We then gather a quorum of our own.
	}
	next := candidate{tree: log.NewTree(p.store, c.Head)}
	if err := sameHistory(ctx, r.tree, next.tree); temporary(err) {
		return err
	} else if err != nil {
		return fmt.Errorf("another front end has published a checkpoint of size %d that does not fit the one of size %d that is on record; %s: %w",
			c.Size, r.size(), restoreAdvice, err)
	}
	if c.Size > r.size() || (c.Size == r.size() && (r.adopted || r.quorumAt.IsZero())) {
		// The log has signed this head before.
		if next.note, err = signHead(p.cfg.Signer, c.Head, p.cfg.otherSigners()...); err != nil {
			return err
		}
		p.round = newRound(next)
		p.round.adopted, p.round.quorumAt = true, p.round.began
	}
	for _, w := range p.peers {
		if !w.busy && w.failure == nil {
			w.client.size = c.Size
		}
	}
	p.announce(c, next.tree)
	return nil
}

// sameHistory returns nil if one tree is a prefix of the other.
func sameHistory(ctx context.Context, a, b *log.Tree) error {
	if a.Head().Size > b.Head().Size {
		a, b = b, a
	}
	root, err := b.RootAt(ctx, a.Head().Size)
	if err == nil && root != a.Head().Root {
		return errors.New("their roots differ")
	}
	return err
}

// excuse takes an objection for none if another front end has since signed a larger checkpoint. No witness can be
// ahead of the record, unless the storage is not what it was.
func (p *publisher) excuse(ctx context.Context, a answer) (excused bool, err error) {
	if _, objects := errors.AsType[objection](a.err); !objects || !p.shared {
		return false, a.err
	}
	signed, err := p.readNote(ctx, signedPath)
	if err != nil {
		return false, err
	}
	if recorded, _ := p.openStored(signedPath, signed); recorded != nil && recorded.Size > a.from.asked.size() {
		return true, nil
	}
	return false, a.err
}
