package watch

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/alert"
	"github.com/rollcall-log/rollcall/internal/approval"
	"github.com/rollcall-log/rollcall/internal/exhibit"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/monitor/audit"
)

func (w *world) approve() {
	subject := approval.Measurement(testkit.TEE.Platform(), map[string][]byte{"digest": testkit.TEE.Measurement[:]})
	w.log.Add(&entry.Ruling{Service: w.provider.Service, Release: "ruled", Subject: subject}, testkit.Verifier)
}

// proves checks an incident's exhibit, from the monitor's folder alone.
func (w *world) proves(incident alert.Incident) {
	w.Helper()
	data, err := fs.ReadFile(w.watch.Evidence(), incident.Exhibit)
	check(w.T, err)
	if r := exhibit.Check(w.policy(), testkit.Must(exhibit.Parse(data))); r.Verdict == exhibit.NotProved || incident.Class != audit.Proof {
		w.Errorf("%+v has the exhibit %+v", incident, r)
	}
}

func (w *world) equivocate() {
	g := w.guards[0]
	w.log.Add(g.Batch(w.log, g.admitted, 0), g.Key)
}

func TestAProofRaisesOneAlertAtOnce(t *testing.T) {
	t.Parallel()
	for code, cheat := range map[string]func(*world){
		"equivocation":  (*world).equivocate,
		"invalid-entry": func(w *world) { w.log.Append([]byte{1}) },
		"false-tally": func(w *world) {
			g := w.guards[0]
			b := g.Batch(w.log, g.admitted)
			b.Tally = &entry.Tally{Through: 1, Counted: 1, Yes: []uint64{1}}
			w.log.Add(b, g.Key)
		},
		"split-view": func(w *world) { w.log.Add(w.fork(4, 6).Nonce(), testkit.Verifier) },
		"unapproved": func(w *world) {
			key, body := w.provider.Enrolment(w.log, w.declaration)
			other := testkit.TEE
			other.Measurement[0]++
			body.Evidence = testkit.Must(other.Attest(entry.UserData(testkit.Origin, key.Public, w.declaration.ID, w.log.Head())))
			w.log.Add(body, key, w.provider.EnrolmentKey)
		},
	} {
		t.Run(code, func(t *testing.T) {
			each(t, func(w *world) {
				cheat(w)
				w.publish()
				w.poll()
				w.proves(w.alerts(code)[0])
				w.run(10)
				w.alerts()
				w.sameAsFresh(audit.Violated)
			})
		})
	}
}

func TestANewPolicyAuditsAgainAndLosesNothing(t *testing.T) {
	each(t, func(w *world) {
		forked := w.fork(4, 6).Checkpoint()
		w.witness.vouch(forked)
		w.equivocate()
		w.boot().silent = true
		w.run(12)
		before := w.alerts("split-view", "equivocation", "lost")
		w.witness.setDown(true)

		w.policy().LoggingDelay++
		w.restart()
		w.run(12)
		w.alerts()
		w.sameAsFresh(audit.Violated, forked)
		for _, incident := range before {
			if incident.Class == audit.Proof {
				w.proves(incident)
			}
		}

		w.policy().Services[0].LossBudget = 8
		w.restart()
		w.run(1)
		w.says(w.alerts("-lost")[0].Resolution, "within its loss budget of 8")
	})
}

func TestARulingCuresAnUnapprovedInstance(t *testing.T) {
	each(t, func(w *world) {
		w.policy().Services[0].Measurements = nil
		w.restart()
		w.run(1)
		w.alerts("unapproved")
		w.approve()
		w.run(1)
		w.alerts("-unapproved")
	})
}

func TestAnUnapprovedInstanceEndsWithThePolicysInterestInIt(t *testing.T) {
	each(t, func(w *world) {
		w.policy().Services[0].Measurements = nil
		w.restart()
		w.run(1)
		w.alerts("unapproved")
		w.policy().Services[0].Name = "other.example"
		w.restart()
		w.run(1)
		w.says(w.alerts("-unapproved")[0].Resolution, "It was not approved")
	})
}

func TestAnEntryThatCannotBeJudgedIsAnIncident(t *testing.T) {
	each(t, func(w *world) {
		declare := func(p *testkit.Provider) {
			w.log.Append(testkit.Must(entry.SignExtended(testkit.Origin, p.Declaration(w.log), []entry.Extension{{ID: 0x8001}}, p.Key.Private)).Leaf)
		}
		declare(testkit.NewProvider("stranger.example", "chat.example"))
		w.run(2)
		w.alerts()

		declare(w.provider)
		w.run(1)
		w.says(w.alerts(incompleteAudit)[0].Message, "chat.example", "cannot be judged")
		w.run(8)
		w.alerts()
		w.sameAsFresh(audit.Incomplete)

		w.policy().Services[0].Providers[0].Until = 2
		w.restart()
		w.run(1)
		w.alerts("-" + incompleteAudit)
	})
}

func TestADamagedIndexIsRebuilt(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.equivocate()
	w.run(1)
	w.alerts("equivocation")
	check(t, w.monitor.Close())
	for _, file := range testkit.Must(filepath.Glob(filepath.Join(w.watch.auditDir(), "MANIFEST*"))) {
		check(t, os.WriteFile(file, []byte("damaged"), 0o600))
	}
	w.monitor = nil
	w.restart()
	w.run(1)
	w.alerts()
	w.sameAsFresh(audit.Violated)
}
