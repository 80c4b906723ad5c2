package exhibit_test

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/exhibit"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/internal/testkit/tdxtest"
	"github.com/rollcall-log/rollcall/monitor/audit"
	"github.com/rollcall-log/rollcall/policy"
)

const (
	theLog      = "log"
	theInstance = "instance provider"
	both        = "instance provider log"
)

func tally(through, counted uint64, yes ...uint64) func(*entry.Batch) {
	return func(b *entry.Batch) { b.Tally = &entry.Tally{Through: through, Counted: counted, Yes: yes} }
}

func (w *world) planned(edits ...func(*entry.Plan)) *testkit.Instance {
	w.declare(func(d *entry.Declaration) { d.Plan = w.provider.Plan(edits...) })
	return w.enrol()
}

func (w *world) enrolLate(nonces int) {
	key, body := w.provider.Enrolment(w.Log, w.declaration)
	w.calls(nonces)
	w.call(2 * time.Hour)
	w.Add(body, key, w.provider.EnrolmentKey)
}

// cheats has every form of proof finding that an audit raises.
var cheats = map[string]struct {
	play          func(*world)
	verdict       exhibit.Verdict
	says, against string
}{
	"two batches of one number": {func(w *world) {
		inst := w.enrol()
		w.send(inst, []uint64{0})
		w.send(inst, []uint64{1}, func(b *entry.Batch) { b.Number = 0 })
	}, exhibit.Proved, "two different batches with the number 0 (entries 2 and 3)", theInstance},
	"two records of one ticket": {func(w *world) {
		inst := w.enrolWithBlob(true)
		w.send(inst, []uint64{0, 1})
		w.send(inst, []uint64{1, 2})
	}, exhibit.Proved, "both record ticket 1", theInstance},
	"a batch after the last": {func(w *world) {
		inst := w.enrol()
		w.send(inst, nil, func(b *entry.Batch) { b.Final = true })
		w.send(inst, nil)
	}, exhibit.Proved, "batch 0 as its last, and also batch 1", theInstance},

	"rubbish":       {func(w *world) { w.Append([]byte("rubbish")) }, exhibit.Proved, "entry 1 has a bad encoding", theLog},
	"an empty leaf": {func(w *world) { w.Append([]byte{}) }, exhibit.Proved, "entry 1 has a bad encoding", theLog},
	"a bad signature": {func(w *world) {
		leaf := bytes.Clone(w.declaration.Leaf)
		leaf[len(leaf)-9] ^= 1
		w.Append(leaf)
	}, exhibit.Proved, "signature", theLog},

	"a checkpoint of the same size": {func(w *world) {
		w.calls(4)
		w.elsewhere = [][]byte{w.Key.SignCheckpoint(otherLog(5).Head())}
	}, exhibit.Proved, "two histories", theLog},
	"a smaller checkpoint": {func(w *world) {
		w.calls(300)
		w.elsewhere = [][]byte{otherLog(3).Checkpoint()}
	}, exhibit.Proved, "one of 3 entries", theLog},
	"two larger checkpoints": {func(w *world) {
		w.elsewhere = [][]byte{otherLog(9).Checkpoint(), w.Key.SignCheckpoint(entry.Head{Size: 9})}
	}, exhibit.Proved, "two histories", theLog},
	"a nonce from another history": {func(w *world) {
		w.calls(4)
		w.Add(otherLog(4).Nonce(), testkit.Verifier)
	}, exhibit.Proved, "one of 4 entries", theLog},
	"a nonce from a longer history": {func(w *world) { w.Add(otherLog(40).Nonce(), testkit.Verifier) }, exhibit.Proved, "one of 40 entries", theLog},
	"an enrolment from another history": {func(w *world) {
		w.calls(4)
		key, body := w.provider.Enrolment(otherLog(3), w.declaration)
		w.Add(body, key, w.provider.EnrolmentKey)
	}, exhibit.Proved, "one of 3 entries", theLog},
	"a batch from another history": {func(w *world) {
		w.trustRuler()
		w.service().AnyDeclaration = false
		inst := w.enrolWithBlob(true)
		w.send(inst, nil, func(b *entry.Batch) { b.Head = otherLog(2).Head() })
		w.approve(ruler)
	}, exhibit.Proved, "Either the log and its witnesses", both},
	"a batch from a longer history": {func(w *world) {
		w.send(w.enrol(), nil, func(b *entry.Batch) { b.Head = otherLog(50).Head() })
	}, exhibit.Proved, "history of 50 entries", both},

	"simulated evidence": {func(w *world) { w.policy.AllowSimulated = false; w.enrol() }, exhibit.Proved, "does not set allow_simulated", theInstance},
	"an unlisted declaration": {func(w *world) { w.service().AnyDeclaration = false; w.enrol() },
		exhibit.Proved, "does not approve declaration", theInstance},
	"an unlisted measurement in a blob": {func(w *world) { w.service().Measurements = nil; w.enrolWithBlob(true) },
		exhibit.Proved, "does not approve the", theInstance},
	"a measurement whose time is over": {func(w *world) {
		w.service().Measurements[0].Until = 3
		w.calls(300)
		w.enrol()
	}, exhibit.Proved, "does not approve the", theInstance},
	"an expired declaration": {func(w *world) { w.Now = w.Now.Add(48 * time.Hour); w.enrol() }, exhibit.Proved, "expired", theInstance},
	"hardware under no trusted root": {func(w *world) {
		key, body := w.provider.Enrolment(w.Log, w.declaration)
		machine := tdxtest.New(nil, w.Now)
		body.Platform, body.Evidence = machine.Platform(), testkit.Must(machine.Attest(entry.UserData(testkit.Origin, key.Public, w.declaration.ID, w.Head())))
		w.Add(body, key, w.provider.EnrolmentKey)
	}, exhibit.Proved, "not authentic", theInstance},
	"no ruling approves it": {func(w *world) {
		w.trustRuler()
		w.service().AnyDeclaration = false
		w.enrol()
		w.approve(w.provider.Key)
	}, exhibit.Unsettled, "Whether a ruling outside the file approves", theInstance},
	"a blob is missing":          {func(w *world) { w.enrolWithBlob(false) }, exhibit.Unsettled, "Whether the log has blob", theInstance},
	"stale":                      {func(w *world) { w.enrolLate(5) }, exhibit.Proved, "is stale", theInstance},
	"stale after a busy hour":    {func(w *world) { w.enrolLate(300) }, exhibit.Unsettled, "same enrolment earlier, among entries 1 to 301", theInstance},
	"revoked from the start":     {func(w *world) { w.trustRuler(); w.revoke(w.enrol(), 0) }, exhibit.Proved, "revoked the instance", theInstance},
	"revoked from its enrolment": {func(w *world) { w.trustRuler(); w.revoke(w.enrol(), 1) }, exhibit.Proved, "revoked the instance", theInstance},
	"revoked while it served": {func(w *world) {
		w.trustRuler()
		inst := w.enrol()
		early := w.send(inst, []uint64{0})
		w.send(inst, []uint64{1})
		w.Append(early.Leaf)
		w.revoke(inst, 3)
	}, exhibit.Proved, "records after that, as at entry 3", theInstance},
	"revoked with a batch on its way": {func(w *world) {
		w.trustRuler()
		inst := w.enrol()
		b := inst.Batch(w.Log, 1, 0)
		w.calls(3)
		w.Add(b, inst.Key)
		w.revoke(inst, 4)
	}, exhibit.Proved, "records after that, as at entry 5", theInstance},

	"a tally without a plan": {func(w *world) { w.send(w.enrol(), nil, tally(2, 2, 0, 0)) }, exhibit.Proved, "no monitoring plan", theInstance},
	"a tally that goes backwards": {func(w *world) {
		inst := w.planned()
		w.send(inst, []uint64{0, 1}, tally(2, 2, 1, 0))
		w.send(inst, []uint64{2, 3}, tally(4, 4, 0, 0))
	}, exhibit.Proved, "backwards", theInstance},
	"a tally that only its whole history shows to be false": {func(w *world) {
		inst := w.planned(func(p *entry.Plan) { p.Method = entry.MethodChat })
		for ticket := range uint64(20) {
			w.send(inst, []uint64{ticket})
			w.send(inst, nil)
		}
		w.send(inst, []uint64{20}, tally(21, 20, 0, 0))
		w.send(inst, []uint64{21}, tally(21, 20, 0, 0))
	}, exhibit.Proved, "show 21 in the plan's scope", theInstance},
}

func play(t testing.TB, name string) (*world, *exhibit.Exhibit) {
	w := newWorld(t)
	cheats[name].play(w)
	return w, w.export()
}

func TestEveryFindingExports(t *testing.T) {
	for name, c := range cheats {
		t.Run(name, func(t *testing.T) {
			w, x := play(t, name)
			r := exhibit.Check(w.policy, x)
			expect(t, r, c.verdict, c.says)
			var roles []string
			for _, key := range r.Keys {
				roles = append(roles, key.Role)
				if want := map[string]string{"log": w.Key.VerifierKey, "provider": w.provider.Key.Public.String(),
					"instance": w.proofFindings()[0].Key.String()}[key.Role]; key.Key != want {
					t.Errorf("it names the %s key %s, want %s", key.Role, key.Key, want)
				}
			}
			if got := strings.Join(roles, " "); got != c.against || len(r.Limits) == 0 {
				t.Errorf("it is against %q with the limits %q, want %q and some limits", got, r.Limits, c.against)
			}
			if want := c.against != theLog && !strings.HasPrefix(name, "hardware"); r.Simulated != want {
				t.Errorf("simulated is %t", r.Simulated)
			}
			if size := len(testkit.Must(x.Marshal())); size > 24<<10 {
				t.Errorf("the file has %d bytes", size)
			}
			if r.Settle(w.audit()); r.Verdict != exhibit.Proved {
				t.Errorf("with the log at hand it is %s: %s", r.Verdict, r.Statement)
			}
		})
	}
}

func TestAnotherPolicy(t *testing.T) {
	stranger := testkit.NewKey(testkit.Origin + "2")
	for _, c := range []struct {
		cheat   string
		edit    func(*world)
		verdict exhibit.Verdict
		says    string
	}{
		{"simulated evidence", func(w *world) { w.policy.AllowSimulated = true }, exhibit.NotProved, "is approved"},
		{"an unlisted declaration", func(w *world) { w.service().AnyDeclaration = true }, exhibit.NotProved, "is approved"},
		{"an unlisted declaration", (*world).trustRuler, exhibit.Unsettled, "Whether a ruling"},
		{"no ruling approves it", func(w *world) { w.policy.Rulers = nil }, exhibit.Proved, "does not approve declaration"},
		{"no ruling approves it", func(w *world) { w.policy.Rulers[0].Value = w.provider.Key.Public }, exhibit.NotProved, "is approved"},
		{"revoked from the start", func(w *world) { w.policy.Rulers = nil }, exhibit.NotProved, "is approved"},
		{"revoked while it served", func(w *world) { w.policy.Rulers[0].Until = 2 }, exhibit.NotProved, "is approved"},
		{"stale", func(w *world) { w.policy.Verifiers = nil }, exhibit.NotProved, "is approved"},
		{"a batch from a longer history", func(w *world) { w.policy.AllowSimulated = false }, exhibit.NotProved, "only an approved guard"},
		{"two batches of one number", func(w *world) { w.policy.AllowSimulated = false }, exhibit.Proved, "two different batches"},
		{"two batches of one number", func(w *world) { w.service().Name = "other.example" }, exhibit.NotProved, "does not name the service"},
		{"two batches of one number", func(w *world) { w.service().Providers[0].Value = stranger.Public }, exhibit.NotProved, "does not trust"},
		{"two batches of one number", func(w *world) { w.service().Providers[0].From = 1 }, exhibit.NotProved, "does not trust"},
		{"rubbish", func(w *world) {
			w.policy.Logs[0].Value = testkit.Must(policy.ParseLog([]byte("log " + stranger.VerifierKey + "\nquorum none")))
		}, exhibit.NotProved, "unknown log"},
	} {
		t.Run(c.cheat+", "+c.says, func(t *testing.T) {
			w, x := play(t, c.cheat)
			c.edit(w)
			expect(t, exhibit.Check(w.policy, x), c.verdict, c.says)
		})
	}
}

func TestWithoutWitnesses(t *testing.T) {
	for name, verdict := range map[string]exhibit.Verdict{
		"rubbish": exhibit.Proved, "a smaller checkpoint": exhibit.Proved, "two batches of one number": exhibit.Proved,
		"revoked while it served": exhibit.Unsettled, "stale": exhibit.Unsettled, "a batch from another history": exhibit.Unsettled,
	} {
		w, x := play(t, name)
		x.Checkpoint = string(w.Key.SignCheckpoint(w.Head()))
		expect(t, exhibit.Check(w.policy, x), verdict, "")
		// A thief of a retired provider key needs only the log's help to date a declaration back.
		if w.service().Providers[0].Until = 1; x.Instance != (entry.Hash{}) {
			expect(t, exhibit.Check(w.policy, x), exhibit.Unsettled, "have not cosigned")
		}
	}
}

func TestReceipts(t *testing.T) {
	for name, c := range map[string]struct {
		// head is the receipt's, and logged changes its record, or is nil to leave it out of the log.
		head      func(*world) entry.Head
		logged    func(*entry.Record)
		code      audit.Code
		says      string
		fromProof bool
	}{
		"honest":                 {(*world).Head, func(*entry.Record) {}, "", "", false},
		"not logged":             {(*world).Head, nil, "", "", false},
		"ahead of an older copy": {func(*world) entry.Head { return otherLog(30).Head() }, nil, "", "", false},
		"another outcome":        {(*world).Head, func(r *entry.Record) { r.Outcome = entry.Blocked }, audit.Equivocation, "(served), and a different record of that ticket (blocked)", true},
		"another commitment":     {(*world).Head, func(r *entry.Record) { r.Commitment[0] ^= 1 }, audit.Equivocation, "a user's receipt for ticket 7", true},
		"another root":           {func(*world) entry.Head { return otherLog(2).Head() }, func(*entry.Record) {}, audit.SplitView, "history of 2 entries", false},
		"another root, unlogged": {func(*world) entry.Head { return otherLog(2).Head() }, nil, audit.SplitView, "history of 2 entries", false},
		"a head past its record": {func(*world) entry.Head { return otherLog(30).Head() }, func(*entry.Record) {}, audit.SplitView, "history of 30 entries", true},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			inst := w.enrol()
			receipt := receiptOf(inst, 7, c.head(w))
			w.send(inst, []uint64{6, 8})
			if c.logged != nil {
				w.send(inst, nil, func(b *entry.Batch) { b.Records = []entry.Record{receipt.Record}; c.logged(&b.Records[0]) })
			}
			checkpoint := w.Checkpoint()
			at := func(index uint64) *entry.Inclusion { return w.Inclusion(index, w.next(), checkpoint) }
			offline, err := exhibit.FromProof(w.policy, &entry.Proof{Receipt: receipt, Declaration: at(0), Enrolment: at(1), Batch: at(w.next() - 1)})
			if c.fromProof {
				expect(t, exhibit.Check(w.policy, testkit.Must(offline, err)), exhibit.Proved, c.says)
			} else if !errors.Is(err, exhibit.ErrNoFinding) {
				t.Errorf("from the proof: got %v, want no finding", err)
			}

			x, err := exhibit.NewExporter(w.policy, w.Files(), nil, nil).ExportReceipt(t.Context(), receipt)
			if c.code == "" {
				if !errors.Is(err, exhibit.ErrNoFinding) {
					t.Fatalf("got %v, want no finding", err)
				}
				return
			} else if err != nil || x.Code != c.code {
				t.Fatalf("got %+v, %v", x, err)
			}
			expect(t, exhibit.Check(w.policy, x), exhibit.Proved, c.says)
			if salt := receipt.Parts[0].Opening.Salt; bytes.Contains(x.Receipt, salt[:]) {
				t.Error("the exhibit holds a salt")
			}
		})
	}
}

func TestOneExporterServesAReport(t *testing.T) {
	w := newWorld(t)
	w.trustRuler()
	for range 3 {
		inst := w.enrolWithBlob(true)
		w.send(inst, []uint64{0})
		w.send(inst, []uint64{0})
		w.revoke(inst, w.next()-1)
		w.revoke(inst, 0)
		w.Append([]byte("rubbish"))
		w.elsewhere = append(w.elsewhere, otherLog(w.next()).Checkpoint())
	}
	w.enrol()
	w.calls(20)
	report := w.audit()
	exporter := exhibit.NewExporter(w.policy, w.Files(), nil, report)
	var names []string
	for _, f := range report.Findings {
		x, err := exporter.Export(t.Context(), f)
		if f.Class == audit.Absence {
			if !errors.Is(err, exhibit.ErrNoFinding) {
				t.Errorf("an absence gave %v", err)
			}
			continue
		}
		expect(t, exhibit.Check(w.policy, testkit.Must(x, err)), exhibit.Proved, "")
		names = append(names, exhibit.FileName(f))
	}
	slices.Sort(names)
	if len(report.Findings) != 13 || len(slices.Compact(names)) != 12 {
		t.Errorf("%d findings have the names %q, want 12 proofs and an absence", len(report.Findings), names)
	}
}
