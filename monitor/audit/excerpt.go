package audit

import (
	"cmp"
	"maps"
	"slices"

	"github.com/rollcall-log/rollcall/entry"
)

// CheckTallies applies the rules for tallies to some of an instance's batches, given by log index, and returns the
// first breach or nil. The rules hold even if batches are missing, so no choice of them makes a sound guard look
// false. The caller has checked that the instance signed them all, and that no two share a number or a ticket.
func CheckTallies(declared *entry.Declaration, enrolment *entry.Entry, batches map[uint64]*entry.Batch) *Finding {
	inst := &instance{Key: enrolment.Signers[0], Replay: newReplay(declared.Plan)}
	inst.ID, inst.Service = enrolment.ID, declared.Service
	byNumber := func(a, b uint64) int { return cmp.Compare(batches[a].Number, batches[b].Number) }
	for _, index := range slices.SortedFunc(maps.Keys(batches), byNumber) {
		if b := batches[index]; inst.Replay != nil {
			inst.Replay.step(inst, &savedBatch{Index: index, Tickets: ticketsOf(b.Records), Tallied: inst.Replay.extract(b)})
		} else {
			inst.checkUnplanned(b, index)
		}
	}
	return inst.tallyFinding()
}
