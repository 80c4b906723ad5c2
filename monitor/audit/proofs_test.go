package audit_test

import (
	"bytes"
	"errors"
	"testing"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/monitor/audit"
)

func TestEquivocation(t *testing.T) {
	// The honest instance's records are in entry 2, and its answer is batch 1, in entry 4.
	for name, c := range map[string]struct {
		cheat func(*fixture, *testkit.Instance)
		other uint64
	}{
		"a number twice": {func(f *fixture, inst *testkit.Instance) {
			b := inst.Batch(f.Log, 2)
			b.Number = 1
			f.Add(b, inst.Key)
		}, 4},
		"a ticket twice": {func(f *fixture, inst *testkit.Instance) { f.send(inst, 3, 1, 2) }, 2},
		"a batch after the final one": {func(f *fixture, inst *testkit.Instance) {
			f.finish(inst, 2)
			f.send(inst, 2)
		}, 7},
		"a final batch before a logged one": {func(f *fixture, inst *testkit.Instance) {
			final := inst.Batch(f.Log, 2)
			final.Final = true
			f.send(inst, 2)
			f.Add(final, inst.Key)
		}, 7},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			inst := f.honest()
			c.cheat(f, inst)
			at := f.last()
			f.Append(f.Leaves[at])
			r := f.expect(audit.Violated, 0, audit.Equivocation)
			same(t, "entries", r.Findings[0].Entries, []uint64{c.other, at})
			same(t, "key", r.Findings[0].Key, inst.Key.Public)
			same(t, "duplicates", r.Entries.Duplicates, 1)
			same(t, "each ticket counts once", r.Records, r.Services[0].Instances[0].Admitted)
		})
	}
}

func TestEarlierBatchAfterTheFinalOneIsNoEquivocation(t *testing.T) {
	f := newFixture(t)
	inst := f.honest()
	slow := inst.Batch(f.Log, 3, 2)
	f.finish(inst, 4, 3)
	f.Add(slow, inst.Key)
	f.fallDue()
	f.expect(audit.Complete, 0)
}

func TestStrangersCannotFrameOrHelpAProvider(t *testing.T) {
	f := newFixture(t)
	inst := f.honest()
	stranger := testkit.NewProvider("stranger", "chat.example")
	clash := inst.Batch(f.Log, 99, 0)
	clash.Number = 0
	f.Add(clash, stranger.Key)
	stranger.Enrol(f.Log, f.declaration)
	theirs := stranger.Enrol(f.Log, f.Add(stranger.Declaration(f.Log), stranger.Key))
	f.send(theirs, 50)
	f.Add(&entry.Standalone{Service: "chat.example", System: "x", Platform: "y"}, stranger.Key)
	same(t, "ignored", f.expect(audit.Complete, 0).Entries.Ignored, 6)

	f.fallDue()
	f.Add(inst.Batch(f.Log, 2), stranger.Key)
	f.expect(audit.Unaccounted, 8, audit.Lost)
}

// fork returns a log with the same keys whose last entry differs.
func fork(f *fixture) *testkit.Log {
	other := testkit.NewLog(3)
	other.Now = f.Now
	for _, leaf := range f.Leaves[:f.last()] {
		other.Append(leaf)
	}
	other.Append([]byte("another history"))
	return other
}

func TestSplitViewInsideEntries(t *testing.T) {
	for name, cheat := range map[string]func(*fixture, *testkit.Instance){
		"a batch's head": func(f *fixture, inst *testkit.Instance) { f.Add(inst.Batch(fork(f), 2), inst.Key) },
		"a head from the future": func(f *fixture, inst *testkit.Instance) {
			b := inst.Batch(f.Log, 2)
			b.Head.Size = 1 << 63
			f.Add(b, inst.Key)
		},
		"a nonce's checkpoint": func(f *fixture, _ *testkit.Instance) { f.Add(fork(f).Nonce(), testkit.Verifier) },
		"an enrolment's checkpoint": func(f *fixture, _ *testkit.Instance) {
			key, body := f.provider.Enrolment(fork(f), f.declaration)
			f.Add(body, key, f.provider.EnrolmentKey)
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			cheat(f, f.honest())
			same(t, "entries", f.expect(audit.Violated, 0, audit.SplitView).Findings[0].Entries, []uint64{f.last()})
		})
	}
}

func TestHeadFromAnotherHistoryAnswersNothing(t *testing.T) {
	f := newFixture(t)
	inst := f.enrol()
	f.call()
	f.Add(inst.Batch(fork(f), 0), inst.Key)
	f.fallDue()
	f.expect(audit.Violated, 8, audit.Lost, audit.SplitView)
}

func TestCheckpointsSeenElsewhere(t *testing.T) {
	f := newFixture(t)
	empty, old, oldFork := testkit.NewLog(1).Checkpoint(), f.Checkpoint(), fork(f).Checkpoint()
	f.honest()
	ahead := func(root byte) []byte { return f.Key.SignCheckpoint(entry.Head{Size: 1000, Root: entry.Hash{root}}) }
	for name, c := range map[string]struct {
		seen [][]byte
		want audit.Verdict
	}{
		"earlier states":          {[][]byte{empty, old, f.Checkpoint(), old}, audit.Complete},
		"a fork of the same size": {[][]byte{fork(f).Checkpoint()}, audit.Violated},
		"an earlier fork":         {[][]byte{old, oldFork}, audit.Violated},
		"without cosignatures":    {[][]byte{f.Key.SignCheckpoint(fork(f).Head())}, audit.Violated},
		"a later state":           {[][]byte{ahead(1), ahead(1)}, audit.Incomplete},
		"two later states":        {[][]byte{ahead(1), ahead(2)}, audit.Violated},
	} {
		t.Run(name, func(t *testing.T) {
			r := f.audit(c.seen...)
			same(t, "verdict", r.Verdict, c.want)
			if c.want == audit.Violated {
				same(t, "findings", len(r.Findings), 1)
				same(t, "code", r.Findings[0].Code, audit.SplitView)
			}
		})
	}
	same(t, "their order", f.audit(oldFork, ahead(1), old), f.audit(old, ahead(1), oldFork))
}

func TestInvalidEntryBlamesTheLogAndChangesNoInstance(t *testing.T) {
	for name, leaf := range map[string]func(*fixture, *testkit.Instance) []byte{
		"rubbish": func(*fixture, *testkit.Instance) []byte { return []byte("\xff\xfehello") },
		"empty":   func(*fixture, *testkit.Instance) []byte { return nil },
		"a forged batch": func(f *fixture, inst *testkit.Instance) []byte {
			leaf := testkit.Sign(inst.Batch(f.Log, 9, 0), inst.Key).Leaf
			leaf[len(leaf)-40]++
			return leaf
		},
		"a stranger's bad signature": func(f *fixture, _ *testkit.Instance) []byte {
			return testkit.Must(entry.Sign("another.example/log", f.Nonce(), testkit.NewKey("stranger").Private)).Leaf
		},
		"trailing bytes": func(f *fixture, _ *testkit.Instance) []byte { return append(bytes.Clone(f.Leaves[2]), 0) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			inst := f.honest()
			before := f.audit().Services[0].Instances
			f.Append(leaf(f, inst))
			r := f.expect(audit.Violated, 0, audit.InvalidEntry)
			same(t, "blames", r.Findings[0].Log+r.Findings[0].Service, testkit.Origin)
			same(t, "instances", r.Services[0].Instances, before)
		})
	}
}

func TestFindingsAgainstTheLogAreBounded(t *testing.T) {
	f := newFixture(t)
	for range 130 {
		f.Append(nil)
	}
	r := f.audit()
	same(t, "listed and more", []uint64{uint64(len(r.Findings)), r.Findings[99].More, r.Entries.Invalid}, []uint64{100, 30, 130})
}

func TestUnknownItems(t *testing.T) {
	extended := func(f *fixture, id uint16, body entry.Body, key testkit.Key) {
		f.Append(testkit.Must(entry.SignExtended(testkit.Origin, body, []entry.Extension{{ID: id}}, key.Private)).Leaf)
	}
	stranger := testkit.NewProvider("stranger", "other.example")
	for name, c := range map[string]struct {
		add     func(*fixture, *testkit.Instance)
		want    audit.Verdict
		records uint64
	}{
		"a plain type":         {func(f *fixture, _ *testkit.Instance) { f.Add(&entry.Unknown{Code: 0x70}, stranger.Key) }, audit.Complete, 2},
		"a critical type":      {func(f *fixture, _ *testkit.Instance) { f.Add(&entry.Unknown{Code: 0xf0}, stranger.Key) }, audit.Incomplete, 2},
		"a later version":      {func(f *fixture, _ *testkit.Instance) { f.Append([]byte("RC\x02")) }, audit.Incomplete, 2},
		"a plain extension":    {func(f *fixture, i *testkit.Instance) { extended(f, 1, i.Batch(f.Log, 3, 2), i.Key) }, audit.Complete, 3},
		"a critical extension": {func(f *fixture, i *testkit.Instance) { extended(f, 0x8001, i.Batch(f.Log, 3, 2), i.Key) }, audit.Incomplete, 2},
		"a critical extension of a declaration": {func(f *fixture, _ *testkit.Instance) {
			extended(f, 0x8001, f.provider.Declaration(f.Log), f.provider.Key)
		}, audit.Incomplete, 2},
		"a stranger's critical extension": {func(f *fixture, _ *testkit.Instance) {
			extended(f, 0x8001, stranger.Declaration(f.Log), stranger.Key)
		}, audit.Complete, 2},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			c.add(f, f.honest())
			same(t, "records", f.expect(c.want, 0).Records, c.records)
		})
	}
}

func TestStandaloneEntriesAreCountedAndCoverNothing(t *testing.T) {
	f := newFixture(t)
	f.honest()
	f.Append(f.Add(&entry.Standalone{Service: "chat.example", System: "x", Platform: "y"}, f.provider.Key).Leaf)
	r := f.expect(audit.Complete, 0)
	same(t, "standalone and records", []uint64{r.Services[0].Standalone, r.Records}, []uint64{1, 2})
}

func TestUnreadEntriesLeaveTheAuditIncomplete(t *testing.T) {
	f := newFixture(t)
	f.honest()
	store := testkit.Store{}
	a := testkit.Must(audit.New(f.policy, store))
	if err := a.Append(t.Context(), f.Log, f.Leaves); err != nil {
		t.Fatal(err)
	}
	f.call()
	same(t, "verdict", testkit.Must(a.Report(t.Context(), f.view())).Verdict, audit.Incomplete)

	f.policy.Grace++
	if _, err := audit.New(f.policy, store); !errors.Is(err, audit.ErrOtherAudit) {
		t.Errorf("resuming under another policy: %v", err)
	}
}

func TestLeavesParsedForAnotherLogAccuseNobody(t *testing.T) {
	f := newFixture(t)
	f.honest()
	a := testkit.Must(audit.New(f.policy, testkit.Store{}))
	if err := a.AppendParsed(t.Context(), f.Log, audit.Parse("other.example/log", f.Leaves)); err == nil || a.Size() != 0 {
		t.Fatalf("%d were taken: %v", a.Size(), err)
	}
	if err := a.AppendParsed(t.Context(), f.Log, audit.Parse(f.policy.Origin, f.Leaves)); err != nil {
		t.Fatal(err)
	}
	same(t, "verdict", testkit.Must(a.Report(t.Context(), f.view())).Verdict, audit.Complete)
}
