package audit

import "slices"

// An arrear is tickets that were first owed at the first epoch after index After, and did not all have a record.
type arrear struct {
	After   uint64
	Tickets TicketRange
}

func (inst *instance) missing(r arrear) uint64 {
	return tickets{r.Tickets}.minus(inst.Recorded).count()
}

// owe sets the count that the instance owes for the epochs after those that it has answered.
func (inst *instance) owe(admitted uint64) {
	if admitted > inst.Owed {
		if r := (arrear{inst.Answered, TicketRange{inst.Owed, admitted - 1}}); inst.missing(r) > 0 {
			inst.Arrears = append(inst.Arrears, r)
		}
	} else if admitted < inst.Owed {
		// A reordered answer shows that the rest were admitted later. A later epoch will ask for them.
		for i := range inst.Arrears {
			last := &inst.Arrears[i].Tickets.Last
			*last = min(*last, max(admitted, 1)-1)
		}
		inst.Arrears = slices.DeleteFunc(inst.Arrears, func(r arrear) bool { return r.Tickets.First >= admitted || inst.missing(r) == 0 })
	}
	inst.Owed = admitted
}

// clearArrears turns those that are now recorded in full into late spells.
func (a *Auditor) clearArrears(inst *instance) {
	inst.Arrears = slices.DeleteFunc(inst.Arrears, func(r arrear) bool {
		cured := inst.missing(r) == 0
		if cured {
			a.saveLateSpell(inst, r.After)
		}
		return cured
	})
}

// A run is the epochs whose indexes are above After and at most Through.
type run struct{ After, Through uint64 }

// saveLateSpell notes that what the instance had owed since after an index has come.
func (a *Auditor) saveLateSpell(inst *instance, after uint64) {
	inst.LateSpells = true
	a.db.save(latePrefix(inst.Index)+ordered(after), run{after, a.state.Clock.Due.Index})
}

// An onset is a part of U, and the index after which the next epoch brought it to light.
type onset struct {
	after uint64
	code  Code
	count uint64
}

// onsets divides an instance's absence by when it arose. The counts add up to the absence's.
func (a *Auditor) onsets(inst *instance, st standing) (parts []onset, err error) {
	if st.absence == nil {
		return nil, nil
	}
	lostAfter := inst.Answered
	if st.distrusted(inst) {
		if lostAfter, err = a.lastBelieved(inst, st); err != nil {
			return nil, err
		}
		lostAfter = min(lostAfter, inst.Answered, a.state.Clock.Due.Index-1)
	}
	lost, rest := st.absence.Code == Lost, st.absence.Unaccounted
	for _, r := range inst.Arrears {
		if !lost || r.After < lostAfter {
			parts = append(parts, onset{r.After, Gap, inst.missing(r)})
			rest -= inst.missing(r)
		}
	}
	if lost {
		parts = append(parts, onset{lostAfter, Lost, rest})
	}
	return parts, nil
}

// distrusted reports whether the instance is lost only because its later answers were revoked.
func (s standing) distrusted(inst *instance) bool {
	return s.status == StatusLost && s.revocation != nil && s.revocation.From <= inst.LastIndex
}

// lastBelieved returns the index of the newest epoch that a revoked instance answered while it was approved, or
// of its enrolment.
func (a *Auditor) lastBelieved(inst *instance, st standing) (uint64, error) {
	if st.vouched == 0 {
		return inst.Index, nil
	}
	next, err := a.epochAfter(st.vouched - 1)
	switch pending := a.state.Clock.Pending; {
	case err != nil:
		return 0, err
	case next != nil && next.Number > 0:
		return max(inst.Index, next.Previous), nil
	case next == nil && len(pending) > 0:
		return max(inst.Index, pending[len(pending)-1].Index), nil
	}
	return inst.Index, nil
}
