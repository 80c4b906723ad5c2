package verify

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/approval"
	"github.com/rollcall-log/rollcall/internal/scan"
	"github.com/rollcall-log/rollcall/log"
	"github.com/rollcall-log/rollcall/policy"
)

// A Tracer follows receipts into the log without telling it which: unlike [Fetch] it names no ticket, and finds all
// of their records in one pass over the tiles. It is for one goroutine.
type Tracer struct {
	policy    *policy.Policy
	service   string
	checker   *Checker
	recent    *Recent // nil unless the policy has rulers
	instances *lru.Cache[entry.Hash, *tracedInstance]
}

// A Trace is one receipt on its way into the log.
type Trace struct {
	Receipt *entry.Receipt
	// Searched is how many of the log's entries are known to lack its record. Keep it from one call to the next.
	Searched uint64

	// Err is nil if the record is in the log and passes the policy, [ErrPending] if none was found, and otherwise
	// what [Check] would return. No body is checked.
	Err error
	// Signed is set if an instance that is enrolled in the log signed the receipt.
	Signed bool
	// Proof is set if a record of the ticket was found, and Result if Err is nil.
	Proof  *entry.Proof
	Result *Result
}

type tracedInstance struct {
	key entry.PublicKey
	// entries has the enrolment, the declaration and the blobs, under some earlier checkpoint.
	entries *entry.Proof
	refusal error
}

// NewTracer accepts only the guards of the named service.
func NewTracer(p *policy.Policy, service string) *Tracer {
	t := &Tracer{policy: p, service: service, checker: NewChecker(p), instances: newInstanceCache[*tracedInstance]()}
	if len(p.Rulers) > 0 {
		t.recent = newRecent(p)
	}
	return t
}

// Follow reads the policy's log once, updates the traces, and returns when witnesses cosigned what it read.
// If it fails, an [ErrPending] means nothing, and the other results stand.
func (t *Tracer) Follow(ctx context.Context, traces []*Trace) (witnessed time.Time, err error) {
	for _, trace := range traces {
		*trace = Trace{Receipt: trace.Receipt, Searched: trace.Searched, Err: ErrPending}
	}
	err = readLog(t.policy, func(location string) error {
		s, err := t.open(ctx, location)
		if err != nil {
			return err
		}
		witnessed = s.checkpoint.Time
		return t.search(ctx, s, traces)
	})
	return witnessed, aboutTiles(err)
}

func (t *Tracer) open(ctx context.Context, location string) (*searcher, error) {
	if t.recent == nil {
		return openLog(ctx, t.policy, location)
	}
	if err := t.recent.advance(ctx, location); err != nil {
		return nil, err
	}
	return &searcher{origin: t.policy.Origin, checkpoint: t.recent.checkpoint, tree: t.recent.tree, lookup: location}, nil
}

func (t *Trace) isOpen() bool { return t.Err == ErrPending } //nolint:errorlint // A wrapped one is a result of its own.

// conclude takes what was learnt of one receipt, and hands back a failure to read the log.
func (t *Trace) conclude(ctx context.Context, err error) error {
	if _, isTile := errors.AsType[*log.TileError](err); isTile || errors.Is(err, log.ErrUnreachable) || ctx.Err() != nil {
		return cmp.Or(ctx.Err(), err)
	}
	t.Err = err
	return nil
}

func (t *Tracer) search(ctx context.Context, s *searcher, traces []*Trace) error {
	waiting, guards := map[entry.Hash][]*Trace{}, map[entry.Hash]*tracedInstance{}
	cursor := scan.Cursor{Next: s.checkpoint.Size}
	for _, trace := range traces {
		if !trace.isOpen() {
			continue
		}
		r := trace.Receipt
		guard, err := t.signer(ctx, s, trace)
		if err != nil {
			if err := trace.conclude(ctx, err); err != nil {
				return err
			}
			continue
		}
		waiting[r.Instance], guards[r.Instance] = append(waiting[r.Instance], trace), guard
		cursor.Next = min(cursor.Next, max(r.Head.Size, trace.Searched))
	}
	err := cursor.Advance(ctx, t.policy.Origin, s.tree, func(e approval.Logged) error {
		batch := e.Body.(*entry.Batch)
		for _, trace := range waiting[batch.Instance] {
			guard := guards[batch.Instance]
			if _, found := batch.Record(trace.Receipt.Record.Ticket); found && trace.isOpen() && e.Signers[0] == guard.key {
				if err := trace.conclude(ctx, t.prove(ctx, s, guard, e, trace)); err != nil {
					return err
				}
			}
		}
		return nil
	}, entry.TypeBatch)
	for _, traces := range waiting {
		for _, trace := range traces {
			// An entry that cannot be read might be the batch.
			if trace.isOpen() && cursor.Unreadable == nil {
				trace.Searched = max(trace.Searched, cursor.Next)
			}
		}
	}
	return cmp.Or(err, cursor.Unreadable)
}

// signer checks all that needs no batch. The signature comes first, so that a forgery blames no guard.
func (t *Tracer) signer(ctx context.Context, s *searcher, trace *Trace) (*tracedInstance, error) {
	r := trace.Receipt
	guard, known := t.instances.Get(r.Instance)
	if !known {
		var err error
		if guard, err = t.find(ctx, s, r); err != nil {
			return nil, err
		}
		t.instances.Add(r.Instance, guard)
	}
	if err := r.Verify(guard.key); err != nil {
		return nil, &Error{Receipt, err}
	}
	if trace.Signed = true; guard.refusal != nil || trace.Searched > r.Head.Size {
		return guard, guard.refusal
	}
	return guard, checkHead(ctx, s.tree, r.Head)
}

func (t *Tracer) find(ctx context.Context, s *searcher, r *entry.Receipt) (*tracedInstance, error) {
	if r.Head.Size > s.checkpoint.Size {
		return nil, ErrPending
	}
	entries := new(entry.Proof)
	enrolment, err := s.named(ctx, r.Instance, entry.TypeEnrolment, r.Head.Size, &entries.Enrolment)
	if errors.Is(err, ErrPending) {
		return nil, failed(Receipt, "it names instance %s, which is not enrolled in the log", r.Instance.Short())
	} else if err != nil {
		return nil, err
	}
	guard := &tracedInstance{key: enrolment.Signers[0], entries: entries}
	switch _, _, err = s.attachInstance(ctx, t.policy, entries, enrolment); {
	case errors.Is(err, ErrPending):
		guard.refusal = failed(Enrolment, "its declaration is not in the log before it")
	case isAbout(err, Blob):
		guard.refusal = err
	case err != nil:
		return nil, err
	default:
		guard.refusal = t.assess(s, entries)
	}
	return guard, nil
}

func (t *Tracer) assess(s *searcher, entries *entry.Proof) error {
	found := &instance{checkpoint: s.checkpoint}
	if err := found.read(t.policy, entries); err != nil {
		return err
	}
	guard, err := found.assess(t.policy)
	if err != nil {
		return err
	}
	return guard.of(t.service)
}

// prove leaves approvals out of the proof, since the log's own rulings judge it.
func (t *Tracer) prove(ctx context.Context, s *searcher, guard *tracedInstance, batch approval.Logged, trace *Trace) (err error) {
	e := guard.entries
	all := slices.Concat([]*entry.Inclusion{{Leaf: batch.Leaf, Index: batch.Index}, e.Enrolment, e.Declaration}, e.Blobs)
	for i, earlier := range all {
		if all[i], err = s.prove(ctx, earlier.Leaf, earlier.Index); err != nil {
			return err
		}
	}
	trace.Proof = &entry.Proof{Receipt: trace.Receipt, Batch: all[0], Enrolment: all[1], Declaration: all[2], Blobs: all[3:]}
	if t.recent != nil {
		trace.Result, err = t.recent.Check(ctx, trace.Proof, Bodies{})
	} else {
		trace.Result, err = t.checker.Check(trace.Proof, Bodies{})
	}
	return err
}
