package audit

import (
	"fmt"
	"slices"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/approval"
)

type savedBatch struct {
	ID    entry.Hash
	Index uint64
	// Head is the size of its head, or 0 if that is not part of the log.
	Head    uint64
	Tickets tickets
	// Added counts the records that no earlier batch had.
	Added Outcomes
	// Tallied is nil without a plan.
	Tallied *tallied `json:",omitempty"`
}

func (a *Auditor) instance(id entry.Hash) (*instance, error) {
	if inst := a.live[id]; inst != nil {
		return inst, nil
	}
	inst := new(instance)
	if found, err := a.db.load(instanceKey(id), inst); !found || err != nil {
		return nil, err
	}
	return inst, nil
}

func (a *Auditor) batch(log prefix, e approval.Logged, b *entry.Batch) error {
	inst, err := a.instance(b.Instance)
	if err != nil {
		return err
	}
	if inst == nil || inst.Key != e.Signers[0] {
		return a.ignore()
	}
	if err := e.Understood(); err != nil {
		a.unknown(inst.Service, e.Index, err)
		return nil
	}
	key, err := a.batchKey(inst, e, b.Number)
	if key == "" {
		return err
	}
	recorded := ticketsOf(b.Records)
	a.live[inst.ID], a.changed[inst.ID] = inst, inst
	a.state.Entries.Batches++
	inst.LastIndex, inst.LastSeen = e.Index, a.state.Clock.Now

	inst.checkOrder(batchPlace{b.Number, e.Index}, b.Final)
	fresh := recorded.minus(inst.Recorded)
	if err := a.checkOverlap(inst, e.Index, recorded.minus(fresh)); err != nil {
		return err
	}
	// A head from another history shows nothing about when the count was read.
	inLog, err := log.has(b.Head, e.Index)
	if err != nil {
		return err
	}
	if !inLog && inst.SplitView == nil {
		inst.SplitView = inst.finding(SplitView, fmt.Sprintf(
			"Instance %s verified a history of size %d that is not part of this log, as its batch at entry %d shows.",
			inst.ID.Short(), b.Head.Size, e.Index), e.Index)
	}

	due := a.state.Clock.Due
	wasLost := inst.catchUp(due)
	inst.noteLateRecords(fresh.intersect(below(inst.Owed)), e.Index)
	if epoch, ok := a.state.Clock.newestCovered(b.Head); inLog && b.Final {
		inst.answer(answer{everyEpoch, b.Admitted})
	} else if inLog && ok {
		inst.answer(answer{epoch, b.Admitted})
	}
	if silentAfter := inst.Answered; wasLost && !inst.catchUp(due) {
		inst.noteLateAnswer(e.Index)
		a.saveLateSpell(inst, silentAfter)
	}
	inst.Admitted = max(inst.Admitted, b.Admitted)
	inst.Recorded = inst.Recorded.union(fresh)
	a.clearArrears(inst)
	saved := savedBatch{ID: e.ID, Index: e.Index, Tickets: recorded, Added: outcomesOf(b.Records, fresh), Tallied: inst.Replay.extract(b)}
	if inLog {
		saved.Head = b.Head.Size
	}
	a.db.save(key, saved)
	if err := a.followTallies(inst, b, e.Index); err != nil {
		return err
	}
	return a.count(inst, saved.Added)
}

// batchKey returns where to save a batch, or "" for a duplicate, which cures nothing. A batch whose number is
// taken goes beside the first one.
func (a *Auditor) batchKey(inst *instance, e approval.Logged, number uint64) (string, error) {
	key := batchPrefix(inst.ID) + ordered(number)
	if inst.Highest == nil || number > inst.Highest.Number {
		return key, nil
	}
	var first savedBatch
	switch taken, err := a.db.load(key, &first); {
	case err != nil:
		return "", err
	case !taken:
		return key, nil
	case first.ID == e.ID:
		a.state.Entries.Duplicates++
		return "", nil
	}
	inst.equivocated(fmt.Sprintf("two different batches with the number %d", number), first.Index, e.Index)
	key += string(e.ID[:])
	if isNew, err := a.isNew(inst.Service, e, key); !isNew {
		return "", err
	}
	return key, nil
}

func (inst *instance) checkOrder(b batchPlace, final bool) {
	if inst.Highest == nil || b.Number > inst.Highest.Number {
		inst.Highest = &b
	}
	if final && (inst.Final == nil || b.Number < inst.Final.Number) {
		inst.Final = &b
	}
	if inst.Final != nil && inst.Highest.Number > inst.Final.Number {
		inst.equivocated(fmt.Sprintf("batch %d as its last, and also batch %d", inst.Final.Number, inst.Highest.Number),
			inst.Final.Index, inst.Highest.Index)
	}
}

// checkOverlap raises a finding if the batch at index records tickets again, and finds the other batch.
func (a *Auditor) checkOverlap(inst *instance, index uint64, again tickets) error {
	if len(again) == 0 || inst.Equivocation != nil {
		return nil
	}
	ticket := tickets{{again[0].First, again[0].First}}
	return each(a.db, batchPrefix(inst.ID), func(other *savedBatch) {
		if len(ticket.intersect(other.Tickets)) > 0 {
			inst.equivocated(fmt.Sprintf("two different batches that both record %v", ticket), other.Index, index)
		}
	})
}

func (inst *instance) equivocated(what string, one, other uint64) {
	if inst.Equivocation == nil {
		one, other = min(one, other), max(one, other)
		inst.Equivocation = inst.finding(Equivocation, fmt.Sprintf(
			"The key of instance %s signed %s (entries %d and %d). A sound guard never does: its key has left the enclave, or the enclave was copied.",
			inst.ID.Short(), what, one, other), one, other)
	}
}

// outcomesOf counts those of the records whose tickets are in fresh.
func outcomesOf(records []entry.Record, fresh tickets) (added Outcomes) {
	for _, r := range records {
		if len(fresh) > 0 && r.Ticket > fresh[0].Last {
			fresh = fresh[1:]
		}
		if len(fresh) > 0 && r.Ticket >= fresh[0].First {
			added.count(r)
		}
	}
	return added
}

// maxLateRanges keeps an instance that is often late from growing without bound. Counts stay exact.
const maxLateRanges = 100

func (inst *instance) noteLateRecords(late tickets, index uint64) {
	if len(late) == 0 {
		return
	}
	l := inst.late(&inst.LateRecords, Gap, index)
	l.Count += late.count()
	all := late.union(l.Tickets)
	l.Tickets = slices.Clone(all[:min(len(all), maxLateRanges)])
}

func (inst *instance) noteLateAnswer(index uint64) { inst.late(&inst.LateAnswers, Lost, index).Count++ }

func (inst *instance) late(slot **Late, code Code, index uint64) *Late {
	if *slot == nil {
		*slot = &Late{Code: code, Service: inst.Service, Instance: inst.ID}
	}
	(*slot).CuredAt = index
	return *slot
}
