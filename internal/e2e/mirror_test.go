package e2e

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/ingest/client"
	"github.com/rollcall-log/rollcall/internal/dial"
	"github.com/rollcall-log/rollcall/internal/keyfile"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/log"
	"github.com/rollcall-log/rollcall/policy"
	"github.com/rollcall-log/rollcall/witness"
)

// A relocation is a log with its witnesses, which can be served from one storage after another.
type relocation struct {
	t              *testing.T
	key, logPolicy string
	// submitter is the key that may publish nonces.
	submitter *keyfile.Key
}

// newRelocation starts a witness for each key file, on the folder given with it.
func newRelocation(t *testing.T, logKey, submitter string, witnesses map[string]string) *relocation {
	text := "log " + testkit.Must(keyfile.Load(logKey)).VerifierKey + "\n"
	logs, names := testkit.Must(policy.ParseLog([]byte(text+"quorum none\n"))), ""
	for file, dir := range witnesses {
		key := testkit.Must(keyfile.Load(file))
		w := testkit.Must(witness.Open(witness.Config{Dir: dir, Signer: key.Cosigner, Logs: logs}))
		server := httptest.NewServer(w)
		t.Cleanup(func() { server.Close(); w.Close() })
		text, names = text+fmt.Sprintf("witness %s %s %s\n", key.Name, key.WitnessKey, server.URL), names+" "+key.Name
	}
	return &relocation{t, logKey, save(t, "log.policy", text+"group every all"+names+"\nquorum every\n"), testkit.Must(keyfile.Load(submitter))}
}

// config returns a configuration of "serve" with a new folder beside it. Without storage lines, the log is in that.
func (r *relocation) config(storage string) string {
	return save(r.t, "serve.yaml", fmt.Sprintf(`version: 1
dir: .
key: %q
log_policy: %q
http: 127.0.0.1:0
grpc: 127.0.0.1:0
services: [{name: chat.example, providers: [%[3]s]}]
verifiers: [%[3]s]
%s`, r.key, r.logPolicy, r.submitter.VerifierKey, storage))
}

func logFolder(config string) string { return filepath.Join(filepath.Dir(config), "log") }

// serve returns once every witness has cosigned what is stored.
func (r *relocation) serve(config string) (*process, endpoints) {
	r.t.Helper()
	p := start(r.t, exec.Command(program("rollcall"), "serve", "--json", "--config", config))
	var at endpoints
	p.ready(&at)
	eventually(r.t, "the log takes entries", func() bool {
		resp, err := httpClient.Get(at.Log + "/proof/" + strings.Repeat("0", 64))
		check(r.t, err)
		resp.Body.Close()
		return resp.StatusCode == http.StatusAccepted
	})
	return p, at
}

// checkpoint requires every witness's cosignature.
func (r *relocation) checkpoint(location string) *policy.Checkpoint {
	r.t.Helper()
	signed, err := log.ReadCheckpoint(r.t.Context(), testkit.Must(log.NewSource(location)))
	check(r.t, err)
	c, err := testkit.Must(policy.LoadLog(r.logPolicy)).Open(signed)
	check(r.t, err)
	return c
}

// grow has the log publish so many nonces.
func (r *relocation) grow(at endpoints, n int) {
	conn := testkit.Must(dial.Ingest(at.Ingest))
	defer conn.Close()
	ctx, ingest, seen, trust := bounded(r.t), client.New(conn), r.checkpoint(at.Log), testkit.Must(policy.LoadLog(r.logPolicy))
	var wg sync.WaitGroup
	for range n {
		wg.Go(func() {
			nonce := &entry.Nonce{Checkpoint: seen.Note}
			rand.Read(nonce.Random[:])
			if _, err := ingest.Publish(ctx, testkit.Must(entry.Sign(seen.Origin, nonce, r.submitter.Private)).Leaf, trust.Open); err != nil {
				r.t.Error(err)
			}
		})
	}
	wg.Wait()
}

// moveALog takes a log that a guard has used from a folder to other storage.
func moveALog(t *testing.T, storage string) *relocation {
	s := startDev(t, t.TempDir())
	early := s.ask(t, "Hello", false).files(t)
	early.prove(t, s.policyFile).exits(0)
	s.stop()

	// The witnesses keep what they have cosigned.
	witnesses := map[string]string{}
	for _, name := range []string{"witness-1", "witness-2", "witness-3"} {
		witnesses[s.path("keys", name+".key")] = s.path(name)
	}
	r := newRelocation(t, s.path("keys", "log.key"), s.path("keys", "verifier-1.key"), witnesses)
	oldConfig, config := edited(t, r.config(""), "dir: .", fmt.Sprintf("dir: %q", s.dir)), r.config(storage)
	move := []string{"mirror", "--log", s.path("log"), "--config", config, "--move"}
	s.process, s.endpoints = r.serve(oldConfig)
	r.grow(s.endpoints, 300)

	regulator := filepath.Join(t.TempDir(), "mirror")
	catchUp := func() result {
		return rollcall(t, "mirror", "--policy", s.policyFile, "--log", s.Log, "--to", regulator, "--json").exits(0)
	}
	catchUp()
	rollcall(t, "mirror", "--log", s.Log, "--config", config).exits(0)
	rollcall(t, move...).exits(2).complains("stop it first")
	rollcall(t, "mirror", "--log", regulator, "--config", oldConfig).exits(2).complains("being served")
	r.grow(s.endpoints, 10)
	behind := read(t, s.path("log", "checkpoint"))
	r.grow(s.endpoints, 1)
	s.stop()

	// This is the folder of a log that stopped while its witnesses were down.
	last := r.checkpoint(s.path("log"))
	check(t, os.WriteFile(s.path("log", "checkpoint"), behind, 0o644))
	rollcall(t, move...).exits(2).complains("a move would lose some")
	s.process, s.endpoints = r.serve(oldConfig)
	s.stop()

	rollcall(t, move...).exits(0).prints(last.Root.String(), "New entries: 11.", "Nothing is left behind")
	rollcall(t, move...).exits(0).prints("New entries: 0.")
	rollcall(t, "mirror", "--log", s.path("log"), "--config", r.config(""), "--move").exits(2).complains("has moved to another copy")
	rollcall(t, "serve", "--config", oldConfig).exits(2).complains("has moved")

	s.process, s.endpoints = r.serve(config)
	if got := r.checkpoint(s.Log); got.Head != last.Head {
		t.Fatalf("the log moved at %v, and goes on from %v", last.Head, got.Head)
	}
	rollcall(t, move...).exits(2).complains("being served")
	r.grow(s.endpoints, 300)
	grown := r.checkpoint(s.Log)
	if root, err := log.NewTree(testkit.Must(log.NewSource(s.Log)), grown.Head).RootAt(t.Context(), last.Size); err != nil || root != last.Root || grown.Size != last.Size+300 {
		t.Fatalf("the log grew from %v to %v, whose prefix has the root %v: %v", last.Head, grown.Head, root, err)
	}
	early.verify(t, s.policyFile).exits(0)
	early.prove(t, s.policyFile, "--log", s.Log).exits(0)
	early.verify(t, s.policyFile).exits(0)

	catchUp().has(object{"copied": 311.0})
	seen := save(t, "checkpoint", last.Note)
	ofLog, ofMirror := audit(t, s.policyFile, "--json", "--log", s.Log, "--checkpoint", seen), audit(t, s.policyFile, "--json", "--log", regulator, "--checkpoint", seen)
	if got := decode[report](ofMirror); got.Records != 1 || len(got.Findings) > 0 || got.Head.Size != grown.Size || ofLog.stdout != ofMirror.stdout {
		t.Errorf("the log's audit is\n%s\nand the mirror's\n%s", ofLog.stdout, ofMirror.stdout)
	}
	s.stop()
	return r
}

func TestMoveToAnotherFolder(t *testing.T) {
	t.Parallel()
	moveALog(t, "")
}

// A staticLog serves files that a test chooses. It never answers for the path in stall.
type staticLog struct {
	*relocation
	url     string
	files   atomic.Pointer[testkit.Files]
	stall   atomic.Pointer[string]
	stalled atomic.Bool
}

func newStaticLog(t *testing.T) *staticLog {
	l := testkit.NewLog(1)
	s := &staticLog{relocation: newRelocation(t, l.Key.Save(t), l.Key.Save(t), map[string]string{l.Witnesses[0].Save(t): t.TempDir()})}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		path, files := r.URL.Path[1:], s.files.Load()
		switch stall := s.stall.Load(); {
		case stall != nil && *stall == path:
			s.stalled.Store(true)
			<-r.Context().Done()
		case files == nil:
			w.WriteHeader(http.StatusServiceUnavailable)
		case (*files)[path] == nil:
			w.WriteHeader(http.StatusNotFound)
		default:
			_, _ = w.Write((*files)[path])
		}
	}))
	t.Cleanup(server.Close)
	s.url = server.URL
	return s
}

// offer serves a log whose leaves start with a word.
func (s *staticLog) offer(word string, size int) testkit.Files {
	l := testkit.NewLog(1)
	for i := range size {
		l.Append(fmt.Append(nil, word, i))
	}
	files := l.Files()
	s.files.Store(&files)
	return files
}

func (s *staticLog) mirror(config string, flags ...string) *process {
	return start(s.t, exec.Command(program("rollcall"), append([]string{"mirror", "--json", "--log", s.url, "--config", config}, flags...)...))
}

// killACopy kills a copy after its first record of progress. Anyone can read the copy at location(config).
func killACopy(t *testing.T, storage string, location func(config string) string) {
	const size, recorded = 20000, 16384
	s := newStaticLog(t)
	config := s.config(storage)
	s.offer("leaf", 300)
	s.mirror(config).wait().exits(0)
	s.offer("leaf", size)
	s.stall.Store(new("tile/entries/070"))
	copying := s.mirror(config)
	eventually(t, "the copy is part of the way", s.stalled.Load)
	s.mirror(config).wait().exits(2).complains("mirror is writing")
	rollcall(t, "serve", "--config", config).exits(2).complains("mirror")
	copying.signal(syscall.SIGKILL)
	s.stall.Store(nil)

	rollcall(t, "serve", "--config", config).exits(2).complains(`run "rollcall mirror" to its end`)
	rollcall(t, "mirror", "--json", "--log", location(config), "--config", s.config("")).exits(0).has(object{"copied": 300.0})
	s.offer("forked", size)
	s.mirror(config).wait().exits(1).has(object{"conflict": "split-view"})
	files := s.offer("leaf", size)
	s.mirror(config).wait().exits(0).has(object{"copied": float64(size - 300 - recorded)})
	copied := testkit.Must(log.NewSource(location(config)))
	for path, want := range files {
		if got, err := copied.ReadFile(t.Context(), path, len(want)); err != nil || string(got) != string(want) {
			t.Fatalf("the copy's %s differs: %v", path, err)
		}
	}
	if _, err := copied.ReadFile(t.Context(), "tile/entries/001.p/44", 1<<20); err == nil {
		t.Error("a partial bundle is left beside its full one")
	}
	server, at := s.serve(config)
	if got, want := s.checkpoint(at.Log), s.checkpoint(s.url); got.Head != want.Head || !got.Time.After(want.Time) {
		t.Errorf("the copy is served at %v, witnessed at %v", got.Head, got.Time)
	}
	server.signal(syscall.SIGTERM).exits(0)
}

func TestKilledMirrorResumes(t *testing.T) {
	t.Parallel()
	killACopy(t, "", logFolder)
}

func TestMirrorFollows(t *testing.T) {
	t.Parallel()
	s := newStaticLog(t)
	config := s.config("")
	follower := s.mirror(config, "--follow", "--interval", "100ms")
	says := func(phrase string) {
		t.Helper()
		eventually(t, "the mirror says "+phrase, func() bool { return strings.Contains(follower.stderr.String(), phrase) })
	}
	reaches := func(size int) {
		t.Helper()
		want := string(s.offer("leaf", size)["checkpoint"])
		eventually(t, "the mirror has caught up", func() bool {
			got, _ := os.ReadFile(filepath.Join(logFolder(config), "checkpoint"))
			return string(got) == want
		})
	}
	says("status 503")
	reaches(5)
	s.files.Store(&testkit.Files{"checkpoint": []byte("<html>")})
	says("malformed checkpoint")
	s.offer("leaf", 4)
	says("evidence/rollback-5")
	reaches(300)
	rollcall(t, "serve", "--config", config).exits(2).complains("another writer")
	follower.signal(syscall.SIGTERM).exits(0).has(object{"origin": testkit.Origin})

	s.offer("leaf", 299)
	s.mirror(config).wait().exits(3).has(object{"conflict": "rollback", "evidence": "evidence/rollback-300"})
	damaged := s.offer("leaf", 301)
	damaged["tile/entries/001.p/45"][5] ^= 1
	s.files.Store(&damaged)
	s.mirror(config).wait().exits(3).complains("tile/entries/001.p/45 is wrong")

	offered := s.offer("forked", 400)["checkpoint"]
	fork := decode[object](s.mirror(config, "--follow").wait().exits(1).has(object{"conflict": "split-view", "offered": string(offered)}))
	policyFile := save(t, "policy.yaml", fmt.Sprintf(`version: 1
log: {policy: %q}
allow_simulated: true
verifiers: [%[2]s]
services:
  - {name: chat.example, providers: [%[2]s], declarations: any, measurements: [{release: any, platform: simulated, digest: %s}]}
`, s.logPolicy, s.submitter.VerifierKey, strings.Repeat("a", 64)))
	rollcall(t, "exhibit", "check", filepath.Join(logFolder(config), fork["evidence"].(string), "split-view.exhibit.json"), "--policy", policyFile).exits(0)
	if got := s.checkpoint(logFolder(config)); got.Size != 300 {
		t.Errorf("the mirror is at %v", got.Head)
	}
}

func TestMirrorRefuses(t *testing.T) {
	t.Parallel()
	s := newStaticLog(t)
	s.offer("leaf", 5)
	config := s.config("")
	for phrase, flags := range map[string][]string{
		"either --to":          {"--to", t.TempDir()},
		"cannot go with":       {"--move", "--follow"},
		"goes with --follow":   {"--interval", "1s"},
		"the very folder that": {"--move"},
	} {
		s.mirror(config, flags...).wait().exits(2).complains(phrase)
	}
	wantNoFile(t, logFolder(config))

	check(t, os.Mkdir(logFolder(config), 0o755))
	check(t, os.WriteFile(filepath.Join(logFolder(config), "notes.txt"), nil, 0o644))
	s.mirror(config).wait().exits(2).complains("is no mirror")
	wantNoFile(t, filepath.Join(logFolder(config), ".state"))

	other := testkit.NewKey("other.example").SignCheckpoint(testkit.NewLog(1).Head())
	check(t, os.WriteFile(filepath.Join(logFolder(config), "checkpoint"), other, 0o644))
	s.mirror(config).wait().exits(2).complains("holds another log")

	s.files.Store(&testkit.Files{})
	s.mirror(s.config("")).wait().exits(3).complains("there is no checkpoint")
	s.files.Store(&testkit.Files{"checkpoint": other})
	s.mirror(s.config(""), "--follow").wait().exits(1).complains("unknown log")
}
