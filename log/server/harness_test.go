package server

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rollcall-log/rollcall/internal/keyfile"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/log"
	"github.com/rollcall-log/rollcall/log/storage"
	"github.com/rollcall-log/rollcall/policy"
	"github.com/rollcall-log/rollcall/witness"
)

// A testWitness is a real witness on loopback, in front of which a test can put a fault.
type testWitness struct {
	key   *keyfile.Key
	real  http.Handler
	fault atomic.Pointer[http.HandlerFunc]
}

func (w *testWitness) ServeHTTP(rw http.ResponseWriter, r *http.Request) {
	if fault := w.fault.Load(); fault != nil {
		(*fault)(rw, r)
	} else {
		w.real.ServeHTTP(rw, r)
	}
}

func (w *testWitness) inject(fault http.HandlerFunc) { w.fault.Store(&fault) }
func (w *testWitness) heal()                         { w.fault.Store(nil) }

func reply(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}
}

var down = reply(http.StatusServiceUnavailable, "down")

// A world has three witnesses, named a, b and c, of which a log needs two.
type world struct {
	*testing.T
	ctx       context.Context
	cfg       Config
	key       *keyfile.Key
	policy    string
	witnesses []*testWitness
}

func newWorld(t *testing.T) *world {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	w := &world{T: t, ctx: ctx, key: testkit.Must(keyfile.Generate(testkit.Origin))}
	w.policy = "log " + w.key.VerifierKey + "\n"
	logs := parsePolicy(w.policy + "quorum none\n")
	for _, name := range []string{"a", "b", "c"} {
		key := testkit.Must(keyfile.Generate(name + ".example"))
		honest := testkit.Must(witness.Open(witness.Config{Dir: t.TempDir(), Signer: key.Cosigner, Logs: logs}))
		w.witnesses = append(w.witnesses, &testWitness{key: key, real: honest})
		server := httptest.NewServer(w.witnesses[len(w.witnesses)-1])
		t.Cleanup(func() { server.Close(); honest.Close() })
		w.policy += fmt.Sprintf("witness %s %s %s\n", name, key.WitnessKey, server.URL)
	}
	w.policy += "group two 2 a b c\nquorum two\n"
	w.cfg = Config{Dir: filepath.Join(t.TempDir(), "log"), Signer: w.key.Signer, Policy: parsePolicy(w.policy), Interval: 5 * time.Millisecond}
	return w
}

func parsePolicy(text string) *policy.Log { return testkit.Must(policy.ParseLog([]byte(text))) }

func (w *world) check(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) wantError(err error, text string) {
	w.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		w.Fatalf("got %v, want an error with %q", err, text)
	}
}

func (w *world) open() *Log { return w.openOn(openPOSIX) }

func (w *world) openOn(openBackend func(context.Context, string) (storage.Backend, error)) *Log {
	w.Helper()
	l, err := open(w.ctx, w.cfg, openBackend)
	w.check(err)
	w.Cleanup(func() { l.Close() })
	return l
}

// add stores n leaves that start with label.
func (w *world) add(l *Log, label string, n int) {
	w.Helper()
	var waits []func() error
	for i := range n {
		waits = append(waits, l.Add(w.ctx, fmt.Appendf(nil, "%s %d", label, i)))
	}
	for _, wait := range waits {
		w.check(wait())
	}
}

// await returns the first checkpoint seen with that size and at least that many cosigners.
func (w *world) await(l *Log, size uint64, cosigners int) *Published {
	w.Helper()
	var p *Published
	for p == nil || p.Checkpoint.Size != size || len(p.Checkpoint.Cosigners) < cosigners {
		var err error
		p, err = l.Next(w.ctx, p)
		w.check(err)
	}
	return p
}

func (w *world) awaitFatal(l *Log, text string) {
	w.Helper()
	select {
	case <-l.Done():
	case <-w.ctx.Done():
	}
	w.wantError(l.Err(), text)
}

// audit reads a log as a stranger would, and returns the leaves under its cosigned checkpoint.
func (w *world) audit(location string) (leaves []string) {
	w.Helper()
	src := testkit.Must(log.NewSource(location))
	signed, err := log.ReadCheckpoint(w.ctx, src)
	w.check(err)
	checkpoint, err := w.cfg.Policy.Open(signed)
	w.check(err)
	tree := log.NewTree(src, checkpoint.Head)
	for n := uint64(0); n*256 < checkpoint.Size; n++ {
		bundle, err := tree.Bundle(w.ctx, n)
		w.check(err)
		for _, leaf := range bundle {
			leaves = append(leaves, string(leaf))
		}
	}
	return leaves
}

func (w *world) wantSize(want int) {
	w.Helper()
	if got := len(w.audit(w.cfg.Dir)); got != want {
		w.Fatalf("the folder has %d published leaves, want %d", got, want)
	}
}

func (w *world) backup() string {
	dir := w.TempDir()
	w.check(os.CopyFS(dir, os.DirFS(w.cfg.Dir)))
	return dir
}

func (w *world) flipLastBit(path string) {
	path = filepath.Join(w.cfg.Dir, path)
	data := testkit.Must(os.ReadFile(path))
	data[len(data)-1] ^= 1
	w.check(os.WriteFile(path, data, 0o600))
}

func second[T any](_ T, err error) error { return err }
