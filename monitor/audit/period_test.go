package audit_test

import (
	"testing"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/monitor/audit"
)

// minutes opens n epochs, which the instances answer with nothing admitted.
func (f *fixture) minutes(n int, answering ...*testkit.Instance) {
	for range n {
		f.minute()
		for _, inst := range answering {
			f.send(inst, 0)
		}
	}
}

func (f *fixture) verdicts(bounds ...int) (verdicts []audit.Verdict) {
	for i := range len(bounds) - 1 {
		verdicts = append(verdicts, f.period(minute(bounds[i]), minute(bounds[i+1])).Verdict)
	}
	return verdicts
}

func TestLossCountsAgainstOneBudgetAndIsThenCarriedOver(t *testing.T) {
	f := newFixture(t)
	f.policy.Services[0].LossBudget = 7
	sound, killed := f.enrol(), f.enrol()
	f.minutes(5, sound, killed)
	f.minutes(10, sound)

	before, during, after := f.period(open, minute(5)), f.period(minute(5), minute(6)), f.period(minute(6), minute(12))
	same(t, "before", []any{before.Verdict, len(before.Findings), before.OverBudget}, []any{audit.Complete, 0, false})
	same(t, "during", []any{during.Arose, during.CarriedOver, during.OverBudget}, []any{uint64(8), uint64(0), true})
	same(t, "after", []any{after.Verdict, after.Arose, after.CarriedLost, after.OverBudget, after.Instances.Ran, after.Findings[0].Earlier},
		[]any{audit.Unaccounted, uint64(0), uint64(8), false, uint64(1), true})
	same(t, "claim", after.Claim, "Of the requests that approved guards admitted before 2026-01-01 00:12:00 UTC, at most 8 have no record in the log, "+
		"and the provider could choose which: 0 arose in this period, and 8 are carried over from before it. (SIMULATED evidence)")
}

func TestPeriodSaysWhatTheLogCannotSpeakFor(t *testing.T) {
	f := newFixture(t)
	mentions(t, "No roll call is due yet", f.period(open, open).Incomplete...)
	f.wait(2 * time.Hour)
	inst := f.enrol()
	f.minutes(5, inst)
	f.wait(5 * time.Hour)
	f.minutes(5, inst) // T is minute 428.
	for _, c := range []struct {
		from, until, through int
		reached              bool
		reason               string
	}{
		{0, 121, 0, true, "first roll call was at 2026-01-01 02:01:00 UTC, after this period"},
		{130, 140, 140, true, "No roll call was made in this period"},
		{426, 429, 428, false, "has not reached the end of this period yet"},
		{428, 500, 0, false, "has not reached this period yet"},
		{900, 999, 0, false, "has not reached this period yet"},
	} {
		p := f.period(minute(c.from), minute(c.until))
		mentions(t, c.reason, p.Incomplete...)
		same(t, c.reason, []any{p.Verdict, p.Reached, p.Claim == ""}, []any{audit.Incomplete, c.reached, c.through == 0})
		if c.through != 0 {
			same(t, "through", p.Through, minute(c.through))
		}
	}
	same(t, "up to T", f.verdicts(426, 428), []audit.Verdict{audit.Complete})
	mentions(t, "counts in this period", f.period(minute(122), minute(200)).Notes...)
	mentions(t, "counts in the period before", f.period(minute(200), minute(428)).Notes...)
	mentions(t, "first roll call", f.period(minute(0), minute(428)).Notes...)
}

func TestPeriodWithoutAGuardSaysSo(t *testing.T) {
	f := newFixture(t)
	f.finish(f.enrol(), 0)
	f.minutes(8)
	mentions(t, "No guard is known to have run", f.period(minute(2), minute(4)).Claim)
}

func TestProofCountsWhileItsInstanceLogs(t *testing.T) {
	f := newFixture(t)
	f.minutes(3)
	inst := f.enrol()
	f.minutes(3, inst)
	f.send(inst, 1, 0)
	f.finish(inst, 1, 0)
	f.minutes(6)
	same(t, "verdicts", f.verdicts(1, 3, 5, 7, 9), []audit.Verdict{audit.Complete, audit.Violated, audit.Violated, audit.Complete})
	carried := f.period(minute(7), minute(9)).Findings[0]
	same(t, "carried", []any{carried.Code, carried.Earlier, carried.Time}, []any{audit.Equivocation, true, minute(6)})
}

func TestSplitViewCountsAgainstEveryPeriod(t *testing.T) {
	f := newFixture(t)
	inst := f.enrol()
	f.minutes(4, inst)
	b := inst.Batch(f.Log, 0)
	b.Head.Root[0]++
	f.Add(b, inst.Key)
	f.finish(inst, 0)
	f.minutes(6)
	same(t, "verdicts", f.verdicts(1, 3, 6, 8), []audit.Verdict{audit.Violated, audit.Violated, audit.Violated})
}

func TestRubbishInOnePeriodHidesNoneInTheNext(t *testing.T) {
	f := newFixture(t)
	f.minutes(1)
	for range 300 {
		f.Append([]byte{})
	}
	f.minutes(3)
	f.Append([]byte{})
	f.minutes(5)
	same(t, "verdicts", f.verdicts(1, 2, 4, 5, 7), []audit.Verdict{audit.Violated, audit.Complete, audit.Violated, audit.Complete})
	p := f.period(minute(4), minute(5))
	same(t, "findings", []any{p.Findings[0].Earlier, len(p.Findings), p.MoreFindings}, []any{false, 251, uint64(50)})
}

func TestRevocationLeavesEarlierPeriodsAlone(t *testing.T) {
	s := newSite(t)
	inst := s.enrol()
	var from uint64
	for n := range uint64(10) {
		if s.minute(); n == 5 {
			from = s.last()
		}
		s.send(inst, n+1, n)
	}
	s.revoke(entry.Subject{Kind: entry.SubjectInstance, ID: inst.Enrolment.ID}, from)
	// Its last answer that counts is to the roll call of minute 5.
	same(t, "verdicts", s.verdicts(1, 5, 6, 8), []audit.Verdict{audit.Complete, audit.Violated, audit.Violated})
	p := s.period(minute(4), minute(8))
	same(t, "records", []uint64{p.Records, p.UnapprovedRecords, p.Instances.Unapproved}, []uint64{2, 2, 1})
	spells := s.spells(inst)
	same(t, "spell", []any{len(spells), spells[0].Kind, spells[0].From}, []any{1, audit.SpellUnapproved, minute(5)})
}

func TestDeclarationIsComparedWithTheOneInUseBeforeIt(t *testing.T) {
	f := newFixture(t)
	declare := func(serial uint64) *entry.Entry {
		d := f.provider.Declaration(f.Log)
		d.Serial = serial
		return f.Add(d, f.provider.Key)
	}
	run := func(d *entry.Entry) {
		f.finish(f.provider.Enrol(f.Log, d), 1, 0)
		f.minutes(1)
	}
	f.minutes(1)
	decoy, third := declare(2), declare(3)
	run(f.declaration)
	run(third)
	run(f.declaration)
	f.minutes(3)
	links := func(from, until int) (links [][2]entry.Hash) {
		for _, d := range f.period(minute(from), minute(until)).Declarations {
			links = append(links, [2]entry.Hash{d.ID, d.Previous})
		}
		return links
	}
	same(t, "first", links(1, 2), [][2]entry.Hash{{decoy.ID}, {third.ID}, {f.declaration.ID}})
	same(t, "past one that never ran", links(2, 3), [][2]entry.Hash{{third.ID, f.declaration.ID}})
	same(t, "rolled back", links(3, 4), [][2]entry.Hash{{f.declaration.ID, third.ID}})
}
