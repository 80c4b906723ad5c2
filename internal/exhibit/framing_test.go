package exhibit_test

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/exhibit"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/monitor/audit"
	"github.com/rollcall-log/rollcall/policy"
)

var codes = []audit.Code{audit.Equivocation, audit.SplitView, audit.InvalidEntry, audit.Unapproved, audit.FalseTally}

// innocents are logs with no proof finding, in which some entries look guilty without the others.
var innocents = map[string]func(*world){
	"approved by a later ruling": func(w *world) {
		w.trustRuler()
		w.service().AnyDeclaration = false
		w.send(w.enrol(), []uint64{0})
		w.approve(ruler)
	},
	"evidence in a blob that is logged again": func(w *world) {
		w.enrolWithBlob(true)
		w.Append(w.Leaves[1])
	},
	"an enrolment logged again when it is stale": func(w *world) {
		inst := w.enrol()
		w.call(2 * time.Hour)
		w.Append(inst.Enrolment.Leaf)
	},
	"an enrolment logged again after its release is retired": func(w *world) {
		inst := w.enrol()
		w.service().Measurements[0].Until = w.next() + 1
		w.calls(2)
		w.Append(inst.Enrolment.Leaf)
	},
	"a declaration logged again before the enrolment": func(w *world) {
		key, body := w.provider.Enrolment(w.Log, w.declaration)
		w.Append(w.declaration.Leaf)
		w.Add(body, key, w.provider.EnrolmentKey)
	},
	"a declaration logged again after its plan's verifier is retired": func(w *world) {
		w.service().Requirements = []policy.Ranged[policy.Requirement]{{Value: policy.Requirement{Monitoring: policy.MonitoringRequired}}}
		w.policy.PlanVerifiers = []policy.Ranged[entry.PublicKey]{{Value: testkit.Verifier.Public, Until: 2}}
		w.declare(func(d *entry.Declaration) { d.Plan = w.provider.Plan() })
		w.Append(w.declaration.Leaf)
		w.enrol()
	},
	"all logged again after a revocation": func(w *world) {
		w.trustRuler()
		inst := w.enrol()
		batch := w.send(inst, []uint64{0})
		w.revoke(inst, w.next())
		w.Append(inst.Enrolment.Leaf)
		w.Append(batch.Leaf)
		w.send(inst, nil)
	},
	"a stranger's revocation and nonce": func(w *world) {
		key, body := w.provider.Enrolment(w.Log, w.declaration)
		w.Now = w.Now.Add(2 * time.Hour)
		w.Add(w.Nonce(), ruler)
		w.revoke(&testkit.Instance{Enrolment: w.Add(body, key, w.provider.EnrolmentKey)}, 0)
	},
	"a stranger's batches in the instance's name": func(w *world) {
		inst := w.enrol()
		w.send(inst, []uint64{0})
		stranger := &testkit.Instance{Key: testkit.NewKey("stranger"), Enrolment: inst.Enrolment}
		w.send(stranger, []uint64{0}, tally(2, 2, 0, 0), func(b *entry.Batch) { b.Head = otherLog(30).Head() })
	},
	"a stranger's guard under the provider's declaration, and under its own": func(w *world) {
		stranger := testkit.NewProvider("stranger", w.provider.Service)
		for _, d := range []*entry.Entry{w.declaration, w.Add(stranger.Declaration(w.Log), stranger.Key)} {
			inst := stranger.Enrol(w.Log, d)
			w.send(inst, []uint64{0})
			w.send(inst, []uint64{0}, func(b *entry.Batch) { b.Head = otherLog(30).Head() })
		}
	},
	"two instances, and a batch resent": func(w *world) {
		one, other := w.enrol(), w.enrol()
		w.Append(w.send(one, []uint64{0}, func(b *entry.Batch) { b.Final = true }).Leaf)
		w.send(other, []uint64{0})
		w.send(other, []uint64{1})
	},
	"true tallies": func(w *world) {
		inst := w.planned()
		w.send(inst, []uint64{0})
		w.send(inst, []uint64{1, 2}, tally(2, 2, 1, 0))
		w.send(inst, nil, tally(2, 2, 1, 0))
		w.send(inst, []uint64{3}, tally(4, 4, 1, 2))
		w.send(inst, []uint64{4, 5}, tally(6, 6, 3, 2))
	},
	"a checkpoint that the log never signed": func(w *world) {
		forger := testkit.NewKey("forger")
		forger.Name = testkit.Origin
		w.Add(&entry.Nonce{Checkpoint: forger.SignCheckpoint(otherLog(30).Head())}, testkit.Verifier)
	},
	"an entry of a later version": func(w *world) { w.Append([]byte("RC\x02 whatever")) },
}

// TestNoChoiceOfEntriesConvicts tries every subset of each log, with every question that can be asked of it.
func TestNoChoiceOfEntriesConvicts(t *testing.T) {
	for name, play := range innocents {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			play(w)
			if findings := w.proofFindings(); len(findings) > 0 {
				t.Fatalf("the log is not innocent: %+v", findings)
			}
			instances := map[entry.Hash]bool{{}: true}
			for _, leaf := range w.Leaves {
				if e, err := entry.Parse(testkit.Origin, leaf); err == nil && e.Body.Type() == entry.TypeEnrolment {
					instances[e.ID] = true
				}
			}
			all, report := w.everything(), w.audit()
			for subset := range 1 << len(all.Entries) {
				x := *all
				x.Entries = slices.DeleteFunc(slices.Clone(all.Entries), func(l exhibit.Leaf) bool { return subset>>l.Index&1 == 0 })
				for x.Instance = range instances {
					for _, x.Code = range codes {
						r := exhibit.Check(w.policy, &x)
						if r.Verdict == exhibit.Proved {
							t.Fatalf("entries %b prove: %s", subset, r.Statement)
						}
						if r.Settle(report); r.Verdict != exhibit.NotProved && report.Entries.Unknown == 0 {
							t.Fatalf("with the log at hand, entries %b are %s: %s", subset, r.Verdict, r.Statement)
						}
					}
				}
			}
		})
	}
}

func TestForgedFiles(t *testing.T) {
	w := newWorld(t)
	inst := w.enrol()
	receipt := receiptOf(inst, 0, w.Head())
	earlier := w.Checkpoint()
	w.send(inst, nil, func(b *entry.Batch) { b.Records = []entry.Record{receipt.Record} })
	w.calls(2)
	fork := otherLog(3)
	forger := testkit.NewKey("forger")
	forger.Name = testkit.Origin
	rootless := func(size uint64) func(*exhibit.Exhibit) {
		return func(x *exhibit.Exhibit) {
			x.Instance, x.Other = entry.Hash{}, string(w.Key.SignCheckpoint(entry.Head{Size: size, Root: testkit.Must(w.RootAt(t.Context(), size))}))
			x.Prefixes = []exhibit.Prefix{{Head: entry.Head{Size: size, Root: entry.Hash{1}}}}
		}
	}
	for name, c := range map[string]struct {
		code audit.Code
		edit func(*exhibit.Exhibit)
		says string
	}{
		"a damaged leaf": {audit.InvalidEntry, func(x *exhibit.Exhibit) { x.Entries[2].Data = []byte("rubbish") }, "entry 2 is not in the log"},
		"a leaf of another log": {audit.InvalidEntry, func(x *exhibit.Exhibit) {
			x.Entries, x.Prefixes = []exhibit.Leaf{{Index: 1, Data: fork.Leaves[1], Path: fork.Inclusion(1, 3, nil).Path}}, nil
		}, "entry 1 is not in the log"},
		"a forger's log":   {audit.InvalidEntry, func(x *exhibit.Exhibit) { x.Checkpoint = string(forger.SignCheckpoint(w.Head())) }, "valid signature"},
		"a moved entry":    {audit.Unapproved, func(x *exhibit.Exhibit) { x.Entries = x.Entries[:2]; x.Entries[1].Index = 3 }, "entry 3 is not in the log"},
		"an entry twice":   {audit.Equivocation, func(x *exhibit.Exhibit) { x.Entries[3] = x.Entries[2] }, "ascending"},
		"an earlier state": {audit.SplitView, func(x *exhibit.Exhibit) { x.Instance, x.Other = entry.Hash{}, string(earlier) }, "one history"},
		"a later state": {audit.SplitView, func(x *exhibit.Exhibit) {
			*x = exhibit.Exhibit{Code: x.Code, Checkpoint: string(earlier), Other: x.Checkpoint}
		}, "one history"},
		"other cosignatures": {audit.SplitView, func(x *exhibit.Exhibit) { x.Instance, x.Other = entry.Hash{}, string(w.Key.SignCheckpoint(w.Head())) }, "one history"},
		"a forger's fork": {audit.SplitView, func(x *exhibit.Exhibit) {
			x.Instance, x.Other = entry.Hash{}, string(forger.SignCheckpoint(fork.Head()))
		}, "second checkpoint"},
		"a false root":       {audit.SplitView, func(x *exhibit.Exhibit) { x.Prefixes[1].Root[0] ^= 1 }, "does not lead"},
		"a false empty root": {audit.SplitView, rootless(0), "does not lead"},
		"a false whole root": {audit.SplitView, rootless(w.next()), "does not lead"},
		"a changed receipt": {audit.Equivocation, func(x *exhibit.Exhibit) {
			changed := *receipt
			changed.Record.Outcome = entry.Blocked
			x.Receipt = changed.Marshal()
		}, "receipt was changed"},
		"a stranger's receipt": {audit.Equivocation, func(x *exhibit.Exhibit) {
			x.Receipt = receiptOf(&testkit.Instance{Key: forger, Enrolment: inst.Enrolment}, 0, w.Head()).Marshal()
		}, "did not sign it"},
		"another instance's receipt": {audit.Equivocation, func(x *exhibit.Exhibit) {
			x.Receipt = receiptOf(&testkit.Instance{Key: inst.Key, Enrolment: w.declaration}, 0, w.Head()).Marshal()
		}, "another instance"},
		"a true receipt":      {audit.Equivocation, func(x *exhibit.Exhibit) { x.Receipt = receipt.Marshal() }, "does not contradict"},
		"a true receipt head": {audit.SplitView, func(x *exhibit.Exhibit) { x.Receipt = receipt.Marshal() }, "nothing in it shows"},
		"a later receipt":     {audit.SplitView, func(x *exhibit.Exhibit) { x.Receipt = receiptOf(inst, 1, w.Head()).Marshal() }, "nothing in it shows"},
	} {
		t.Run(name, func(t *testing.T) {
			x := w.everything()
			x.Code, x.Instance = c.code, inst.Enrolment.ID
			c.edit(x)
			expect(t, exhibit.Check(w.policy, x), exhibit.NotProved, c.says)
		})
	}
}

func TestGuiltDoesNotSpread(t *testing.T) {
	for name := range cheats {
		w := newWorld(t)
		bystander := w.enrol()
		w.send(bystander, []uint64{0})
		if cheats[name].play(w); w.next() > 100 {
			continue
		}
		x := w.everything()
		x.Instance = bystander.Enrolment.ID
		for _, x.Code = range codes {
			r := exhibit.Check(w.policy, x)
			if r.Verdict == exhibit.Proved && !slices.ContainsFunc(w.proofFindings(), func(f audit.Finding) bool { return f.Code == r.Code && f.Instance == r.Instance }) {
				t.Errorf("%s: the audit does not find that: %s", name, r.Statement)
			}
		}
	}
}

func TestRevokedGuardCannotAccuseTheLog(t *testing.T) {
	w := newWorld(t)
	w.trustRuler()
	inst := w.enrol()
	w.send(inst, nil, func(b *entry.Batch) { b.Head = otherLog(30).Head() })
	w.revoke(inst, 2)
	x := w.everything()
	x.Code, x.Instance = audit.SplitView, inst.Enrolment.ID
	expect(t, exhibit.Check(w.policy, x), exhibit.NotProved, "revoked the instance")
	x.Entries = x.Entries[:3]
	if limits := strings.Join(exhibit.Check(w.policy, x).Limits, " "); !strings.Contains(limits, "convicts neither") || !strings.Contains(limits, "revoked") {
		t.Errorf("without the revocation, its limits are %q", limits)
	}
}

func TestParse(t *testing.T) {
	w, x := play(t, "two batches of one number")
	file := string(testkit.Must(x.Marshal()))
	resaved := testkit.Must(exhibit.Parse([]byte("\xef\xbb\xbf" + strings.ReplaceAll(file, "\n", "\r\n"))))
	expect(t, exhibit.Check(w.policy, resaved), exhibit.Proved, "")
	for says, text := range map[string]string{
		"does not start":        "Dear Sir,\n" + file,
		"cut short":             file[:len(file)/2],
		"duplicate":             strings.Replace(file, "{", `{"finding": "unapproved",`, 1),
		"unknown object member": strings.Replace(file, "{", `{"message": "guilty",`, 1),
		"must be one of":        strings.Replace(file, `"equivocation"`, `"gap"`, 1),
		"/entries/0/leaf":       strings.Replace(file, `"leaf": "`, `"leaf": "!`, 1),
		"rollcall verify":       `{"format": "rollcall-proof/1"}`,
		"not an exhibit":        `{}`,
		"no checkpoint":         `{"format": "rollcall-exhibit/1", "finding": "split-view"}`,
		"newer release":         `{"format": "rollcall-exhibit/2", "news": 1}`,
		"at most":               `{"format": "rollcall-exhibit/1", "entries": [` + strings.Repeat("null,", 3<<20) + `null]}`,
	} {
		_, err := exhibit.Parse([]byte(text))
		if err == nil || !strings.Contains(err.Error(), says) || errors.Is(err, entry.ErrUnsupported) != (says == "newer release") {
			t.Errorf("got %v, want %q", err, says)
		}
	}
}

func TestAFileOfNamesTakesLittleMemory(t *testing.T) {
	var names strings.Builder
	for i := range 200_000 {
		fmt.Fprintf(&names, `"%x":0,`, i)
	}
	data := []byte("{" + names.String() + `"format":"rollcall-exhibit/1"}`)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := exhibit.Parse(data)
	runtime.ReadMemStats(&after)
	// Reading it as text makes two copies.
	if took := after.TotalAlloc - before.TotalAlloc; err == nil || took > 3*uint64(len(data)) {
		t.Errorf("%d bytes took %d, and gave %v", len(data), took, err)
	}
}

// FuzzCheck holds that no change to a file makes it prove what the audit of its log does not find.
func FuzzCheck(f *testing.F) {
	w := newWorld(f)
	w.trustRuler()
	innocents["true tallies"](w)
	for _, name := range slices.Sorted(maps.Keys(cheats)) {
		if strings.Contains(name, "batches of") || strings.Contains(name, "rubbish") || strings.Contains(name, "history") || name == "stale" {
			cheats[name].play(w)
		}
	}
	w.service().AnyDeclaration = true
	report, findings := w.audit(), w.proofFindings()
	exporter := exhibit.NewExporter(w.policy, w.Files(), nil, report)
	for _, finding := range findings {
		f.Add(testkit.Must(testkit.Must(exporter.Export(f.Context(), finding)).Marshal()))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		x, err := exhibit.Parse(data)
		if err != nil {
			return
		}
		file := testkit.Must(x.Marshal())
		if again := testkit.Must(testkit.Must(exhibit.Parse(file)).Marshal()); !bytes.Equal(again, file) {
			t.Fatal("the file changes when it is written again")
		}
		r := exhibit.Check(w.policy, x)
		if r.Verdict == exhibit.Proved && !slices.ContainsFunc(findings, func(f audit.Finding) bool { return f.Code == r.Code && f.Instance == r.Instance }) {
			t.Fatalf("the audit does not find that: %s", r.Statement)
		}
	})
}
