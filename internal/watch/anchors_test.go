package watch

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/anchor"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/internal/testkit/rekortest"
	"github.com/rollcall-log/rollcall/monitor/audit"
)

// An anchoring world also has a published folder of anchors, which the monitor reads.
type anchoring struct {
	*world
	folder *site
	rekor  *anchor.Rekor
	count  uint64
}

func eachAnchoring(t *testing.T, test func(*anchoring)) {
	each(t, func(w *world) { test(newAnchoring(w)) })
}

func newAnchoring(w *world) *anchoring {
	server := rekortest.Start(w.T)
	keys := testkit.Must(anchor.ParseKeys(server.PublicKey))
	a := &anchoring{world: w, folder: newSite(w.T), rekor: testkit.Must(anchor.NewRekor(server.URL, keys, testkit.NewKey("anchor.example").Private))}
	w.config.Logs[0].Anchors = AnchorConfig{[]string{a.folder.url}, keys}
	w.restart()
	return a
}

func (a *anchoring) anchor(checkpoint []byte, damage ...func(*anchor.Anchor)) {
	made := testkit.Must(a.rekor.Record(a.Context(), checkpoint))
	for _, change := range damage {
		change(made)
	}
	a.count++
	a.folder.add(map[string][]byte{anchor.FileName(a.count): testkit.Must(made.Marshal())})
}

func (a *anchoring) empty() {
	a.folder.edit(func() { clear(a.folder.files) })
	a.count = 0
}

func (a *anchoring) stands(want Agreement, read, unverified uint64) Anchors {
	a.Helper()
	got := a.snapshot().Anchors[0]
	if got.Agreement != want || got.Read != read || got.Unverified != unverified {
		a.Fatalf("got %+v, want %s with %d read and %d unverified", got, want, read, unverified)
	}
	return got
}

func backdate(a *anchor.Anchor) { a.Rekor.Time-- }

func TestAnchorsNeverAccuseAnHonestLog(t *testing.T) {
	eachAnchoring(t, func(a *anchoring) {
		a.run(1)
		a.says(a.stands(Silent, 0, 0).Problem, "no anchors")
		a.anchor(testkit.NewLog(3).Checkpoint())
		a.anchor(a.log.Checkpoint())
		a.run(1)
		if got := a.stands(Agrees, 2, 0); got.Anchored.Unix() != rekortest.Time {
			a.Errorf("got %+v", got)
		}

		a.answer()
		a.anchor(a.log.Checkpoint())
		a.poll()
		a.stands(Undecided, 3, 0)
		a.run(1)
		a.stands(Agrees, 3, 0)

		// Rekor records whatever anyone sends, and the folder's host can write anything.
		impostor := testkit.NewKey("impostor")
		impostor.Name, impostor.VerifierKey = a.log.Key.Name, a.log.Key.VerifierKey
		a.anchor(impostor.SignCheckpoint(entry.Head{Size: 2, Root: entry.Hash{1}}))
		a.anchor(testkit.NewKey("other.example/log").SignCheckpoint(entry.Head{Size: 1 << 40}))
		a.anchor(a.log.Checkpoint(), backdate)
		a.run(1)
		a.says(a.stands(Agrees, 6, 3).Flaw, anchor.FileName(6), "record from Rekor")
		_, metrics := a.get("/metrics")
		name := a.snapshot().Anchors[0].Name
		a.says(string(metrics), fmt.Sprintf(`unverified_anchors{log="log",name=%q} 3`, name),
			fmt.Sprintf(`view{agreement="agrees",log="log",name=%q,role="anchors"} 1`, name))

		a.folder.setDown(true)
		a.run(20)
		a.says(a.stands(Silent, 6, 3).Problem, "502")
		a.alerts()
		a.is(Following)
	})
}

func TestAnAnchoredForkIsASplitView(t *testing.T) {
	t.Parallel()
	for name, damage := range map[string][]func(*anchor.Anchor){"verified": nil, "with a false record": {backdate}} {
		t.Run(name, func(t *testing.T) {
			eachAnchoring(t, func(a *anchoring) {
				// It is neither the first nor the last of one reading, nor in the first reading.
				for range maxWaitingAnchors + 1 {
					a.anchor(a.log.Checkpoint())
				}
				fork := a.fork(4, 6).Checkpoint()
				a.anchor(fork, damage...)
				a.anchor(a.log.Checkpoint())
				a.run(2)
				a.caught("the anchors at 127.0.0.1")
				a.empty()
				a.run(1)
				a.stands(Conflicts, 0, 0)
				a.alerts()
				a.sameAsFresh(audit.Violated, fork)
			})
		})
	}
}

func TestAnAnchorAheadOfTheLogIsKept(t *testing.T) {
	eachAnchoring(t, func(a *anchoring) {
		a.answer()
		a.anchor(a.log.Checkpoint())
		a.anchor(a.fork(4, len(a.log.Leaves)+3).Checkpoint())
		a.poll()
		a.stands(Undecided, 2, 0)
		a.alerts()
		a.empty()
		a.run(2)
		a.caught("the anchors at")
	})
}

func TestAnAnchorThatTheLogNeverReaches(t *testing.T) {
	eachAnchoring(t, func(a *anchoring) {
		a.anchor(a.log.Key.SignCheckpoint(entry.Head{Size: 1 << 40}))
		a.run(20)
		a.says(a.alerts("stale-log")[0].Message, "withholding", "the anchors at")
		a.anchor(a.fork(4, 6).Checkpoint())
		a.run(1)
		a.caught("the anchors at")
	})
}

func TestADamagedAnchorIsReadAgain(t *testing.T) {
	eachAnchoring(t, func(a *anchoring) {
		a.folder.add(map[string][]byte{anchor.FileName(1): []byte("<html>")})
		a.run(1)
		a.says(a.stands(Silent, 0, 0).Problem, anchor.FileName(1))
		a.anchor(a.fork(4, 6).Checkpoint())
		a.run(1)
		a.caught("the anchors at")
	})
}

func TestAReplacedFolderIsReadFromTheStart(t *testing.T) {
	eachAnchoring(t, func(a *anchoring) {
		a.anchor(a.log.Checkpoint())
		a.anchor(a.log.Checkpoint())
		a.run(1)
		a.empty()
		a.anchor(a.fork(4, 6).Checkpoint())
		a.anchor(a.log.Checkpoint())
		a.run(1)
		a.caught("the anchors at")
	})
}

func TestAnchorsAreJudgedAgainUnderNewKeys(t *testing.T) {
	eachAnchoring(t, func(a *anchoring) {
		a.anchor(a.log.Checkpoint())
		a.run(1)
		a.stands(Agrees, 1, 0)
		a.config.Logs[0].Anchors.Keys = testkit.Must(anchor.ParseKeys(rekortest.Start(a.T).PublicKey))
		a.restart()
		a.run(1)
		a.stands(Agrees, 1, 1)
		a.alerts()
	})
}

func TestAnchorSettings(t *testing.T) {
	write := desk(t)
	dir := filepath.Dir(write("rekor.pem", string(rekortest.Start(t).PublicKey)))
	load := func(anchors string) (*Config, error) {
		return LoadConfig(write("monitor.yaml", "version: 1\ndir: state\nlogs: [{policy: a.yaml, anchors: {"+anchors+"}}]"))
	}
	got := testkit.Must(load(`folders: [anchors, "https://a.example/x"], rekor_key: rekor.pem`)).Logs[0].Anchors
	if len(got.Keys) != 1 || got.Folders[0] != filepath.Join(dir, "anchors") || got.Folders[1] != "https://a.example/x" {
		t.Errorf("got %+v", got)
	}
	for text, want := range map[string]string{
		`folders: "https://a.example,https://b.example", rekor_key: rekor.pem`: "on its own",
		"folders: a":                                       `"rekor_key" is missing`,
		"rekor_key: rekor.pem":                             `"folders" is missing`,
		"folders: a, rekor_key: a.yaml":                    "no Rekor key",
		"folders: [a, a/], rekor_key: rekor.pem":           "listed twice",
		`folders: "ftp://a.example", rekor_key: rekor.pem`: "https://",
	} {
		if _, err := load(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}
