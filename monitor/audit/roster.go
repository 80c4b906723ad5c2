package audit

import (
	"cmp"
	"math"
	"slices"
	"unique"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/approval"
)

// A roster has the standing of every instance in a few hundred bytes each, so that a query need not read them all
// from the store. It is only a cache: after an Append, it reads again those that can have changed.
type roster struct {
	// size and ruled are how many entries and rulings had been read when it was last brought up to date.
	size, ruled uint64
	rulings     approval.Rulings
	// members are in the order of enrolment.
	members []*member
	stale   map[entry.Hash]struct{}
}

type member struct {
	Life
	// last is the index of its newest entry.
	last uint64
	// struck is the index after which an unapproved instance is so.
	struck uint64
	// logged has all its records, and Life.Outcomes those that are covered.
	logged Outcomes
	onsets []onset
	// counts is as in [standing.counts]. accused is true if there is a proof finding about it.
	counts, reviewed, accused, overdue, gpus bool
}

func (r *roster) touch(id entry.Hash) {
	if r != nil {
		r.stale[id] = struct{}{}
	}
}

func (r *roster) find(index uint64) (at int, found bool) {
	return slices.BinarySearchFunc(r.members, index, func(m *member, index uint64) int { return cmp.Compare(m.Index, index) })
}

// members returns every instance as it stands now.
func (a *Auditor) members() (members []*member, err error) {
	switch r := a.roster; {
	case a.failure != nil:
		return nil, a.failure
	case r == nil || r.ruled != a.state.Entries.Rulings:
		err = a.buildRoster()
	case r.size != a.Size():
		err = a.refreshRoster()
	}
	if err != nil {
		a.roster = nil
		return nil, err
	}
	a.roster.size = a.Size()
	return a.roster.members, nil
}

func (a *Auditor) buildRoster() error {
	rulings, err := a.rulings()
	if err != nil {
		return err
	}
	r := &roster{ruled: a.state.Entries.Rulings, rulings: rulings, stale: map[entry.Hash]struct{}{}}
	a.roster = r
	var failure error
	err = each(a.db, instancePrefix, func(inst *instance) {
		m, err := a.member(inst)
		r.members, failure = append(r.members, m), cmp.Or(failure, err)
	})
	if err := cmp.Or(err, failure); err != nil {
		return err
	}
	slices.SortFunc(r.members, func(a, b *member) int { return cmp.Compare(a.Index, b.Index) })
	return nil
}

func (a *Auditor) refreshRoster() error {
	r := a.roster
	stale := r.stale
	r.stale = map[entry.Hash]struct{}{}
	var added []*member
	for id := range stale {
		inst, err := a.savedInstance(id)
		if err != nil {
			return err
		}
		m, err := a.member(inst)
		if err != nil {
			return err
		}
		if at, found := r.find(m.Index); found {
			r.members[at] = m
		} else {
			added = append(added, m)
		}
	}
	slices.SortFunc(added, func(a, b *member) int { return cmp.Compare(a.Index, b.Index) })
	r.members = append(r.members, added...)
	return nil
}

// savedInstance returns a copy that the caller may change.
func (a *Auditor) savedInstance(id entry.Hash) (*instance, error) {
	inst := new(instance)
	if found, err := a.db.load(instanceKey(id), inst); !found || err != nil {
		return nil, cmp.Or(err, errDamaged)
	}
	return inst, nil
}

func (a *Auditor) member(inst *instance) (*member, error) {
	st, err := a.standing(inst, a.roster.rulings)
	if err != nil {
		return nil, err
	}
	k := &a.state.Clock
	shared := func(s string) string { return unique.Make(s).Value() }
	m := &member{
		Life: Life{ID: inst.ID, Index: inst.Index, Service: shared(inst.Service), Declaration: inst.Declaration,
			Platform: shared(inst.Platform), Release: shared(st.Release), Simulated: inst.Simulated, Status: st.status,
			From: k.dated(inst.Joined), LastSeen: k.dated(inst.LastSeen), Ended: inst.Final != nil || st.status == StatusUnapproved,
			Late: inst.LateSpells && st.counts(), Outcomes: st.covered, UnapprovedRecords: st.uncovered, Unaccounted: st.unaccounted()},
		last: max(inst.Index, inst.LastIndex), struck: inst.Index, logged: inst.Outcomes, counts: st.counts(), reviewed: st.Reviewed,
		accused: slices.ContainsFunc(st.findings(inst), func(f *Finding) bool { return f.Class == Proof }),
		overdue: inst.LastRecord.Sub(inst.Expires) > delayAllowance, gpus: len(inst.GPUs) > 0,
	}
	if m.onsets, err = a.onsets(inst, st); err != nil {
		return nil, err
	}
	if st.status == StatusUnapproved {
		if m.struck, err = a.lastBelieved(inst, st); err != nil {
			return nil, err
		}
	}
	// Time alone changes an instance until it has been called, and has run out of answers or given its last.
	inst.catchUp(k.Due)
	if !inst.called(k.Due) || (len(inst.Answers) > 0 && inst.Answers[0].Epoch != everyEpoch) || st.vouched > k.Due.Index {
		a.roster.touch(inst.ID)
	}
	return m, nil
}

// end returns the last index at which the instance can have been serving.
func (m *member) end() uint64 {
	if m.Ended && m.Status != StatusLost {
		return m.last
	}
	return math.MaxUint64
}
