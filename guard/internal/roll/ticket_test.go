package roll

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

func TestWindowIsExact(t *testing.T) {
	r := servingRig(t)
	tickets := r.admit(8)
	r.refuses(ErrWindowFull)
	r.finish(tickets[5], tickets[2], tickets[7])
	r.refuses(ErrWindowFull)
	batch := r.oneAfter(0, entry.TypeBatch)
	r.refuses(ErrWindowFull)
	if open, entries := r.Unlogged(); open != 8 || entries != 1 {
		t.Errorf("%d tickets and %d entries are unlogged", open, entries)
	}

	r.include(batch, batch) // The second proof must not count again.
	if next := r.admit(3)[0]; next.record.Ticket != 8 {
		t.Errorf("refusals used up tickets: the next is %d", next.record.Ticket)
	}
	r.refuses(ErrWindowFull)
}

func TestWindowOfOne(t *testing.T) {
	r := servingRig(t, windowOf(1))
	for range 3 {
		r.finish(r.admit(1)...)
		r.refuses(ErrWindowFull)
		r.include(r.oneAfter(0, entry.TypeBatch))
	}
}

func TestConcurrentRequestsFillTheWindowExactly(t *testing.T) {
	const window, rounds = 50, 4
	r := servingRig(t, windowOf(window))
	recorded := map[uint64]int{}
	for range rounds {
		var admitted atomic.Int64
		var clients sync.WaitGroup
		for range 16 {
			clients.Go(func() {
				for range window {
					if ticket, err := r.Admit(); err == nil {
						admitted.Add(1)
						runtime.Gosched()
						r.finish(ticket)
					}
				}
			})
		}
		var sent []sending
		for range 20 {
			sent = append(sent, r.after(0)...)
			runtime.Gosched()
		}
		clients.Wait()
		if admitted.Load() != window {
			t.Fatalf("admitted %d", admitted.Load())
		}
		r.include(sent...)
		for _, s := range append(sent, r.settle()...) {
			for _, record := range s.batch().Records {
				recorded[record.Ticket]++
			}
		}
	}
	for ticket := range uint64(window * rounds) {
		if recorded[ticket] != 1 {
			t.Errorf("ticket %d is in %d batches", ticket, recorded[ticket])
		}
	}
}

func TestOnlyAVerifiedProofOpensAnything(t *testing.T) {
	cosignedBy := func(r *rig, signer testkit.Key, witnesses ...testkit.Key) []byte {
		signed := signer.SignCheckpoint(r.ledger.Head())
		for _, w := range witnesses {
			signed = w.Cosign(signed, r.ledger.Now)
		}
		return signed
	}
	for name, forge := range map[string]func(*rig, *entry.Inclusion){
		"changed path":  func(_ *rig, in *entry.Inclusion) { in.Path[0][0] ^= 1 },
		"no path":       func(_ *rig, in *entry.Inclusion) { in.Path = nil },
		"other index":   func(_ *rig, in *entry.Inclusion) { in.Index-- },
		"no checkpoint": func(_ *rig, in *entry.Inclusion) { in.Checkpoint = nil },
		"proof of another leaf": func(r *rig, in *entry.Inclusion) {
			*in = *r.ledger.Inclusion(0, r.ledger.Head().Size, in.Checkpoint)
		},
		"earlier checkpoint": func(r *rig, in *entry.Inclusion) { in.Checkpoint = r.newest.Note },
		"one witness twice": func(r *rig, in *entry.Inclusion) {
			in.Checkpoint = cosignedBy(r, r.ledger.Key, r.ledger.Witnesses[0], r.ledger.Witnesses[0])
		},
		"undeclared witnesses": func(r *rig, in *entry.Inclusion) {
			in.Checkpoint = cosignedBy(r, r.ledger.Key, r.ledger.Witnesses[0], testkit.NewKey("a.example"), testkit.NewKey("b.example"))
		},
		"another log": func(r *rig, in *entry.Inclusion) {
			in.Checkpoint = cosignedBy(r, testkit.NewKey("other.example/log"), r.ledger.Witnesses...)
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, windowOf(1))
			r.include(r.oneAfter(0, entry.TypeDeclaration))
			step := func(s sending, refusal error) {
				in := r.prove(s)
				forge(r, in)
				if r.Included(s.tag, in.Index, in.Path, in.Checkpoint) == nil {
					t.Errorf("it took the proof of the %v", s.Body.Type())
				}
				r.refuses(refusal)
				r.include(s)
			}
			step(r.oneAfter(0, entry.TypeEnrolment), ErrNotEnrolled)
			r.finish(r.admit(1)...)
			step(r.oneAfter(0, entry.TypeBatch), ErrWindowFull)
			r.admit(1)
		})
	}
}

func TestReceiptMatchesTheLoggedRecord(t *testing.T) {
	r := servingRig(t)
	ticket := r.admit(1)[0]
	receipt := testkit.Must(ticket.Finish(entry.Blocked, []entry.Part{entry.NewPart(entry.PartRequest, nil, []byte("hi"))}))
	if _, err := ticket.Finish(entry.Served, nil); err == nil {
		t.Error("a ticket got a second record")
	}
	if receipt.Head != r.ledger.Head() {
		t.Errorf("the receipt has the head %+v", receipt.Head)
	}
	sent := r.settle()
	if len(sent) != 1 || !slices.Equal(sent[0].batch().Records, []entry.Record{receipt.Record}) || receipt.Record.Outcome != entry.Blocked {
		t.Fatalf("the receipt has %+v, and the log %+v", receipt.Record, sent)
	}
	if err := receipt.Verify(sent[0].Signers[0]); err != nil {
		t.Error(err)
	}
}

func TestTicketWithoutAReceiptIsRecordedAsFailed(t *testing.T) {
	r := servingRig(t)
	tooLarge := entry.NewPart(entry.PartDetails, make([]byte, entry.MaxReceiptSize), nil)
	if receipt, err := r.admit(1)[0].Finish(entry.Served, []entry.Part{tooLarge}); receipt != nil || err == nil {
		t.Fatalf("got %v, %v", receipt, err)
	}
	if records := r.settle()[0].batch().Records; len(records) != 1 || records[0].Outcome != entry.Failed {
		t.Errorf("got %+v", records)
	}
}

func TestLoggedWaitsForTheTicketsOwnBatch(t *testing.T) {
	r := servingRig(t, windowOf(2))
	tickets := r.admit(2)
	r.finish(tickets[0])
	first := r.oneAfter(0, entry.TypeBatch)
	r.finish(tickets[1])
	r.include(r.oneAfter(0, entry.TypeBatch))

	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if err := tickets[0].Logged(ended); !errors.Is(err, context.Canceled) || hasFired(tickets[0].logged) {
		t.Errorf("an unlogged ticket gave %v", err)
	}
	r.include(first)
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
	defer cancel()
	if err := errors.Join(tickets[0].Logged(ctx), tickets[1].Logged(ctx)); err != nil {
		t.Error(err)
	}
}

func TestKindsShareTheNumbersAndTheWindow(t *testing.T) {
	kinds := []entry.Kind{entry.Manifest, entry.Inference, entry.Action, entry.TaskEnd}
	r := servingRig(t, windowOf(4))
	for i, kind := range kinds {
		receipt := testkit.Must(testkit.Must(r.AdmitAs(kind)).Finish(entry.Served, nil))
		if rec := receipt.Record; rec.Ticket != uint64(i) || rec.Kind != kind {
			t.Errorf("ticket %d, for %v, has the record %+v", i, kind, rec)
		}
	}
	for _, kind := range kinds {
		if _, err := r.AdmitAs(kind); !errors.Is(err, ErrWindowFull) {
			t.Errorf("a full window gave %v for %v", err, kind)
		}
	}
}
