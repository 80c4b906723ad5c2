package cli

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/transparency-dev/merkle/rfc6962"
	"github.com/transparency-dev/tessera/api/layout"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

// mostAllocated is for all that a command allocates, whether or not it keeps it.
const mostAllocated = 256 << 20

// A victim has a policy and a proof of a log that later turns hostile.
type victim struct {
	*testing.T
	log           *testkit.Log
	policy, proof string
}

func newVictim(t *testing.T) *victim {
	dir, l, provider := t.TempDir(), testkit.NewLog(1), testkit.NewProvider("provider.example", "chat.example")
	write := func(name string, data []byte) string {
		if err := os.WriteFile(filepath.Join(dir, name), data, 0o600); err != nil {
			t.Fatal(err)
		}
		return filepath.Join(dir, name)
	}
	for len(l.Leaves) < 256 {
		l.Add(&entry.Standalone{Service: provider.Service, System: "test", Platform: "SIMULATED", Evidence: []byte("any")}, provider.Key)
	}
	write("log.policy", l.Policy.Marshal())
	return &victim{T: t, log: l,
		policy: write("policy.yaml", fmt.Appendf(nil, `version: 1
log: {url: ., policy: log.policy}
grace: 10s
logging_delay: 1s
verifiers: [%s]
rulings: [%[1]s]
services: [{name: chat.example, providers: [%s], declarations: any}]
`, testkit.Verifier.VerifierKey, provider.Key.VerifierKey)),
		proof: write("proof.json", testkit.Must((&entry.Proof{Standalone: l.Inclusion(0, 256, l.Checkpoint())}).Marshal())),
	}
}

func (v *victim) witnessed(head entry.Head) []byte {
	return v.log.Witnesses[0].Cosign(v.log.Key.SignCheckpoint(head), v.log.Now)
}

// against runs audit and verify, which must each fail with the phrase. It returns the most that one allocated.
func (v *victim) against(name string, log http.HandlerFunc, says string) (allocated uint64) {
	server := httptest.NewServer(log)
	defer server.Close()
	for _, command := range [][]string{{"audit"}, {"verify", "--proof", v.proof}} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		status, stdout, stderr := run(v.T, append(command, "--policy", v.policy, "--log", server.URL)...)
		runtime.ReadMemStats(&after)
		allocated = max(allocated, after.TotalAlloc-before.TotalAlloc)
		if said := strings.Join(strings.Fields(stdout+stderr), " "); status == exitOK || !strings.Contains(said, says) {
			v.Errorf("%s: %s exited with %d, and did not say %q in: %.1000s", name, command[0], status, says, said)
		}
	}
	return allocated
}

func TestHostileBodiesAreCutOff(t *testing.T) {
	v := newVictim(t)
	var member bytes.Buffer
	z := gzip.NewWriter(&member)
	testkit.Must(z.Write(make([]byte, 1<<20)))
	z.Close()
	endless := func(piece []byte, header ...string) func(http.ResponseWriter) {
		return func(w http.ResponseWriter) {
			w.Header().Set(header[0], header[1])
			for err := error(nil); err == nil; {
				_, err = w.Write(piece)
			}
		}
	}
	files := v.log.Files()
	for kind, send := range map[string]func(http.ResponseWriter){
		"endless":     endless(make([]byte, 1<<16), "Content-Type", "text/plain"),
		"huge length": endless(make([]byte, 1<<16), "Content-Length", fmt.Sprint(int64(math.MaxInt64))),
		"gzip bomb":   endless(member.Bytes(), "Content-Encoding", "gzip"),
	} {
		for path, says := range map[string]string{
			"checkpoint": "over the limit", "tile/1/000.p/1": "tile/1/000.p/1 is wrong", "tile/0/000": "tile/0/000 is wrong", "tile/entries/000": "tile/entries/000 is wrong",
		} {
			if allocated := v.against(kind+" "+path, func(w http.ResponseWriter, r *http.Request) {
				if r.URL.Path[1:] == path {
					send(w)
				} else {
					_, _ = w.Write(files[r.URL.Path[1:]])
				}
			}, says); allocated > mostAllocated {
				t.Errorf("%s %s took %d bytes", kind, path, allocated)
			}
		}
	}
}

func TestHugeCheckpointsWithoutTheirTilesAreRefused(t *testing.T) {
	v := newVictim(t)
	for _, size := range []uint64{1 << 40, 1<<62 - 1, math.MaxInt64} {
		if allocated := v.against(fmt.Sprint("size ", size), func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/checkpoint" {
				_, _ = w.Write(v.witnessed(entry.Head{Size: size}))
			} else {
				_, _ = w.Write(make([]byte, 32*widthOf(r.URL.Path)))
			}
		}, "is wrong"); allocated > mostAllocated {
			t.Errorf("size %d took %d bytes", size, allocated)
		}
	}
}

func widthOf(path string) int {
	width := layout.TileWidth
	if _, partial, ok := strings.Cut(path, ".p/"); ok {
		testkit.Must(fmt.Sscan(partial, &width))
	}
	return width
}

// Such a log is valid: witnesses check only that it grows.
func TestALogOfEndlessRepeatsIsGivenUpOn(t *testing.T) {
	const height = 62
	v := newVictim(t)
	leaf := v.log.Leaves[0]
	nodes := [][]byte{rfc6962.DefaultHasher.HashLeaf(leaf)}
	for level := range height {
		nodes = append(nodes, rfc6962.DefaultHasher.HashChildren(nodes[level], nodes[level]))
	}
	checkpoint, bundle := v.witnessed(entry.Head{Size: 1 << height, Root: entry.Hash(nodes[height])}), v.log.Files()["tile/entries/000"]
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var level int
		if r.URL.Path == "/checkpoint" {
			_, _ = w.Write(checkpoint)
		} else if _, err := fmt.Sscanf(r.URL.Path, "/tile/%d/", &level); err != nil {
			_, _ = w.Write(bundle)
		} else {
			_, _ = w.Write(bytes.Repeat(nodes[level*layout.TileHeight], widthOf(r.URL.Path)))
		}
	}))
	defer server.Close()
	t.Chdir(filepath.Dir(v.policy))
	signing := " --key " + testkit.Verifier.Save(t) + " "
	for line, flag := range map[string]string{
		"audit":                      "--timeout",
		"verify --proof proof.json":  "--timeout",
		"report -o report" + signing: "--timeout",
		"exhibit export -o exhibits": "--timeout",
		"approve --declaration latest --ingest " + server.Listener.Addr().String() + signing: "--read-timeout",
		"revoke --declaration latest --ingest " + server.Listener.Addr().String() + signing:  "--read-timeout",
		"policy init --dir draft --log-policy log.policy " + server.URL:                      "--read-timeout",
	} {
		if !strings.HasPrefix(line, "policy init") {
			line += " --policy policy.yaml --log " + server.URL
		}
		status, _, stderr := run(t, append(strings.Fields(line), flag, "200ms")...)
		if status != exitNotEstablished || !strings.Contains(stderr, "not read within 200ms; if you trust its size, raise "+flag) {
			t.Errorf("%s: status %d, %s", line, status, stderr)
		}
	}
}

func TestADraftWithAPasswordIsPrivate(t *testing.T) {
	v := newVictim(t)
	files := v.log.Files()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = w.Write(files[r.URL.Path[1:]]) }))
	defer server.Close()
	t.Chdir(filepath.Dir(v.policy))
	_, _, stderr := run(t, "policy", "init", "--dir", "draft", "--log-policy", "log.policy", server.URL+","+strings.Replace(server.URL, "//", "//user:secret@", 1))
	if info, err := os.Stat("draft/policy.yaml"); err != nil || info.Mode().Perm() != 0o600 {
		t.Fatalf("the draft is %v, %v: %s", info, err, stderr)
	}
	if text := string(testkit.Must(os.ReadFile("draft/policy.yaml"))); strings.Contains(text, filepath.Dir(v.policy)) {
		t.Errorf("the front ends were taken for a folder:\n%s", text)
	}
}
