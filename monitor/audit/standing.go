package audit

import (
	"fmt"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/approval"
)

// A standing is where an instance stands once every ruling in the prefix is applied.
type standing struct {
	approval.Approval
	status Status
	// unapproved and absence are nil if all is well.
	unapproved, absence *Finding
	// covered counts the records that the claim rests on, and uncovered the others.
	covered   Outcomes
	uncovered uint64
	// tally is the newest that was logged while the instance was approved.
	tally entry.Tally
}

func (s standing) unaccounted() uint64 {
	if s.absence == nil {
		return 0
	}
	return s.absence.Unaccounted
}

func (a *Auditor) standing(inst *instance, rulings approval.Rulings) (s standing, err error) {
	problem, entries, struckLater := inst.Problem, []uint64{inst.Index}, false
	if problem == "" {
		if s.Approval, err = rulings.Approve(a.policy.Service(inst.Service), &inst.Instance); err != nil {
			problem = err.Error()
		}
	}
	total := inst.Outcomes.Total()
	r := rulings.Revocation(&inst.Instance)
	if r == nil && inst.Replay != nil {
		s.tally = inst.Replay.Last
	}
	if r != nil && problem == "" {
		if r.From > inst.Index {
			if s.covered, s.tally, err = a.loggedBefore(inst, r.From); err != nil {
				return s, err
			}
		}
		// An instance that had done all its serving before then is not condemned.
		if r.From <= inst.Index || s.covered.Total() < total {
			problem, entries, struckLater = r.Describe(), append(entries, r.Index), r.From > inst.Index
		}
	}
	if problem == "" {
		s.covered = inst.Outcomes
		s.status, s.absence = inst.coverage(a.state.Clock.Due, r)
		return s, nil
	}
	s.status, s.uncovered = StatusUnapproved, total-s.covered.Total()
	s.unapproved = inst.finding(Unapproved, fmt.Sprintf("Instance %s (entry %d) is not approved: %s. Records affected, which do not count as covered: %d of its %d.",
		inst.ID.Short(), inst.Index, problem, s.uncovered, total), entries...)
	s.unapproved.Records = s.uncovered
	if struckLater {
		// It was approved until then, and being revoked must not erase what it had left out.
		_, s.absence = inst.coverage(a.state.Clock.Due, nil)
		s.unapproved.Message += fmt.Sprintf(" Its counts from then on are not believed either, so up to %s from before may lack a record unseen.",
			plural(inst.Window, "request"))
	}
	return s, nil
}

// loggedBefore counts the records that the instance logged before an index, and finds its last tally there.
func (a *Auditor) loggedBefore(inst *instance, index uint64) (records Outcomes, tally entry.Tally, err error) {
	err = each(a.db, batchPrefix(inst.ID), func(b *savedBatch) {
		if b.Index >= index {
			return
		}
		records.add(b.Added)
		if b.Tallied != nil && b.Tallied.Tally != nil {
			tally = *b.Tallied.Tally
		}
	})
	return records, tally, err
}

// coverage returns the status of an approved instance, and the absence that goes with it, if any.
func (inst *instance) coverage(due *epoch, revocation *approval.Ruling) (Status, *Finding) {
	name := inst.ID.Short()
	lost, gap := inst.catchUp(due), inst.gap()
	var f *Finding
	switch {
	case revocation != nil && revocation.From <= inst.LastIndex && inst.called(due):
		// Whoever has the key could understate the count, and so hide requests from before the revocation.
		f = inst.finding(Lost, fmt.Sprintf("The later answers of instance %s do not count: %s. Its window allows at most %s without a record.",
			name, revocation.Describe(), plural(inst.Window, "request")), inst.Index, revocation.Index)
		f.Unaccounted = max(inst.Window, gap.count())
	case lost:
		f = inst.finding(Lost, fmt.Sprintf("Instance %s did not answer the roll call at entry %d. Its window allows at most %s without a record.",
			name, due.Index, plural(inst.Window, "request")), inst.Index, due.Index)
		// Falling silent must not lower U.
		if f.Unaccounted = max(inst.Window, gap.count()); f.Unaccounted > inst.Window {
			f.Message += fmt.Sprintf(" Yet %d that it counted earlier have none, so its enclave was broken, or it was shown another log.", f.Unaccounted)
		}
	case len(gap) > 0:
		f = inst.finding(Gap, fmt.Sprintf("Instance %s counted %s, and the log has no record of %d: %v.",
			name, plural(inst.Owed, "request"), gap.count(), gap), inst.Index, due.Index)
		f.Unaccounted = gap.count()
	case inst.settled():
		return StatusClosed, nil
	case inst.called(due):
		return StatusAnswered, nil
	default:
		return StatusPending, nil
	}
	f.Tickets = gap
	if inst.Strict {
		f.Message += " It ran in strict mode, so no response to such a request was delivered."
	}
	return Status(f.Code), f
}
