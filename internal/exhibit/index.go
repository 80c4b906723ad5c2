package exhibit

import (
	"context"
	"errors"
	"time"

	"github.com/transparency-dev/tessera/api/layout"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/approval"
	"github.com/rollcall-log/rollcall/log"
	"github.com/rollcall-log/rollcall/monitor/audit"
)

// An index says where the log has what a report does not point to.
type index struct {
	// first has the first copy that counts of each declaration, enrolment and blob.
	first   map[entry.Hash]uint64
	rulings []approval.Logged
	// nonces are those that moved log time forward.
	nonces []timedNonce
	// batches has the first copies of the batches of the instances that were asked for.
	batches map[entry.Hash][]placedBatch
}

type timedNonce struct {
	index uint64
	time  time.Time
}

type placedBatch struct {
	index, number, headSize uint64
	// records has the lowest and highest ticket, or is nil.
	records *audit.TicketRange
}

func (e *Exporter) leaf(ctx context.Context, index uint64) ([]byte, error) {
	if !e.checkpoint.Covers(index) {
		return e.tree.Leaf(ctx, index) // For its error.
	}
	if start := index - index%layout.EntryBundleWidth; e.bundle == nil || e.bundleStart != start {
		bundle, err := e.tree.Bundle(ctx, index/layout.EntryBundleWidth)
		if err != nil {
			return nil, err
		}
		e.bundle, e.bundleStart = bundle, start
	}
	// A copy, so that keeping the leaf does not keep the bundle.
	return append([]byte{}, e.bundle[index-e.bundleStart]...), nil
}

// indexFor reads the log unless it has been read for this instance. One pass serves all of the report's findings.
func (e *Exporter) indexFor(ctx context.Context, instance entry.Hash) (*index, error) {
	if e.index != nil && e.index.batches[instance] != nil {
		return e.index, nil
	}
	s := &scanner{Exporter: e, ctx: ctx, keys: map[entry.Hash]entry.PublicKey{}, seen: map[entry.Hash]bool{},
		found: &index{first: map[entry.Hash]uint64{}, batches: map[entry.Hash][]placedBatch{instance: {}}}}
	for _, f := range e.report.Findings {
		if f.Class == audit.Proof {
			s.found.batches[f.Instance] = []placedBatch{}
		}
	}
	for i := range e.checkpoint.Size {
		leaf, err := e.leaf(ctx, i)
		if _, damaged := errors.AsType[*log.TileError](err); damaged && e.report.Entries.Read == i && i > 0 {
			break // The audit stopped here too.
		} else if err != nil {
			return nil, err
		}
		if parsed, err := entry.ParseUnverified(e.policy.Origin, leaf); err == nil {
			if err := s.add(approval.Logged{Entry: parsed, Index: i}); err != nil {
				return nil, err
			}
		}
	}
	e.index = s.found
	return e.index, nil
}

// A scanner fills an index. It checks the signatures of those entries only that it would keep.
type scanner struct {
	*Exporter
	ctx   context.Context
	found *index
	keys  map[entry.Hash]entry.PublicKey
	seen  map[entry.Hash]bool
	now   time.Time
}

func (s *scanner) add(e approval.Logged) error {
	isNew := func() bool {
		if s.seen[e.ID] {
			return false
		}
		_, err := entry.Parse(s.policy.Origin, e.Leaf)
		s.seen[e.ID] = err == nil
		return err == nil
	}
	switch body := e.Body.(type) {
	case *entry.Declaration:
		if _, err := approval.Service(s.policy, body.Service, e); err == nil && isNew() {
			s.found.first[e.ID] = e.Index
		}
	case *entry.Blob:
		if s.policy.Service(body.Service) != nil && isNew() {
			s.found.first[e.ID] = e.Index
		}
	case *entry.Enrolment:
		if s.found.batches[e.ID] != nil && s.seen[body.Declaration] && isNew() {
			s.found.first[e.ID], s.keys[e.ID] = e.Index, e.Signers[0]
		}
	case *entry.Ruling:
		// The reader's policy may trust other verifiers, and an honest exhibit shows their approvals too.
		if _, err := entry.Parse(s.policy.Origin, e.Leaf); err == nil {
			s.found.rulings = append(s.found.rulings, e)
		}
	case *entry.Batch:
		if s.keys[body.Instance] == e.Signers[0] && isNew() {
			placed := placedBatch{index: e.Index, number: body.Number, headSize: body.Head.Size}
			if n := len(body.Records); n > 0 {
				placed.records = &audit.TicketRange{First: body.Records[0].Ticket, Last: body.Records[n-1].Ticket}
			}
			s.found.batches[body.Instance] = append(s.found.batches[body.Instance], placed)
		}
	case *entry.Nonce:
		return s.addNonce(e)
	}
	return nil
}

func (s *scanner) addNonce(e approval.Logged) error {
	c := nonceCheckpoint(s.policy, e)
	if c == nil || c.Covers(e.Index) || !c.Time.After(s.now) {
		return nil
	}
	root, err := s.tree.RootAt(s.ctx, c.Size)
	if _, invalid := entry.Parse(s.policy.Origin, e.Leaf); err == nil && invalid == nil && root == c.Root {
		s.now, s.found.nonces = c.Time, append(s.found.nonces, timedNonce{e.Index, c.Time})
	}
	return err
}
