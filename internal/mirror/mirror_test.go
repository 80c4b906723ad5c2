package mirror

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/exhibit"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/log"
	"github.com/rollcall-log/rollcall/policy"
)

var errKilled = errors.New("killed")

// A memory is a destination that dies at a chosen change.
type memory struct {
	mu      sync.Mutex
	files   testkit.Files
	fenced  bool
	settled entry.Head
	// The change with the number dieAt fails, as do all after it. It lands first if lands is set.
	changes, dieAt int
	lands          bool
}

func newMemory() *memory { return &memory{files: testkit.Files{}} }

func (m *memory) clone() *memory {
	return &memory{files: maps.Clone(m.files), fenced: m.fenced, settled: m.settled}
}

func (m *memory) change(apply func()) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.changes++
	dead := m.dieAt > 0 && m.changes >= m.dieAt
	if !dead || (m.lands && m.changes == m.dieAt) {
		apply()
	}
	if dead {
		return errKilled
	}
	return nil
}

func (m *memory) ReadFile(ctx context.Context, path string, limit int) ([]byte, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.files.ReadFile(ctx, path, limit)
}

func (m *memory) Put(_ context.Context, path string, data []byte) error {
	return m.change(func() { m.files[path] = data })
}

func (m *memory) RemoveAll(_ context.Context, dir string) error {
	return m.change(func() {
		maps.DeleteFunc(m.files, func(path string, _ []byte) bool { return strings.HasPrefix(path, dir+"/") })
	})
}

func (m *memory) Fence(context.Context) error { return m.change(func() { m.fenced = true }) }
func (m *memory) Close() error                { return nil }

func (m *memory) Settle(_ context.Context, head entry.Head) error {
	return m.change(func() { m.fenced, m.settled = false, head })
}

// history returns a log whose leaves from forkAt on are those of no other.
func history(size, forkAt int) *testkit.Log {
	l := testkit.NewLog(3)
	for i := range size {
		if i < forkAt {
			l.Append(fmt.Append(nil, "leaf ", i))
		} else {
			l.Append(fmt.Append(nil, "forked ", i))
		}
	}
	return l
}

func honest(size int) testkit.Files { return history(size, size).Files() }

var trust = &policy.Policy{Origin: testkit.Origin, Logs: []policy.Ranged[*policy.Log]{{Value: testkit.NewLog(3).Policy}}}

func run(t *testing.T, from log.Source, to Destination) (*Result, error) {
	return Job{From: from, To: to, Trust: trust}.Run(t.Context())
}

func mustRun(t *testing.T, from log.Source, to Destination) *Result {
	t.Helper()
	result, err := run(t, from, to)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func wantError(t *testing.T, err error, phrase string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), phrase) {
		t.Fatalf("got %v, want an error with %q", err, phrase)
	}
}

// wantCopy compares with files that x/mod has laid out.
func wantCopy(t *testing.T, to log.Source, want testkit.Files) {
	t.Helper()
	for path, data := range want {
		if got, err := to.ReadFile(t.Context(), path, len(data)); err != nil || !bytes.Equal(got, data) {
			t.Fatalf("the copy's %s differs: %v", path, err)
		}
	}
}

// auditable reads every entry under the copy's checkpoint, and returns their number.
func auditable(t *testing.T, to log.Source) uint64 {
	t.Helper()
	signed, err := log.ReadCheckpoint(t.Context(), to)
	if errors.Is(err, fs.ErrNotExist) {
		return 0
	}
	head := testkit.Must(trust.Open(signed)).Head
	tree := log.NewTree(to, head)
	for n := uint64(0); n*256 < head.Size; n++ {
		if _, err := tree.Bundle(t.Context(), n); err != nil {
			t.Fatal(err)
		}
	}
	return head.Size
}

func TestCatchingUp(t *testing.T) {
	to, before := newMemory(), 0
	for _, size := range []int{0, 0, 1, 255, 256, 257, 257, 700, step, step + 1, 65535, 65536, 65537 + 256} {
		from := honest(size)
		result := mustRun(t, from, to)
		wantCopy(t, to, from)
		if result.Copied != uint64(size-before) || (result.Files == 0) != (size == before) || to.fenced || to.settled != result.Checkpoint.Head {
			t.Fatalf("from %d to %d: %+v; fenced: %v, settled at %v", before, size, result, to.fenced, to.settled)
		}
		for path := range to.files {
			if full, _, partial := strings.Cut(path, ".p/"); partial && to.files[full] != nil {
				t.Errorf("at %d, %s is left beside its full file", size, path)
			}
		}
		before = size
	}
}

func TestPartialFilesMayVanishFromTheSource(t *testing.T) {
	from, to := honest(600), newMemory()
	from["checkpoint"], from["tile/1/000.p/1"] = honest(300)["checkpoint"], honest(300)["tile/1/000.p/1"]
	mustRun(t, from, to)
	wantCopy(t, to, honest(300))
}

func TestCosignaturesOnlyGetNewer(t *testing.T) {
	l, to := history(3, 3), newMemory()
	old := l.Files()
	l.Now = l.Now.Add(time.Minute)
	for _, from := range []testkit.Files{old, l.Files(), old} {
		mustRun(t, from, to)
	}
	wantCopy(t, to, l.Files())
}

func TestKillAtEveryChange(t *testing.T) {
	target, later, forked := honest(600), honest(800), history(800, 590).Files()
	for _, held := range []int{-1, 300} {
		start := newMemory()
		if held >= 0 {
			mustRun(t, honest(held), start)
		}
		whole := start.clone()
		mustRun(t, target, whole)
		for i := range 2 * whole.changes {
			to := start.clone()
			to.dieAt, to.lands = i/2+1, i%2 == 0
			if _, err := run(t, target, to); !errors.Is(err, errKilled) {
				t.Fatalf("change %d: %v", to.dieAt, err)
			}
			size := auditable(t, to)
			began := slices.ContainsFunc(slices.Collect(maps.Keys(to.files)), func(path string) bool {
				return strings.HasPrefix(path, "tile/") && start.files[path] == nil
			})
			if (size != 600 && size != uint64(max(held, 0))) || (began && !to.fenced && to.settled.Size != 600) {
				t.Fatalf("change %d: the checkpoint has size %d; fenced: %v, settled at %v", to.dieAt, size, to.fenced, to.settled)
			}
			if began {
				_, err := run(t, forked, to.clone())
				wantError(t, err, "two histories")
			}
			for _, from := range []testkit.Files{target, later} {
				again := to.clone()
				if result := mustRun(t, from, again); again.fenced || again.settled != result.Checkpoint.Head {
					t.Fatalf("change %d: no log could go on from the resumed copy", to.dieAt)
				}
				wantCopy(t, again, from)
			}
		}
	}
}

func TestResumingRepeatsOneStepAtMost(t *testing.T) {
	const size = 2*step + 5
	from, to := honest(size), newMemory()
	broken := maps.Clone(from)
	delete(broken, "tile/entries/070")
	_, err := run(t, broken, to)
	wantError(t, err, "tile/entries/070 is missing")

	// What is done is not read again.
	rest := maps.Clone(from)
	delete(rest, "tile/entries/063")
	var seen []uint64
	result, err := Job{From: rest, To: to, Trust: trust, Progress: func(done, _ uint64) { seen = append(seen, done) }}.Run(t.Context())
	if err != nil || result.Copied != size-step || !slices.Equal(seen, []uint64{step, 2 * step, size}) {
		t.Fatalf("got %+v and %v, with progress %v", result, err, seen)
	}
	wantCopy(t, to, from)
}

func TestDamagedSource(t *testing.T) {
	damages := map[string]func([]byte) []byte{
		"flipped":   func(data []byte) []byte { data[len(data)-1] ^= 1; return data },
		"truncated": func(data []byte) []byte { return data[:len(data)-1] },
		"extended":  func(data []byte) []byte { return append(data, 0, 0) },
		"missing":   func([]byte) []byte { return nil },
	}
	for _, sizes := range [][2]int{{0, 1}, {0, 255}, {0, 256}, {1, 257}, {256, 512}, {300, 1000}, {65000, 65536 + 257}} {
		start, good := newMemory(), honest(sizes[1])
		mustRun(t, honest(sizes[0]), start)
		for path := range good {
			if start.files[path] != nil {
				continue
			}
			for name, damage := range damages {
				from, to := maps.Clone(good), start.clone()
				if from[path] = damage(bytes.Clone(good[path])); from[path] == nil {
					delete(from, path)
				}
				_, err := run(t, from, to)
				named, isTile := errors.AsType[*log.TileError](err)
				if _, blamed := errors.AsType[SourceError](err); !isTile || !blamed || named.Path != path {
					t.Fatalf("%v, %s %s: %v", sizes, path, name, err)
				}
				for stored, data := range to.files {
					if !strings.HasPrefix(stored, ".state/") && !bytes.Equal(data, start.files[stored]) && (stored == "checkpoint" || !bytes.Equal(data, good[stored])) {
						t.Fatalf("%v, %s %s: %s was stored", sizes, path, name, stored)
					}
				}
				mustRun(t, good, to)
				wantCopy(t, to, good)
			}
		}
	}
}

// wantConflict checks that the copy has gained the evidence, and nothing else.
func wantConflict(t *testing.T, from testkit.Files, to *memory, fork bool) {
	t.Helper()
	before := maps.Clone(to.files)
	_, err := run(t, from, to)
	c, ok := errors.AsType[*Conflict](err)
	if !ok || c.Fork != fork {
		t.Fatalf("got %v, want a conflict whose Fork is %v", err, fork)
	}
	before[c.Evidence+"/"+HeldFile], before[c.Evidence+"/"+OfferedFile] = before["checkpoint"], from["checkpoint"]
	if name := c.Evidence + "/" + ExhibitFile; fork {
		before[name] = to.files[name]
		if r := exhibit.Check(trust, testkit.Must(exhibit.Parse(to.files[name]))); r.Verdict != exhibit.Proved {
			t.Errorf("the exhibit is %s: %s", r.Verdict, r.Statement)
		}
	}
	if !maps.EqualFunc(before, to.files, bytes.Equal) || to.fenced {
		t.Errorf("the copy has changed, or lacks evidence: %v", slices.Sorted(maps.Keys(to.files)))
	}
}

func TestFork(t *testing.T) {
	for _, c := range []struct{ held, offered, forkAt int }{
		{1, 1, 0}, {1, 2, 0}, {256, 257, 255}, {257, 256, 255}, {300, 300, 299}, {300, 1000, 299}, {300, 1000, 0}, {1000, 300, 7},
	} {
		for _, witnessed := range []bool{true, false} {
			t.Run(fmt.Sprint(c, witnessed), func(t *testing.T) {
				to, other := newMemory(), history(c.offered, c.forkAt)
				mustRun(t, honest(c.held), to)
				from := other.Files()
				if !witnessed {
					from["checkpoint"] = other.Key.SignCheckpoint(other.Head())
				}
				wantConflict(t, from, to, true)
				mustRun(t, honest(1200), to)
			})
		}
	}
}

func TestEvidenceThatCannotBeStoredIsPrinted(t *testing.T) {
	to, from := newMemory(), history(5, 0).Files()
	mustRun(t, honest(5), to)
	to.dieAt = 1
	_, err := run(t, from, to)
	if c, ok := errors.AsType[*Conflict](err); !ok || !c.Fork || c.Evidence != "" {
		t.Fatal(err)
	}
	wantError(t, err, string(from["checkpoint"]))
}

func TestRollbackIsNotCalledAFork(t *testing.T) {
	start := newMemory()
	mustRun(t, honest(600), start)
	for _, size := range []int{0, 1, 256, 599} {
		to := start.clone()
		wantConflict(t, honest(size), to, false)
		changes := to.changes
		if _, err := run(t, honest(2), to); err == nil || to.changes != changes {
			t.Errorf("a second old checkpoint gave %v, and %d changes", err, to.changes-changes)
		}
	}
}

func TestCheckpointMustMeetThePolicy(t *testing.T) {
	l := history(5, 5)
	for want, signed := range map[error][]byte{
		policy.ErrQuorum:              l.Witnesses[0].Cosign(l.Key.SignCheckpoint(l.Head()), l.Now),
		policy.ErrUnknownLog:          testkit.NewKey("other.example").SignCheckpoint(l.Head()),
		policy.ErrMalformedCheckpoint: []byte("<html>"),
	} {
		from, to := l.Files(), newMemory()
		from["checkpoint"] = signed
		if _, err := run(t, from, to); !errors.Is(err, want) || to.changes > 0 {
			t.Errorf("got %v after %d changes, want %v", err, to.changes, want)
		}
	}
}

func TestAnotherLogIsNotOverwritten(t *testing.T) {
	to := newMemory()
	to.files["checkpoint"] = testkit.NewKey("other.example").SignCheckpoint(history(1, 1).Head())
	_, err := run(t, honest(5), to)
	if wantError(t, err, "holds another log"); to.changes > 0 {
		t.Error("the destination has changed")
	}
}

func TestRepair(t *testing.T) {
	from, start := honest(600), newMemory()
	mustRun(t, from, start)
	for path, data := range from {
		if path == "checkpoint" {
			continue
		}
		to := start.clone()
		to.files[path] = append(bytes.Clone(data[:len(data)-1]), data[len(data)-1]^1)
		if strings.Contains(path, ".p/") {
			_, err := run(t, from, to)
			wantError(t, err, "the copy's own file "+path)
		}
		if result, err := (Job{From: from, To: to, Trust: trust, Repair: true}).Run(t.Context()); err != nil || result.Files != 1 || result.Copied != 0 {
			t.Fatalf("%s: got %+v and %v", path, result, err)
		}
		wantCopy(t, to, from)
	}
}

func TestACopyMadeByHandIsNotTrusted(t *testing.T) {
	to := &memory{files: honest(600)}
	to.files["tile/entries/000"] = []byte("damaged")
	mustRun(t, honest(600), to)
	if wantCopy(t, to, honest(600)); to.settled.Size != 600 {
		t.Errorf("settled at %v", to.settled)
	}
}
