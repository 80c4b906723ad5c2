//go:build services

package e2e

import (
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/ingest/client"
	"github.com/rollcall-log/rollcall/internal/dial"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/internal/testkit/services"
	"github.com/rollcall-log/rollcall/log"
	"github.com/rollcall-log/rollcall/policy"
)

func TestServiceLitewitnessCosignsOurLog(t *testing.T) {
	t.Parallel()
	logKey, key := testkit.NewKey(testkit.Origin), testkit.NewKey("litewitness.example")
	witness := services.StartLitewitness(t, key.Name, key.Private, logKey.VerifierKey)
	text := fmt.Sprintf("log %s\nwitness lite %s %s\nquorum lite\n", logKey.VerifierKey, key.WitnessKey, witness.URL)
	trusted := testkit.Must(policy.ParseLog([]byte(text)))
	config := save(t, "log.yaml", fmt.Sprintf(`version: 1
dir: data
key: %s
log_policy: %s
http: 127.0.0.1:0
grpc: 127.0.0.1:0
checkpoint_interval: 10ms
verifiers: [%s]
services: [{name: chat.example, providers: [%[3]s]}]
`, logKey.Save(t), save(t, "log.policy", text), testkit.Verifier.VerifierKey))

	var size uint64
	// Each run after the first starts with no memory of what the witness has seen.
	for run := range 2 {
		var at endpoints
		server := start(t, exec.Command(program("rollcall"), "serve", "--json", "--config", config))
		server.ready(&at)
		var signed []byte
		eventually(t, "the log has a checkpoint", func() bool {
			signed, _ = log.ReadCheckpoint(t.Context(), testkit.Must(log.NewSource(at.Log)))
			return signed != nil
		})
		conn := testkit.Must(dial.Ingest(at.Ingest))
		for i := range 3 {
			if c := testkit.Must(trusted.Open(signed)); c.Size != size || !slices.Equal(c.Cosigners, []string{"lite"}) {
				t.Fatalf("want size %d, cosigned by litewitness:\n%s", size, signed)
			}
			if i == 1 {
				witness.Kill()
				witness.Start()
			}
			nonce := &entry.Nonce{Checkpoint: signed}
			nonce.Random[0], nonce.Random[1] = byte(run), byte(i)
			_, err := client.New(conn).Publish(bounded(t), testkit.Sign(nonce, testkit.Verifier).Leaf, trusted.Open)
			check(t, err)
			signed, size = testkit.Must(log.ReadCheckpoint(t.Context(), testkit.Must(log.NewSource(at.Log)))), size+1
		}
		conn.Close()
		server.signal(syscall.SIGTERM).exits(0)
	}
}

func TestServiceOurWitnessCosignsATesseraLog(t *testing.T) {
	t.Parallel()
	tool, err := exec.LookPath("posix-oneshot")
	if err != nil {
		t.Fatalf(`%v; "make test-services" installs it`, err)
	}
	logKey, key := testkit.NewKey("tessera.example/log"), testkit.NewKey("witness.example")
	var witness struct {
		URL string `json:"url"`
	}
	state, logLine := t.TempDir(), "log "+logKey.VerifierKey+"\n"
	start(t, exec.Command(program("rollcall"), "witness", "--json", "--key", key.Save(t), "--dir", state, "--listen", "127.0.0.1:0",
		"--logs", save(t, "logs.policy", logLine+"quorum none\n"))).ready(&witness)
	text := fmt.Sprintf("%switness ours %s %s\nquorum ours\n", logLine, key.WitnessKey, witness.URL)
	trusted := testkit.Must(policy.ParseLog([]byte(text)))
	add := func(dir, leaf string, count int) *process {
		leaves := t.TempDir()
		for i := range count {
			check(t, os.WriteFile(filepath.Join(leaves, fmt.Sprint(i)), fmt.Append(nil, leaf, i), 0o600))
		}
		return start(t, exec.Command(tool, "--storage_dir", dir, "--entries", filepath.Join(leaves, "*"),
			"--private_key", logKey.Save(t), "--witness_policy_file", save(t, "witness.policy", text)))
	}
	seen := func() entry.Head {
		resp, err := httpClient.Get(fmt.Sprintf("%s/%x/checkpoint", witness.URL, sha256.Sum256([]byte(logKey.Name))))
		check(t, err)
		defer resp.Body.Close()
		return testkit.Must(trusted.Open(testkit.Must(io.ReadAll(resp.Body)))).Head
	}

	dir, size := t.TempDir(), 0
	var before string
	for _, next := range []int{1, 256, 257} {
		before = copyOf(t, dir)
		add(dir, "leaf", next-size).wait().exits(0)
		if c := testkit.Must(trusted.Open(read(t, filepath.Join(dir, "checkpoint")))); c.Size != uint64(next) || c.Head != seen() {
			t.Fatalf("at size %d the witness has %v, and the log:\n%s", next, seen(), c.Note)
		}
		size = next
	}

	// A log that is restored from a backup signs another root for size 257.
	honest := seen()
	add(before, "another leaf", 1)
	eventually(t, "the witness keeps the fork", func() bool {
		return len(testkit.Must(filepath.Glob(filepath.Join(state, "*", "fork-257-*.refused")))) > 0
	})
	if c := testkit.Must(trusted.Open(read(t, filepath.Join(before, "checkpoint")))); c.Size != 256 || seen() != honest {
		t.Errorf("the fork was cosigned:\n%s", c.Note)
	}
}
