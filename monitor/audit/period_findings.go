package audit

import (
	"cmp"
	"slices"
	"time"
)

// A PeriodFinding is a finding as it bears on a period. Its message is about the whole prefix.
type PeriodFinding struct {
	Finding `json:",inline"`
	// Time is log time where it arose. A checkpoint seen elsewhere has none.
	Time time.Time `json:"time,omitzero"`
	// Earlier is true if it is wholly carried over. It then changes no verdict, unless by CarriedOver.
	Earlier bool `json:"earlier"`
	// Arose and CarriedOver are the parts of an absence that arose in the period and before it.
	Arose       uint64 `json:"arose,omitzero"`
	CarriedOver uint64 `json:"carried_over,omitzero"`
}

const (
	// maxPeriodFindings is for each weight, so that many slight findings cannot crowd out a grave one.
	maxPeriodFindings = 250
	weights           = 4
)

// weight is 0 for a proof in the period, and then come its absences, and the same from earlier.
func (f PeriodFinding) weight() (weight int) {
	if f.Earlier {
		weight += 2
	}
	if f.Class == Absence {
		weight++
	}
	return weight
}

// add takes the index at which a finding arose, if it has one.
func (b *periodBuilder) add(f PeriodFinding, at ...uint64) (err error) {
	b.proven = b.proven || f.weight() == 0
	if b.listed[f.weight()] == maxPeriodFindings {
		b.MoreFindings++
		return nil
	}
	b.listed[f.weight()]++
	if len(at) > 0 {
		f.Time, err = b.auditor.TimeAt(slices.Max(at))
	}
	b.Findings = append(b.Findings, f)
	return err
}

// addLogFindings holds a split view against every period, since nothing dates the other history.
func (b *periodBuilder) addLogFindings(forks []Finding) error {
	a := b.auditor
	for _, f := range forks {
		if err := b.add(PeriodFinding{Finding: a.againstLog(f)}, f.Entries...); err != nil {
			return err
		}
	}
	var failure error
	err := a.db.store.Scan(invalidPrefix, invalidPrefix, func(key string, value []byte) bool {
		var f Finding
		if key >= invalidPrefix+ordered(b.until.index) {
			return false
		}
		if failure = decode(value, &f); failure == nil {
			failure = b.add(PeriodFinding{Finding: a.againstLog(f), Earlier: f.Entries[0] < b.from.index}, f.Entries...)
		}
		return failure == nil
	})
	return cmp.Or(err, failure)
}

// addInstanceFindings holds a proof against every period in which the instance logged anything, since it discredits
// all that the key has signed.
func (b *periodBuilder) addInstanceFindings(m *member, arose, carried uint64) error {
	if !m.accused && arose+carried == 0 {
		return nil
	}
	inst, err := b.auditor.savedInstance(m.ID)
	if err != nil {
		return err
	}
	st, err := b.auditor.standing(inst, b.auditor.roster.rulings)
	if err != nil {
		return err
	}
	for _, f := range st.findings(inst) {
		earlier := m.last < b.from.index
		switch {
		case f.Class == Absence && arose+carried > 0:
			err = b.add(PeriodFinding{Finding: *f, Earlier: arose == 0, Arose: arose, CarriedOver: carried}, m.onsets[0].after)
		case f.Class == Absence:
		case f.Code == SplitView:
			err = b.add(PeriodFinding{Finding: *f}, f.Entries...)
		case f.Code == Unapproved && m.struck < b.until.index:
			err = b.add(PeriodFinding{Finding: *f, Earlier: earlier}, m.struck)
		case f.Code != Unapproved && m.Index < b.until.index:
			err = b.add(PeriodFinding{Finding: *f, Earlier: earlier}, f.Entries...)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
