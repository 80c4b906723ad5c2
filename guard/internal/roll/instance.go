package roll

import (
	"cmp"
	"crypto/ed25519"
	"slices"
	"time"

	"github.com/rollcall-log/rollcall/entry"
)

// batchDelay is how long a record waits for others to share its batch.
const batchDelay = 50 * time.Millisecond

// An instance is one key, with its own tickets and batch numbers.
type instance struct {
	id       entry.Hash
	key      ed25519.PrivateKey
	enrolled time.Time // the time of the enrolment's checkpoint

	// Of the tickets issued, so many have ended, and so many have a record verified under a head.
	issued, ended, verified uint64
	// turnedAway sums that count of the unverified tickets, of which newest was issued last.
	turnedAway uint64
	newest     *Ticket
	// waiting are ended tickets that are in no batch yet, and sealBy is when they must be.
	waiting []*Ticket
	sealBy  time.Time
	tallier tallier

	batches           uint64
	unverifiedBatches int
	// answered is the size of the head in the latest batch. No batch is sent just to answer before nextAnswer.
	answered   uint64
	nextAnswer time.Time

	closing, final bool
}

// batchSize is how many records are worth a batch at once. A small window must not fill while records wait.
func (r *Roll) batchSize() int { return int(min(entry.MaxRecords, max(r.declared.Window/4, 1))) }

// seal signs the batches that are due, and returns when the next may be, or zero if only an event can tell.
func (r *Roll) seal(inst *instance, now time.Time) (next time.Time) {
	if len(inst.waiting) > 0 && inst.sealBy.IsZero() {
		inst.sealBy = now.Add(batchDelay)
	}
	for !inst.final {
		finished := inst.closing && inst.ended == inst.issued
		recordsDue := len(inst.waiting) >= r.batchSize() || (len(inst.waiting) > 0 && !now.Before(inst.sealBy))
		called := r.nonce > inst.answered
		if !finished && !recordsDue && (!called || now.Before(inst.nextAnswer)) {
			if called {
				return earliest(inst.sealBy, inst.nextAnswer)
			}
			return inst.sealBy
		}
		if called {
			inst.nextAnswer = now.Add(r.declared.AnswerInterval)
		}
		r.signBatch(inst, finished && len(inst.waiting) <= entry.MaxRecords)
	}
	return time.Time{}
}

func (r *Roll) signBatch(inst *instance, final bool) {
	n := min(len(inst.waiting), entry.MaxRecords)
	tickets, waitingSince := slices.Clone(inst.waiting[:n]), inst.sealBy.Add(-batchDelay)
	if inst.waiting = slices.Delete(inst.waiting, 0, n); len(inst.waiting) == 0 {
		inst.sealBy = time.Time{}
	}
	slices.SortFunc(tickets, func(a, b *Ticket) int { return cmp.Compare(a.record.Ticket, b.record.Ticket) })

	// The head was verified before the lock was taken, so the count is read after it.
	batch := &entry.Batch{Instance: inst.id, Number: inst.batches, Head: r.newest.Head, Admitted: inst.issued, Final: final, Tally: inst.tallier.released}
	for _, t := range tickets {
		batch.Records = append(batch.Records, t.record)
	}
	signed, err := entry.Sign(r.origin, batch, inst.key)
	if err != nil {
		panic("roll: a batch of its own tickets is malformed: " + err.Error())
	}
	inst.batches++
	inst.unverifiedBatches++
	inst.answered, inst.final = batch.Head.Size, final
	if final {
		clear(inst.key)
	}
	r.outbox.add(&parcel{entry: signed, instance: inst, tickets: tickets, waitingSince: waitingSince})
}

// earliest treats the zero time as never.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || (!b.IsZero() && b.Before(a)) {
		return b
	}
	return a
}
