package watch

import (
	"testing"

	"github.com/rollcall-log/rollcall/internal/testkit"
)

func TestAMonitorFollowsFromSizeZeroOverATilesEdge(t *testing.T) {
	each(t, func(w *world) {
		w.log, w.config.Dir = testkit.NewLog(3), w.TempDir()
		w.now = w.log.Now
		w.restart()
		for _, size := range []uint64{0, 0, 1, 256, 257} {
			// The witness is one step behind.
			w.witness.vouch(w.log.Checkpoint())
			for w.log.Head().Size < size {
				w.log.Add(w.log.Nonce(), testkit.Verifier)
			}
			w.publish()
			w.poll()
			w.alerts()
			w.is(CatchingUp, "has read the log")
			if got := w.snapshot(); got.Audited != size || got.Witnesses[0].Agreement != Agrees {
				w.Errorf("at size %d it has audited %d entries, and its witness is %+v", size, got.Audited, got.Witnesses[0])
			}
		}
	})
}
