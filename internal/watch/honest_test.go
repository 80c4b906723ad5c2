package watch

import (
	"bytes"
	"testing"
	"time"

	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/monitor"
	"github.com/rollcall-log/rollcall/monitor/audit"
	"github.com/rollcall-log/rollcall/policy"
)

// sameAsFresh holds the served report against a new audit that is shown these checkpoints.
func (w *world) sameAsFresh(want audit.Verdict, elsewhere ...[]byte) {
	w.Helper()
	var seen []*policy.Checkpoint
	for _, signed := range elsewhere {
		seen = append(seen, testkit.Must(w.policy().OpenSigned(signed)))
	}
	fresh := testkit.Must(monitor.Audit(w.Context(), w.policy(), w.watch.source.log, monitor.AuditOptions{Elsewhere: seen}))
	if _, served := w.get("/logs/log/report.json"); fresh.Verdict != want || !bytes.Equal(served, testkit.Must(encode(fresh))) {
		w.Errorf("a fresh audit is %s, want %s, and the monitor serves:\n%s", fresh.Verdict, want, served)
	}
}

func TestAnHonestDeploymentRaisesNothing(t *testing.T) {
	each(t, func(w *world) {
		old := w.log.Checkpoint()
		for name, event := range map[string]func(){
			"succession": func() {
				first := w.guards[len(w.guards)-1]
				w.boot()
				w.run(1)
				w.retire(first)
			},
			"late records": func() {
				g := w.guards[len(w.guards)-1]
				g.withhold(3)
				w.run(8)
				w.sameAsFresh(audit.Unaccounted)
				w.release(g)
			},
			"a short outage of the log": func() {
				w.site.setDown(true)
				w.run(5)
				w.site.setDown(false)
			},
			"a short outage of ingest": func() {
				w.ingest = unavailable
				w.run(5)
				w.ingest = w.include
			},
			"a cache that serves an old checkpoint": func() {
				w.frozen = true
				w.site.add(map[string][]byte{"checkpoint": old})
				w.run(3)
				w.frozen = false
			},
			"others ahead and behind": func() {
				w.answer()
				w.witness.vouch(w.log.Checkpoint())
				w.peer.vouch(old)
				w.poll()
				if s := w.snapshot(); s.Witnesses[0].Agreement != Undecided || s.Peers[0].Agreement != Agrees {
					w.Errorf("got %+v and %+v", s.Witnesses, s.Peers)
				}
			},
			"a peer that forges a checkpoint": func() {
				w.peer.vouch(bytes.Replace(w.log.Checkpoint(), []byte("log\n"), []byte("log\n1"), 1))
				if w.poll(); w.snapshot().Peers[0].Agreement != Silent {
					w.Errorf("got %+v", w.snapshot().Peers)
				}
			},
			"a week without the monitor": func() { w.pass(7 * 24 * time.Hour) },
		} {
			w.Log(name)
			// A guard cannot enrol under a declaration that has expired.
			w.declaration = w.log.Add(w.provider.Declaration(w.log), w.provider.Key)
			event()
			w.run(16)
			w.alerts()
			w.is(Following)
		}
		w.sameAsFresh(audit.Complete)
		if s := w.snapshot(); s.Witnesses[0].Agreement != Agrees || s.Witnesses[1].Agreement != Unasked || !s.Witnesses[1].Cosigning {
			w.Errorf("the witnesses are %+v", s.Witnesses)
		}
	})
}

func TestCatchingUpRaisesNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	// For a long while the log shows a lost guard and an unapproved one, and its end cures both.
	w.policy().Services[0].Measurements = nil
	w.guards[0].silent = true
	for range 800 {
		w.pass(tick)
		w.log.Add(w.log.Nonce(), testkit.Verifier)
	}
	w.guards[0].silent = false
	w.answer()
	w.approve()
	w.publish()
	w.restart()
	// Each bundle takes longer than a stint, and all of them longer than T may trail.
	w.atWork = func() { w.now = w.now.Add(stint + time.Second) }

	polls := 0
	for more := true; more; polls++ {
		if more = w.poll(); more {
			w.is(CatchingUp)
		}
	}
	w.atWork = func() {}
	if w.alerts(); polls != 4 {
		t.Errorf("four bundles took %d polls", polls)
	}
	w.sameAsFresh(audit.Complete)
}

func TestReportsAreMadeOnlyWhenNeededAndAffordable(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	before := w.snapshot().Report
	w.pass(tick)
	w.publish()
	if w.poll(); w.snapshot().Report != before {
		t.Error("a new report was made of the same entries")
	}
	w.atWork = func() { w.now = w.now.Add(time.Second) }
	w.run(1)
	w.atWork, before = func() {}, w.snapshot().Report
	w.answer()
	w.publish()
	if w.poll(); w.snapshot().Report != before || w.snapshot().Audited != w.log.Head().Size {
		t.Error("a slow report was made again at once, or the audit waited for it")
	}
	w.pass(hold / 2)
	w.poll()
	w.sameAsFresh(audit.Complete)
}

func TestJitter(t *testing.T) {
	least, most := time.Hour, time.Duration(0)
	for range 1000 {
		d := jittered(time.Minute)
		least, most = min(least, d), max(most, d)
	}
	if least < 30*time.Second || least > 35*time.Second || most < 85*time.Second || most > 90*time.Second {
		t.Errorf("a mean of a minute gave %v to %v", least, most)
	}
}
