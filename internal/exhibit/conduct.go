package exhibit

import (
	"errors"
	"fmt"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/approval"
	"github.com/rollcall-log/rollcall/monitor/audit"
)

// The findings here are about what an instance's key signed. Leaving entries out can only lose one.

const whoHeldInstanceKey = "Who held the instance's key. The provider's keys enrolled it; a broken enclave and a forged one look the same here."

func (inst *instance) equivocation() error {
	what, entries := inst.contradiction()
	if what == "" {
		return errors.New("what the instance signed in it does not contradict itself")
	}
	r := inst.result
	r.Statement = fmt.Sprintf("The key of %s signed %s. A sound guard never does: its key has left the enclave, or the enclave was copied.", inst.title(), what)
	r.Entries = append(r.Entries, entries...)
	r.limit(whoHeldInstanceKey)
	r.limit("Which of the two is true, if either, and what else the key signed.")
	return nil
}

func (inst *instance) contradiction() (what string, entries []uint64) {
	between := func(a, b approval.Logged, format string, args ...any) (string, []uint64) {
		return fmt.Sprintf(format, args...) + fmt.Sprintf(" (entries %d and %d)", a.Index, b.Index), []uint64{a.Index, b.Index}
	}
	byNumber, byTicket := map[uint64]*approval.Logged{}, map[uint64]*approval.Logged{}
	var final, highest *approval.Logged
	for _, e := range inst.batches {
		b := batchOf(e)
		if other := byNumber[b.Number]; other != nil {
			return between(*other, e, "two different batches with the number %d", b.Number)
		}
		byNumber[b.Number] = &e
		for _, record := range b.Records {
			if other := byTicket[record.Ticket]; other != nil {
				return between(*other, e, "two different batches that both record ticket %d", record.Ticket)
			}
			byTicket[record.Ticket] = &e
		}
		if highest == nil || b.Number > batchOf(*highest).Number {
			highest = &e
		}
		if b.Final && (final == nil || b.Number < batchOf(*final).Number) {
			final = &e
		}
	}
	if final != nil && final != highest {
		return between(*final, *highest, "batch %d as its last, and also batch %d", batchOf(*final).Number, batchOf(*highest).Number)
	}
	if inst.receipt == nil {
		return "", nil
	}
	promised := inst.receipt.Record
	if e := byTicket[promised.Ticket]; e != nil {
		if logged, _ := batchOf(*e).Record(promised.Ticket); logged != promised {
			return fmt.Sprintf("a user's receipt for ticket %d (%v), and a different record of that ticket (%v) in the log at entry %d",
				promised.Ticket, promised.Outcome, logged.Outcome, e.Index), []uint64{e.Index}
		}
	}
	return "", nil
}

func (inst *instance) falseTally() error {
	if what, _ := inst.contradiction(); what != "" {
		return errors.New("the instance equivocated, so its batches have no one order in which to read its tallies")
	}
	batches := map[uint64]*entry.Batch{}
	for _, e := range inst.batches {
		batches[e.Index] = batchOf(e)
	}
	f := audit.CheckTallies(inst.declared, inst.enrolment.Entry, batches)
	if f == nil {
		return errors.New("the tallies in it break no rule")
	}
	r := inst.result
	r.Statement = fmt.Sprintf("A monitoring count of the service %q is false. %s", inst.declared.Service, f.Message)
	r.Entries = append(r.Entries, f.Entries...)
	r.limit(whoHeldInstanceKey)
	r.limit("What the true count was.")
	return nil
}

// otherHistory is a guard's word against the log's, and so names both.
func (inst *instance) otherHistory() error {
	head, where, index := inst.foreignHead()
	if where == "" {
		return errors.New("nothing in it shows that the instance saw another history than this log's")
	}
	// Anyone who can enrol could otherwise accuse the log.
	if problem := inst.judge(inst.declaration.Index, inst.enrolment.Index).problem; problem != nil {
		return fmt.Errorf("only an approved guard's word about the log counts, and %w", problem)
	}
	if revocation := inst.revocation(); revocation != nil && revocation.From <= index {
		return fmt.Errorf("only an approved guard's word about the log counts, and %s", revocation.Describe())
	}
	inst.needWitnesses()
	r := inst.result
	r.Statement = fmt.Sprintf("The key of %s, an approved guard, signed in %s that it had verified a history of %d entries which is not part of the log %q. "+
		"Either the log and its witnesses showed it a second history, or its key has left the enclave.", inst.title(), where, head.Size, r.Log)
	r.Entries = append(r.Entries, index)
	inst.nameLog(inst.checkpoint)
	r.limit("Which of the two is at fault, the log or the instance. The file convicts neither of them alone.")
	if len(inst.policy.Rulers) > 0 {
		r.limit("Whether a ruling outside the file revoked the instance, which would point to its key and away from the log.")
	}
	return nil
}

// foreignHead returns a head that the instance signed and the log contradicts, and the entry that goes with it.
func (inst *instance) foreignHead() (head entry.Head, where string, index uint64) {
	for _, e := range inst.batches {
		b := batchOf(e)
		if inst.foreign(b.Head, e.Index) {
			return b.Head, fmt.Sprintf("its batch at entry %d", e.Index), e.Index
		}
		// A guard signs a receipt before it logs the record.
		if receipt := inst.receipt; receipt != nil && receipt.Head.Covers(e.Index) {
			if _, recorded := b.Record(receipt.Record.Ticket); recorded {
				return receipt.Head, "a user's receipt", e.Index
			}
		}
	}
	if inst.receipt != nil && inst.contradicts(inst.receipt.Head) {
		return inst.receipt.Head, "a user's receipt", inst.enrolment.Index
	}
	return entry.Head{}, "", 0
}
