package audit

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rollcall-log/rollcall/entry"
)

// The history is a function of the entries and the policy alone. Its times are log times, and a range includes its
// start and not its end. A zero start or end stands for that of the log. Like Append, its queries must not overlap.

var errBackwards = errors.New("a range of time ends before it starts")

// A Life is one instance as the history knows it.
type Life struct {
	ID          entry.Hash
	Index       uint64
	Service     string
	Declaration entry.Hash
	Platform    string
	Release     string
	// From and LastSeen are log time at its enrolment and at its newest entry.
	From, LastSeen time.Time
	Status         Status
	// Ended is true if it has sent its final batch or is unapproved. Any other lives on, even if it is lost.
	Ended bool
	// Late is true if it has had an absence that was cured.
	Late      bool
	Simulated bool
	// Outcomes counts the covered records of its whole life.
	Outcomes                       Outcomes
	UnapprovedRecords, Unaccounted uint64
}

// Lives returns the instances that lived at some moment in a range, in the order of enrolment. A service of ""
// stands for all.
func (a *Auditor) Lives(service string, from, until time.Time) ([]Life, error) {
	members, cuts, err := a.survey(from, until)
	if err != nil {
		return nil, err
	}
	lived := func(m *member) bool { return (service == "" || m.Service == service) && m.lived(cuts[0], cuts[1]) }
	n := 0
	for _, m := range members {
		if lived(m) {
			n++
		}
	}
	lives := make([]Life, 0, n)
	for _, m := range members {
		if lived(m) {
			lives = append(lives, m.Life)
		}
	}
	return lives, nil
}

func (a *Auditor) survey(bounds ...time.Time) ([]*member, []cut, error) {
	members, err := a.members()
	if err != nil {
		return nil, nil, err
	}
	cuts, err := a.cuts(bounds...)
	return members, cuts, err
}

func (m *member) lived(from, until cut) bool {
	return from.index < until.index && m.Index < until.index && m.end() >= from.index
}

// A SpellKind says what was wrong during a spell.
type SpellKind string

// The kinds, mildest first.
const (
	SpellLate       SpellKind = "late" // a gap or a silence that has been cured since
	SpellGap        SpellKind = "gap"
	SpellLost       SpellKind = "lost"
	SpellUnapproved SpellKind = "unapproved"
)

// A Spell is a run of epochs at which an instance was not in order. It was in order at every other due epoch of
// its life.
type Spell struct {
	Kind SpellKind
	// First and Last are the log indexes of its first and last epoch, and Epochs counts them. An unapproved
	// instance that no epoch has followed yet has none.
	First, Last, Epochs uint64
	// From is log time just before the first epoch, which is where the history dates an absence. Until is log time
	// at the last.
	From, Until time.Time
	// Unaccounted is what arose during it and is still missing.
	Unaccounted uint64
}

// Spells returns an instance's spells, by kind from the mildest and then by time. Those of different kinds may overlap.
// It costs next to nothing for an instance that has none.
func (a *Auditor) Spells(life Life) (spells []Spell, err error) {
	members, err := a.members()
	if err != nil {
		return nil, err
	}
	at, found := a.roster.find(life.Index)
	if !found {
		return nil, fmt.Errorf("no instance enrolled at entry %d", life.Index)
	}
	m := members[at]
	add := func(kind SpellKind, r run, unaccounted uint64) {
		s, failure := a.spell(kind, r)
		s.Unaccounted = unaccounted
		spells, err = append(spells, s), cmp.Or(err, failure)
	}
	if m.Late {
		runs, err := a.lateRuns(m.Index)
		if err != nil {
			return nil, err
		}
		for _, r := range runs {
			add(SpellLate, r, 0)
		}
	}
	gaps, missing := m.onsets, m.Unaccounted
	var lost *onset
	if n := len(gaps); n > 0 && gaps[n-1].code == Lost {
		gaps, lost, missing = gaps[:n-1], &gaps[n-1], missing-gaps[n-1].count
	}
	if len(gaps) > 0 {
		through := a.state.Clock.Due.Index
		if lost != nil {
			through = lost.after
		} else if m.Ended {
			through = min(through, m.last+1)
		}
		add(SpellGap, run{gaps[0].after, through}, missing)
	}
	if lost != nil {
		add(SpellLost, run{lost.after, a.state.Clock.Due.Index}, lost.count)
	}
	if m.Status == StatusUnapproved {
		add(SpellUnapproved, run{m.struck, m.last + 1}, 0)
	}
	return spells, err
}

// lateRuns joins those that overlap or touch.
func (a *Auditor) lateRuns(instance uint64) (runs []run, err error) {
	err = each(a.db, latePrefix(instance), func(r *run) {
		if n := len(runs); n > 0 && r.After <= runs[n-1].Through {
			runs[n-1].Through = max(runs[n-1].Through, r.Through)
		} else {
			runs = append(runs, *r)
		}
	})
	return runs, err
}

// spell takes a run that ends between two epochs on to the later one, if the log has it.
func (a *Auditor) spell(kind SpellKind, r run) (Spell, error) {
	k := &a.state.Clock
	first, err := a.epochAfter(r.After)
	if first == nil || err != nil {
		return Spell{Kind: kind, From: k.Now, Until: k.Now}, err
	}
	last, err := a.seekEpoch(epochPrefix, min(max(r.Through, first.Index), k.Pending[len(k.Pending)-1].Index))
	if last == nil || err != nil {
		return Spell{}, cmp.Or(err, errDamaged)
	}
	return Spell{Kind: kind, First: first.Index, Last: last.Index, Epochs: last.Number - first.Number + 1, From: first.Before, Until: last.Time}, nil
}

// A Declared is a declaration that counts under the policy.
type Declared struct {
	Entry *entry.Entry
	Body  *entry.Declaration
	Index uint64
	// Time is log time at Index.
	Time time.Time
}

// Declarations returns a service's declarations whole, in the log's order. A service of "" stands for all.
func (a *Auditor) Declarations(service string) (all []Declared, err error) {
	entries, err := a.allKept(declarationPrefix)
	if err != nil {
		return nil, err
	}
	for _, e := range entries {
		d := Declared{Entry: e.Entry, Body: e.Body.(*entry.Declaration), Index: e.Index}
		if d.Time, err = a.TimeAt(e.Index); err != nil {
			return nil, err
		}
		all = append(all, d)
	}
	return slices.DeleteFunc(all, func(d Declared) bool { return service != "" && d.Body.Service != service }), nil
}
