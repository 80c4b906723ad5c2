package watch

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/alert"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

func TestAnchorLimits(t *testing.T) {
	eachAnchoring(t, func(a *anchoring) {
		for range maxWaitingAnchors + 1 {
			a.anchor(a.log.Checkpoint())
		}
		a.poll()
		a.stands(Agrees, 64, 0)
		a.poll()
		a.stands(Agrees, 65, 0)

		a.answer()
		for ahead := uint64(1); ahead <= maxWaitingAnchors+1; ahead++ {
			if a.anchor(a.log.Checkpoint()); ahead >= maxWaitingAnchors-1 {
				a.poll()
				a.stands(Undecided, 65+min(ahead, 64), 0)
			}
		}
		a.run(2)
		a.stands(Agrees, 130, 0)
	})
}

// A lost guard's incident stays open for ever, so a provider can make any number of them.
func TestAFloodOfIncidentsHidesNoOtherKind(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	serial := 0
	raise := func(n int, service, code string, cured bool) {
		check(t, w.watch.alerts.Update(func(c *alert.Change) {
			for range n {
				serial++
				if c.Raise(fmt.Sprint(serial), alert.Incident{Service: service, Code: code}); cured {
					c.Resolve(fmt.Sprint(serial), "Cured.")
				}
			}
		}))
	}
	raise(1, "a", "bypass", false)
	raise(1, "b", "lost", false)
	for _, more := range []int{listedIncidents, 1} {
		raise(more, "a", "lost", false)
		raise(more, "a", "gap", true)
		got := map[string]int{}
		for _, i := range w.snapshot().Incidents {
			got[i.Service+" "+i.Code]++
		}
		if !maps.Equal(got, map[string]int{"a bypass": 1, "b lost": 1, "a lost": 200, "a gap": 200}) {
			t.Errorf("the status lists %v", got)
		}
	}
}

func TestListedInstancesLimit(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	var total uint64
	for _, n := range []uint64{listedInstances, listedInstances + 1} {
		var lost []*guard
		for range n {
			g := w.boot()
			g.silent, lost = true, append(lost, g)
		}
		total += 8 * n
		w.loses("lost", 8*n, total, lost[:20]...)
	}
}

func TestKeptForksLimit(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	ours := w.snapshot().Checkpoint
	for from, most := range map[string]int{"a peer": 1, fromLog: 16} {
		before := len(w.watch.views.Forks)
		for n := 1; n <= most+1; n++ {
			seen := testkit.Must(w.policy().OpenSigned(w.log.Key.SignCheckpoint(entry.Head{Size: ours.Size, Root: entry.Hash{byte(n), byte(most)}})))
			check(t, w.watch.keepFork(t.Context(), from, seen, ours))
			if kept := len(w.watch.views.Forks) - before; kept != min(n, most) {
				t.Errorf("%d of %d conflicts from %s are kept", kept, n, from)
			}
		}
	}
}

func TestSettingLimits(t *testing.T) {
	write := desk(t)
	write("prompts.txt", "Hello\n")
	const probes = "probes: {url: 'https://api.example', prompts: prompts.txt, max_tokens: "
	for setting, ok := range map[string]bool{
		"name: " + strings.Repeat("a", 100): true, "name: " + strings.Repeat("a", 101): false, probes + "32768}": true, probes + "32769}": false,
	} {
		if _, err := LoadConfig(write("monitor.yaml", "version: 1\ndir: state\nlogs: [{policy: a.yaml, "+setting+"}]")); (err == nil) != ok {
			t.Errorf("%s gave %v", setting, err)
		}
	}
}
