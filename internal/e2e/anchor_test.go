//go:build services

package e2e

import (
	"io"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/rollcall-log/rollcall/internal/anchor"
	"github.com/rollcall-log/rollcall/internal/keyfile"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/internal/testkit/services"
)

func TestServiceRekor(t *testing.T) {
	t.Parallel()
	services.Isolated(t, func(t *testing.T) {
		rekor, s, dir := services.StartRekor(t), startDev(t, t.TempDir()), t.TempDir()
		key := testkit.NewKey("anchor.example").Save(t)
		command := func(dir string, flags ...string) *process {
			return start(t, exec.Command(program("rollcall"), append([]string{"anchor", "--policy", s.policyFile, "--rekor", rekor.URL,
				"--rekor-key", rekor.KeyFile, "--key", key, "--dir", dir}, flags...)...))
		}
		verify := func(args ...string) result {
			return rollcall(t, append([]string{"anchor", "check", "--policy", s.policyFile, "--rekor-key", rekor.KeyFile}, args...)...)
		}
		load := func(dir string, n uint64) *anchor.Anchor {
			return testkit.Must(anchor.Load(filepath.Join(dir, anchor.FileName(n))))
		}
		s.prove(t, s.ask(t, "Hello", false))
		command(dir).wait().exits(0).prints("is entry 0 in Rekor")
		first := load(dir, 1)

		// The log and its guard go on while Rekor is down, and the anchors resume by themselves.
		rekor.Kill()
		s.prove(t, s.ask(t, "Hello again", false))
		running := command(dir, "--every", "1s")
		eventually(t, "the outage is noticed", func() bool { return strings.Contains(running.stderr.String(), "no record came from Rekor") })
		s.prove(t, s.ask(t, "Hello once more", false))
		rekor.Start()
		eventually(t, "the anchors catch up", func() bool { return len(testkit.Must(anchor.Numbers(dir))) >= 3 })
		running.signal(syscall.SIGTERM).exits(0)
		verify(dir, "--compare").exits(0).prints("is entry 2 in Rekor", "part of the log")

		// The same checkpoint again finds its entry, which Rekor now proves in a larger tree.
		again := t.TempDir()
		command(again, "--log", filepath.Dir(save(t, "checkpoint", first.Checkpoint))).wait().exits(0).prints("is entry 0 in Rekor")
		mixed := load(again, 1)
		mixed.Rekor.Checkpoint = load(dir, 2).Rekor.Checkpoint
		verify(save(t, "mixed.json", testkit.Must(mixed.Marshal()))).exits(1).prints("does not lead to the root")

		var monitor struct {
			URL string `json:"url"`
		}
		start(t, exec.Command(program("rollcall"), "monitor", "--json", "--policy", s.policyFile, "--dir", t.TempDir(), "--listen", "127.0.0.1:0",
			"--poll", "100ms", "--anchors", dir, "--rekor-key", rekor.KeyFile)).ready(&monitor)
		wantAnchors(t, monitor.URL, "agrees")

		// The log and all its witnesses sign a second history, which only the anchors show.
		command(dir, "--log", forkOf(t, s)).wait().exits(0)
		verify(dir, "--compare").exits(1).prints("split-view")
		if status := wantAnchors(t, monitor.URL, "conflicts"); !strings.Contains(status, `"split-view"`) {
			t.Errorf("the monitor has no incident: %s", status)
		}
	})
}

// forkOf returns a folder whose checkpoint has the size of the log's and another root.
func forkOf(t *testing.T, s *system) string {
	head := testkit.Must(s.policy.Open(s.checkpoint(t.Context()))).Head
	head.Root[0] ^= 1
	signed := signingKey(s.path("keys", "log.key")).SignCheckpoint(head)
	for _, file := range testkit.Must(filepath.Glob(s.path("keys", "witness-*.key"))) {
		signed = signingKey(file).Cosign(signed, time.Now())
	}
	return filepath.Dir(save(t, "checkpoint", signed))
}

func signingKey(path string) testkit.Key {
	key := testkit.Must(keyfile.Load(path))
	return testkit.Key{Name: strings.Split(key.VerifierKey, "+")[0], Private: key.Private, VerifierKey: key.VerifierKey, WitnessKey: key.WitnessKey}
}

// wantAnchors waits until a monitor's one folder has the agreement with every anchor verified, and returns its status.
func wantAnchors(t *testing.T, monitor, agreement string) (text string) {
	t.Helper()
	eventually(t, "the monitor says that the folder "+agreement, func() bool {
		resp, err := httpClient.Get(monitor + "/status.json")
		check(t, err)
		defer resp.Body.Close()
		text = string(testkit.Must(io.ReadAll(resp.Body)))
		var status struct {
			Logs []struct {
				Anchors []object `json:"anchors"`
			} `json:"logs"`
		}
		check(t, json.Unmarshal([]byte(text), &status))
		folder := status.Logs[0].Anchors[0]
		return folder["agreement"] == agreement && folder["unverified"] == 0.0
	})
	return text
}
