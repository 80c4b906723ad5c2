package audit_test

import (
	"slices"
	"testing"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/monitor/audit"
)

var open time.Time

func (f *fixture) auditor() *audit.Auditor {
	a := testkit.Must(audit.New(f.policy, testkit.Store{}))
	if err := a.Append(f.t.Context(), f.Log, f.Leaves); err != nil {
		f.t.Fatal(err)
	}
	return a
}

func (f *fixture) period(from, until time.Time) *audit.Period {
	return testkit.Must(f.auditor().Period(f.t.Context(), f.view(), f.provider.Service, from, until))
}

// minute opens the epoch of the next whole minute. Each falls due two minutes later.
func (f *fixture) minute() uint64 {
	f.Now = f.Now.Truncate(time.Minute).Add(time.Minute)
	f.Add(f.Nonce(), testkit.Verifier)
	return f.last()
}

func minute(n int) time.Time { return dawn.Add(time.Duration(n) * time.Minute) }

func (f *fixture) spells(inst *testkit.Instance) []audit.Spell {
	a := f.auditor()
	lives := testkit.Must(a.Lives("", open, open))
	return testkit.Must(a.Spells(lives[slices.IndexFunc(lives, func(l audit.Life) bool { return l.ID == inst.Enrolment.ID })]))
}

func TestSpellsAreRunsOfEpochs(t *testing.T) {
	f := newFixture(t)
	sound, tardy, leaky, killed := f.enrol(), f.enrol(), f.enrol(), f.enrol()
	epochs := []uint64{0}
	var held *entry.Batch
	for n := 1; n <= 12; n++ {
		epochs = append(epochs, f.minute())
		f.send(sound, 0)
		switch {
		case n == 2:
			held = tardy.Batch(f.Log, 1, 0)
		case n == 5:
			f.Add(held, tardy.Key)
		case n == 1:
			f.send(tardy, 0)
		case n > 5:
			f.send(tardy, 1)
		}
		f.send(leaky, uint64(min(n/4, 2)))
		if n <= 3 {
			f.send(killed, uint64(n/2))
		}
	}
	spell := func(kind audit.SpellKind, first, last int, unaccounted uint64) audit.Spell {
		return audit.Spell{Kind: kind, First: epochs[first], Last: epochs[last], Epochs: uint64(last - first + 1),
			From: minute(first - 1), Until: minute(last), Unaccounted: unaccounted}
	}
	same(t, "sound", f.spells(sound), nil)
	same(t, "tardy", f.spells(tardy), []audit.Spell{spell(audit.SpellLate, 2, 4, 0)})
	same(t, "leaky", f.spells(leaky), []audit.Spell{spell(audit.SpellGap, 4, 10, 2)})
	same(t, "killed", f.spells(killed), []audit.Spell{spell(audit.SpellGap, 2, 3, 1), spell(audit.SpellLost, 4, 10, 7)})
	same(t, "census", f.period(minute(3), minute(6)).Instances, audit.Census{Ran: 4, Late: 1, Gap: 1, Lost: 1})
}

func TestLivesAreThoseOfTheRange(t *testing.T) {
	f := newFixture(t)
	early := f.enrol()
	f.minute()
	f.minute()
	f.finish(early, 1, 0)
	f.minute()
	f.minute()
	late := f.enrol()
	f.minute()
	a := f.auditor()
	ids := func(from, until time.Time) (ids []entry.Hash) {
		for _, life := range testkit.Must(a.Lives(f.provider.Service, from, until)) {
			ids = append(ids, life.ID)
		}
		return ids
	}
	same(t, "at first", ids(open, minute(3)), []entry.Hash{early.Enrolment.ID})
	same(t, "between", ids(minute(3), minute(4)), nil)
	same(t, "later", ids(minute(5), open), []entry.Hash{late.Enrolment.ID})
	first := testkit.Must(a.Lives("", open, open))[0]
	same(t, "life", []time.Time{first.From, first.LastSeen}, []time.Time{minute(1), minute(2)})
	if _, err := a.Lives("", minute(3), minute(2)); err == nil {
		t.Error("a range may end before it starts")
	}
}

func TestTimeAtAnIndex(t *testing.T) {
	f := newFixture(t)
	same(t, "without an epoch", testkit.Must(f.auditor().TimeAt(0)), open)
	first := f.minute()
	f.enrol()
	second := f.minute()
	f.wait(-time.Hour)
	backdated := f.minute()
	a := f.auditor()
	for index, want := range map[uint64]int{0: 1, first: 1, second - 1: 1, second: 2, backdated: 2, 1 << 63: 2} {
		same(t, "time", testkit.Must(a.TimeAt(index)), minute(want))
	}
	declared := testkit.Must(a.Declarations(f.provider.Service))
	same(t, "declaration", []any{len(declared), declared[0].Entry.ID, declared[0].Body.Window, declared[0].Time}, []any{1, f.declaration.ID, uint32(8), minute(1)})
	same(t, "of another service", len(testkit.Must(a.Declarations("other"))), 0)
}
