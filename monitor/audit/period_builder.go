package audit

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/rollcall-log/rollcall/entry"
)

type periodBuilder struct {
	Period
	auditor      *Auditor
	from, until  cut
	declarations map[entry.Hash]*PeriodDeclaration
	// before is the declaration of the last instance that enrolled before the period.
	before       entry.Hash
	proven, gpus bool
	// listed counts the findings by their weight.
	listed [weights]int
}

func (b *periodBuilder) holds(index uint64) bool {
	return b.from.index <= index && index < b.until.index
}

// within returns the moment of the period that is nearest to t.
func (b *periodBuilder) within(t time.Time) time.Time {
	switch {
	case t.Before(b.From):
		return b.From
	case !b.Until.IsZero() && t.After(b.Until):
		return b.Until
	}
	return t
}

// addExtent says which entries the period has, and how much of it the log can speak for.
func (b *periodBuilder) addExtent() {
	t, size := b.auditor.Timeline(), b.auditor.Size()
	number := func(c cut) uint64 {
		switch {
		case c.epoch != nil:
			return c.epoch.Number
		case c == endOfLog:
			return t.Epochs
		}
		return 0
	}
	b.FirstEntry, b.EndEntry, b.Epochs = min(b.from.index, size), min(b.until.index, size), number(b.until)-number(b.from)
	if t.Through.IsZero() {
		return
	}
	b.Reached, b.Through = !t.Through.Before(b.Until) && !t.Through.Before(b.From), t.Through
	if b.Reached && !b.Until.IsZero() {
		b.Through = b.Until
	}
	stop := func(format string, args ...any) { b.Incomplete = append(b.Incomplete, fmt.Sprintf(format, args...)) }
	switch {
	case !t.Through.After(b.From):
		b.Reached, b.Through = false, time.Time{}
		stop("The log has not reached this period yet: the audit reaches only to %s.", moment(t.Through))
	case !b.Reached:
		stop("The log has not reached the end of this period yet: the audit reaches only to %s. The figures may still grow.", moment(t.Through))
	case b.until.index == 0:
		b.Through = time.Time{}
		stop("The log's first roll call was at %s, after this period.", moment(t.First))
	case b.Epochs == 0:
		stop("No roll call was made in this period, so no entry can be dated to it. Its traffic counts in the period before.")
	}
	if b.Epochs == 0 {
		return
	}
	note := func(format string, args ...any) { b.Notes = append(b.Notes, fmt.Sprintf(format, args...)) }
	pause := max(b.auditor.policy.Grace, time.Hour)
	if !b.From.IsZero() && t.First.Sub(b.From) > pause {
		note("The log's first roll call was at %s. All that it logged before then counts in this period.", moment(t.First))
	}
	if e := b.from.epoch; e != nil && e.Time.Sub(b.From) > pause {
		note("No roll call was made from %s to %s. What was logged meanwhile counts in the period before.", moment(e.Before), moment(e.Time))
	}
	if e := b.until.epoch; e != nil && e.Time.Sub(b.Until) > pause {
		note("No roll call was made from %s to %s. What was logged meanwhile counts in this period.", moment(e.Before), moment(e.Time))
	}
}

func (b *periodBuilder) loadDeclarations(traffic Bucket) error {
	all, err := b.auditor.Declarations(b.Service)
	for _, d := range all {
		b.declarations[d.Entry.ID] = &PeriodDeclaration{ID: d.Entry.ID, Index: d.Index, Serial: d.Body.Serial, Logged: d.Time,
			Traffic: traffic.Declarations[d.Entry.ID], start: d.Index, body: d.Body}
	}
	return err
}

func (b *periodBuilder) addMember(m *member) error {
	if m.Index < b.from.index {
		b.before = m.Declaration
	}
	var arose, carried uint64
	var gap, lost bool
	for _, o := range m.onsets {
		switch {
		case b.holds(o.after):
			arose, gap, lost = arose+o.count, gap || o.code == Gap, lost || o.code == Lost
		case o.after < b.from.index:
			if carried += o.count; o.code == Lost {
				b.CarriedLost = sum(b.CarriedLost, o.count)
			}
		}
	}
	b.CarriedOver = sum(b.CarriedOver, carried)
	// One that fell silent before the period is carried over, and is not known to have run in it.
	ran := m.lived(b.from, b.until) && (m.Status != StatusLost || m.last >= b.from.index || lost)
	b.Simulated = b.Simulated || (m.Simulated && m.counts && (ran || arose+carried > 0))
	if ran {
		if err := b.count(m, gap, lost); err != nil {
			return err
		}
	}
	if m.Index >= b.until.index && !m.accused {
		return nil
	}
	return b.addInstanceFindings(m, arose, carried)
}

func (b *periodBuilder) count(m *member, gap, lost bool) (err error) {
	var late bool
	if m.Late {
		runs, err := b.auditor.lateRuns(m.Index)
		if err != nil {
			return err
		}
		late = slices.ContainsFunc(runs, func(r run) bool { return r.After < b.until.index && r.Through > b.from.index })
	}
	c := &b.Instances
	c.Ran++
	for counter, applies := range map[*uint64]bool{&c.Enrolled: b.holds(m.Index), &c.Late: late, &c.Gap: gap, &c.Lost: lost,
		&c.Unapproved: m.Status == StatusUnapproved && m.struck < b.until.index} {
		if applies {
			*counter++
		}
	}
	b.gpus = b.gpus || m.gpus

	d := b.declarations[m.Declaration]
	if d.Instances++; d.Instances == 1 {
		d.start, d.FirstUsed = m.Index, b.within(m.From)
	}
	if last := b.within(m.LastSeen); last.After(d.LastUsed) {
		d.LastUsed = last
	}
	if m.counts {
		d.Reviewed, d.approved = m.reviewed && (d.Reviewed || !d.approved), true
	}
	if m.counts && m.overdue {
		inst, err := b.auditor.savedInstance(m.ID)
		if err != nil {
			return err
		}
		b.Notes = append(b.Notes, inst.lifetimeNotes(d.body)...)
	}
	return nil
}

// listDeclarations orders them as they came into use, and links each to the one in use before it.
func (b *periodBuilder) listDeclarations() {
	for _, d := range b.declarations {
		if d.Instances > 0 || d.Arose > 0 || b.holds(d.Index) {
			b.Declarations = append(b.Declarations, *d)
		}
	}
	slices.SortFunc(b.Declarations, func(x, y PeriodDeclaration) int { return cmp.Compare(x.start, y.start) })
	var inUse entry.Hash
	if len(b.Declarations) > 0 && b.Declarations[0].start >= b.from.index {
		inUse = b.before
	}
	for i := range b.Declarations {
		d := &b.Declarations[i]
		if inUse != d.ID {
			d.Previous = inUse
		}
		if d.Instances > 0 {
			inUse = d.ID
		}
		if d.approved {
			b.Notes = append(b.Notes, b.auditor.declarationNotes(d.ID, d.body, d.Reviewed)...)
		}
	}
}

func (b *periodBuilder) finish() {
	b.listDeclarations()
	b.Notes = append(b.Notes, b.auditor.generalNotes(b.gpus)...)
	slices.SortStableFunc(b.Findings, func(x, y PeriodFinding) int { return cmp.Compare(x.weight(), y.weight()) })
	b.Unaccounted, b.OverBudget = sum(b.Arose, b.CarriedOver), b.Arose > b.LossBudget
	b.Verdict = verdictOf(b.proven, b.Incomplete, b.Unaccounted)
	if b.Through.IsZero() {
		return
	}
	split := fmt.Sprintf(": %d arose in this period, and %d are carried over from before it", b.Arose, b.CarriedOver)
	if b.CarriedOver == 1 {
		split = fmt.Sprintf(": %d arose in this period, and 1 is carried over from before it", b.Arose)
	}
	b.Claim = claimOf(b.Through, b.Unaccounted, split, b.Simulated)
	if b.Instances.Ran == 0 && b.Epochs > 0 {
		b.Claim = "No guard is known to have run in this period, so none of the service's traffic in it is covered. " + b.Claim
	}
}
