package watch

import (
	"testing"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/ingest/client"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/log"
	rollcallv1 "github.com/rollcall-log/rollcall/proto/rollcall/v1"
)

func TestEachWayOfFailingHasItsOwnAlert(t *testing.T) {
	t.Parallel()
	checkpoint := func(w *world, signed []byte) { w.site.add(map[string][]byte{"checkpoint": signed}) }
	for name, c := range map[string]struct {
		fail      func(w *world, old []byte)
		condition Condition
		says      string
	}{
		"down":       {func(w *world, _ []byte) { w.site.setDown(true) }, Unreachable, "says nothing of its content"},
		"gone":       {func(w *world, _ []byte) { w.site.edit(func() { clear(w.site.files) }) }, Unreachable, "there is no checkpoint"},
		"a web page": {func(w *world, _ []byte) { checkpoint(w, []byte("<html>")) }, Damaged, "proves nothing"},
		"missing tiles": {func(w *world, _ []byte) {
			w.answer()
			checkpoint(w, w.log.Checkpoint())
		}, Damaged, "is missing"},
		"no cosignatures": {func(w *world, _ []byte) { checkpoint(w, w.log.Key.SignCheckpoint(w.log.Head())) }, Unwitnessed, "too few"},
		"stopped":         {func(*world, []byte) {}, Stale, "have stopped"},
		"rolled back":     {checkpoint, Stale, "fewer than it did before"},
	} {
		t.Run(name, func(t *testing.T) {
			each(t, func(w *world) {
				old := w.log.Checkpoint()
				w.run(1)
				w.frozen, w.ingest = true, unavailable
				c.fail(w, old)
				w.run(6)
				w.alerts()
				w.run(20)
				w.is(c.condition, c.says)
				code := string(c.condition) + "-log"
				w.says(w.alerts(code)[0].Message, c.says)

				w.frozen, w.ingest = false, w.include
				w.site.setDown(false)
				w.run(20)
				w.alerts("-" + code)
				w.is(Following)
			})
		})
	}
}

func TestTakingTurnsAtFailingEscapesNoAlert(t *testing.T) {
	each(t, func(w *world) {
		w.frozen, w.ingest = true, unavailable
		for range 5 {
			w.site.setDown(true)
			w.run(5)
			w.site.setDown(false)
			w.run(1)
		}
		w.alerts("stale-log")
	})
}

func TestAMirrorKeepsTheAuditGoing(t *testing.T) {
	mirror := newSite(t)
	w := newWorld(t, func(c *LogConfig) { c.Policy.Mirror = mirror.url })
	w.site.setDown(true)
	w.equivocate()
	mirror.add(w.log.Files())
	w.run(7)
	w.alerts("equivocation", "unreachable-log")
}

func TestWithoutAKeyOrNoncesTheLogIsStale(t *testing.T) {
	each(t, func(w *world) {
		w.run(10)
		w.says(w.alerts("stale-log")[0].Message, "no roll call has fallen due", "Give this monitor a key")
	}, func(c *LogConfig) { c.Key = nil })
}

func TestCensoredNonces(t *testing.T) {
	t.Parallel()
	for says, failure := range map[string]error{
		"leaving them out":           log.ErrUnreachable,
		"admit this verifier's key":  &client.RefusedError{Reason: rollcallv1.RefusalReason_REFUSAL_REASON_UNAUTHORIZED},
		client.ErrFalseProof.Error(): nil,
	} {
		t.Run(says, func(t *testing.T) {
			each(t, func(w *world) {
				// Another verifier's nonces get in, so nothing else is wrong.
				w.ingest = func(leaf []byte) (*entry.Inclusion, error) {
					w.log.Add(w.log.Nonce(), testkit.Verifier)
					proof := w.log.Inclusion(0, w.log.Head().Size, w.log.Checkpoint())
					proof.Leaf = leaf
					return proof, failure
				}
				w.run(6)
				w.alerts()
				w.run(14)
				w.says(w.alerts("censored-nonce")[0].Message, says)
				w.ingest = w.include
				w.run(1)
				w.alerts("-censored-nonce")
			})
		})
	}
}

func TestAMonitorThatCannotKeepItsStateStops(t *testing.T) {
	w := newWorld(t, func(c *LogConfig) { c.Key = nil })
	check(t, w.watch.alerts.Close())
	if err := w.monitor.Run(t.Context()); err == nil {
		t.Error("it went on")
	}
}

func TestNoncesThatFailWhileTheLogStandsStillAreNotCensored(t *testing.T) {
	each(t, func(w *world) {
		w.frozen, w.ingest = true, unavailable
		w.run(7)
		// Its checkpoints come back a moment before its ingest service does.
		w.frozen = false
		w.run(1)
		w.alerts()
	})
}
