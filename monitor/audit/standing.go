package audit

import (
	"fmt"
	"slices"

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
	// revocation is the ruling that strikes it, if any. If that leaves it a part, vouched is the size of the greatest
	// head in that part: it has answered the epochs below.
	revocation *approval.Ruling
	vouched    uint64
}

func (s standing) unaccounted() uint64 {
	if s.absence == nil {
		return 0
	}
	return s.absence.Unaccounted
}

// standing changes the instance, which must be the caller's own copy.
func (a *Auditor) standing(inst *instance, rulings approval.Rulings) (s standing, err error) {
	if err := a.finishTallies(inst); err != nil {
		return s, err
	}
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
		if s.revocation = r; r.From > inst.Index {
			if err = a.loggedBefore(inst, r.From, &s); err != nil {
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

// loggedBefore fills in what the instance logged before an index.
func (a *Auditor) loggedBefore(inst *instance, index uint64, s *standing) error {
	return each(a.db, batchPrefix(inst.ID), func(b *savedBatch) {
		if b.Index >= index {
			return
		}
		s.covered.add(b.Added)
		s.vouched = max(s.vouched, b.Head)
		if b.Tallied != nil && b.Tallied.Tally != nil {
			s.tally = *b.Tallied.Tally
		}
	})
}

// counts reports whether the claim rests on the instance: it is approved, or was for a time.
func (s standing) counts() bool {
	return s.status != StatusUnapproved || s.covered.Total() > 0 || s.absence != nil
}

// findings returns all that there is against the instance.
func (s standing) findings(inst *instance) []*Finding {
	all := []*Finding{inst.Equivocation, inst.tallyFinding(), s.unapproved, s.absence}
	if s.status != StatusUnapproved {
		// Only an approved guard's word about a head is worth anything.
		all = append(all, inst.SplitView)
	}
	return slices.DeleteFunc(all, func(f *Finding) bool { return f == nil })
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
