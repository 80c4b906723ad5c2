package verify

import (
	"context"
	"encoding/binary"
	"strconv"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/log"
	"github.com/rollcall-log/rollcall/policy"
)

// NewStillTransport returns a transport on the test's clock that does nothing in the background.
var NewStillTransport = newTransport

// Tick does one round of the background's work.
func (t *Transport) Tick(ctx context.Context) Standing {
	t.log.follow(ctx)
	t.keeper.pass(ctx, false)
	return t.keeper.standing()
}

// AddPending counts n more receipts as having no proof.
func (t *Transport) AddPending(n int) {
	for i := range n {
		t.keeper.unconfirmed[strconv.Itoa(i)] = &keptReceipt{}
	}
}

// SearchIn builds a proof from the tiles of a source.
func SearchIn(ctx context.Context, p *policy.Policy, source log.Source, r *entry.Receipt) (*entry.Proof, error) {
	s, err := newSearcher(ctx, p, source)
	if err != nil {
		return nil, err
	}
	return s.fetch(ctx, p, r)
}

func otherInstance(i int) (id entry.Hash) {
	binary.BigEndian.PutUint32(id[:], uint32(i))
	return id
}

// MeetInstances has the transport remember n other instances.
func (t *Transport) MeetInstances(n int) {
	for i := range n {
		t.log.instances.Add(otherInstance(i), nil)
	}
}

// MeetInstances has the checker remember n other instances.
func (k *Checker) MeetInstances(n int) {
	for i := range n {
		k.passed.Add(otherInstance(i), nil)
	}
}
