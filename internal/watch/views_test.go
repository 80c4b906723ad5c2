package watch

import (
	"io/fs"
	"os"
	"testing"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/monitor/audit"
)

// caught wants one alert of a fork, with evidence that holds.
func (w *world) caught(by string) {
	w.Helper()
	incident := w.alerts("split-view")[0]
	w.says(incident.Message, "lying", by)
	w.proves(incident)
	for _, name := range incident.Evidence {
		_, served := w.get("/logs/log/evidence/" + name)
		if _, err := w.policy().OpenSigned(served); err != nil {
			w.Errorf("%s: %v", name, err)
		}
	}
	if w.is(Lying); len(incident.Evidence) != 2 {
		w.Errorf("the evidence is %q", incident.Evidence)
	}
}

func TestAnothersViewShowsAFork(t *testing.T) {
	each(t, func(w *world) {
		first := w.fork(4, 6).Checkpoint()
		w.witness.vouch(first)
		w.poll()
		w.caught("the witness witness-1.example")
		if got := w.snapshot().Witnesses[0]; got.Agreement != Conflicts {
			w.Errorf("got %+v", got)
		}
		// More of the same fork is the same incident, and does not fill the disk.
		files := len(testkit.Must(fs.ReadDir(w.watch.Evidence(), ".")))
		for size := range 5 {
			w.witness.vouch(w.fork(4, 7+size).Checkpoint())
			w.run(1)
		}
		w.witness.vouch(w.log.Checkpoint())
		w.run(2)
		if w.alerts(); len(testkit.Must(fs.ReadDir(w.watch.Evidence(), "."))) != files {
			w.Error("more evidence was kept")
		}
		w.is(Lying)
		w.sameAsFresh(audit.Violated, first)
	})
}

func TestAForkCannotHideByStayingAhead(t *testing.T) {
	each(t, func(w *world) {
		for i := range 4 {
			w.alerts()
			w.peer.vouch(w.fork(4, len(w.log.Leaves)+8+i).Checkpoint())
			w.run(1)
		}
		w.caught("the monitor 127.0.0.1")
	})
}

func TestAViewThatTheLogNeverReachesMakesItStale(t *testing.T) {
	each(t, func(w *world) {
		w.peer.vouch(w.log.Key.SignCheckpoint(entry.Head{Size: 1 << 40}))
		w.run(12)
		w.alerts()
		w.run(8)
		w.says(w.alerts("stale-log")[0].Message, "withholding", "1099511627776")

		w.witness.vouch(w.log.Key.SignCheckpoint(entry.Head{Size: 1 << 40, Root: entry.Hash{1}}))
		w.run(1)
		w.caught("the witness")
		if got := w.snapshot().Report.Verdict; got != audit.Violated {
			w.Errorf("the verdict is %s", got)
		}
	})
}

func TestANonceIncludedOnlyInAFork(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.ingest = func(leaf []byte) (*entry.Inclusion, error) {
		other := w.fork(len(w.log.Leaves), 0)
		index := other.Append(leaf)
		return other.Inclusion(index, index+1, other.Checkpoint()), nil
	}
	w.run(1)
	w.caught("ingest service")
}

func TestALogThatRewritesItsPast(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		growth int
		forget func(*world)
	}{
		"longer": {5, nil}, "same size": {0, nil}, "shorter": {-3, nil},
		"while the policy changes": {5, func(w *world) { w.policy().Grace++ }},
		"while the index is lost":  {5, func(w *world) { check(w.T, os.RemoveAll(w.watch.auditDir())) }},
	} {
		t.Run(name, func(t *testing.T) {
			each(t, func(w *world) {
				if c.forget != nil {
					check(w.T, w.monitor.Close())
					c.forget(w)
					w.monitor = nil
					w.restart()
				}
				w.log, w.guards = w.fork(2, len(w.log.Leaves)+c.growth), nil
				w.site.edit(func() { w.site.files["checkpoint"] = w.log.Checkpoint() })
				if c.growth != 0 {
					w.site.add(w.log.Files())
				}
				w.poll()
				w.caught("the log itself")

				w.site.add(w.log.Files())
				w.ingest, w.guards = w.include, nil
				w.run(6)
				w.alerts()
				var kept [][]byte
				for _, f := range w.watch.views.Forks {
					kept = append(kept, f.Note)
				}
				w.sameAsFresh(audit.Violated, kept...)
			})
		})
	}
}
