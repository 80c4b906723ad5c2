package entry

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
)

// MaxRecords is the most records in a batch. It keeps a batch under 16 KiB.
const MaxRecords = 400

// A Batch is an instance's signed count, with the records of tickets that have ended.
type Batch struct {
	// Instance is the identity of the instance's enrolment.
	Instance Hash
	// Number counts the instance's batches from 0.
	Number uint64
	// Head is the newest head that the guard had verified. The batch answers every nonce that it covers.
	Head Head
	// Admitted is how many tickets had been issued, read after verifying Head.
	Admitted uint64
	// Final marks the last thing that the instance signs.
	Final bool
	// Records are in ascending order of ticket, all below Admitted.
	Records []Record
	// Tally is nil without a [Plan], and until the plan's first group is complete.
	Tally *Tally
}

// Record returns the record of a ticket, if the batch has it.
func (b *Batch) Record(ticket uint64) (Record, bool) {
	i, found := slices.BinarySearchFunc(b.Records, ticket, func(r Record, t uint64) int { return cmp.Compare(r.Ticket, t) })
	if !found {
		return Record{}, false
	}
	return b.Records[i], true
}

// Type implements [Body].
func (*Batch) Type() Type { return TypeBatch }

func (b *Batch) encode(w *writer) {
	w.hash(b.Instance)
	w.AddUint64(b.Number)
	w.head(b.Head)
	w.AddUint48(b.Admitted)
	w.bool(b.Final)
	w.AddUint16(uint16(len(b.Records)))
	for _, rec := range b.Records {
		w.record(rec)
	}
	optional(w, b.Tally, w.tally)
}

func decodeBatch(r *reader) Body {
	b := &Batch{Instance: r.hash(), Number: r.uint64(), Head: r.head(), Admitted: r.uint48(), Final: r.bool()}
	count := int(r.uint16())
	if count > MaxRecords {
		r.fail(malformed("the batch has %d records, over the limit of %d", count, MaxRecords))
	} else if count > 0 {
		b.Records = make([]Record, count)
	}
	r.records(b.Records)
	b.Tally = optionalOf(r, r.tally)
	return b
}

func (b *Batch) check() error {
	if len(b.Records) > MaxRecords || b.Admitted > MaxTickets {
		return fmt.Errorf("a batch has at most %d records, and counts at most %d tickets", MaxRecords, uint64(MaxTickets))
	}
	for i := range b.Records {
		rec := &b.Records[i]
		if err := rec.check(); err != nil {
			return err
		}
		if rec.Ticket >= b.Admitted {
			return fmt.Errorf("it records ticket %d, but counts only %d as issued", rec.Ticket, b.Admitted)
		}
		if i > 0 && rec.Ticket <= b.Records[i-1].Ticket {
			return errors.New("its records are not in ascending order of ticket")
		}
	}
	if b.Tally != nil {
		return b.Tally.check(b.Admitted)
	}
	return nil
}
