package e2e

import (
	"bytes"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/verify"
)

// A localProxy is a running "rollcall client".
type localProxy struct {
	*process
	url, dir string
}

func startLocalProxy(t *testing.T, s *system, dir string, flags ...string) *localProxy {
	t.Helper()
	args := []string{"client", "--json", "--policy", s.policyFile, "--url", s.Guard, "--dir", dir, "--listen", "127.0.0.1:0"}
	p := &localProxy{process: start(t, exec.Command(program("rollcall"), append(args, flags...)...)), dir: dir}
	var printed struct {
		URL string `json:"url"`
	}
	p.ready(&printed)
	p.url = printed.URL
	return p
}

// chat sends the user's words and the model's in turn. It returns where the proof will be, and the saved messages.
func (p *localProxy) chat(words ...string) (proof, messages string) {
	p.t.Helper()
	var history []object
	for i, text := range words {
		history = append(history, object{"role": []string{"user", "assistant"}[i%2], "content": text})
	}
	resp, err := httpClient.Post(p.url+"/v1/messages", "application/json", bytes.NewReader(testkit.Must(json.Marshal(object{"model": "canned", "messages": history}))))
	check(p.t, err)
	defer resp.Body.Close()
	if resp.Header.Get("Rollcall-Outcome") != "served" {
		p.t.Fatalf("got %s", testkit.Must(io.ReadAll(resp.Body)))
	}
	return filepath.Join(p.dir, resp.Header.Get(verify.IDHeader)+".json"), save(p.t, "messages.json", testkit.Must(json.Marshal(history)))
}

func TestClientAndParsedContent(t *testing.T) {
	t.Parallel()
	s := startDev(t, t.TempDir())
	verifies := func(t *testing.T, flags ...string) result {
		return rollcall(t, append([]string{"verify", "--policy", s.policyFile}, flags...)...)
	}
	waiting := startLocalProxy(t, s, t.TempDir(), "--wait-for-log")
	first, opening := waiting.chat("Say: one")
	second, history := waiting.chat("Say: one", "one", "Say: two\x1b[2J")
	forged, rewritten := waiting.chat("Say: one", "won", "Say: two")
	waiting.signal(syscall.SIGTERM).exits(0).complains("SIMULATED", "safeguards not reviewed")
	one, two := save(t, "reply", "one\r\n"), save(t, "reply", "two\x1b[2J")

	t.Run("one turn", func(t *testing.T) {
		verifies(t, "--proof", first, "--messages", opening, "--reply", one).exits(0).
			prints("Checked details, prompt, reply", `Reply "one"`, `"canned" (asserted): only the provider's word`)
		verifies(t, "--proof", first, "--reply", two, "--json").exits(1).has(object{"verified": false, "failed": "reply"})
		verifies(t, "--proof", first, "--reply", save(t, "empty", ""), "--json").exits(1).has(object{"failed": "reply"})
		verifies(t, "--proof", first, "--messages", history, "--json").exits(1).has(object{"failed": "messages"})
		verifies(t, "--proof", first, "--reply", one, "--reply", two).exits(2).complains("once for each")
	})
	t.Run("conversation", func(t *testing.T) {
		verifies(t, "--proof", first, "--proof", second, "--messages", history, "--reply", two).exits(0).
			prints("VERIFIED (SIMULATED) A conversation of 2 turns", "Turn 2", `"two\x1b[2J"`)
		verifies(t, "--proof", first, "--proof", second, "--messages", opening, "--messages", history, "--log", s.Log, "--json").exits(0).
			has(object{"verified": true, "simulated": true, "outcome": "served"})
		verifies(t, "--proof", first, "--proof", forged, "--messages", rewritten).exits(1).complains("conversation:", "reply that the guard attested for turn 1")
	})
	t.Run("the reply alone", func(t *testing.T) {
		shared := filepath.Join(t.TempDir(), "shared.json")
		rollcall(t, "proof", "--policy", s.policyFile, "--receipt", first, "--include", "reply", "--reply", two, "-o", shared).exits(1)
		wantNoFile(t, shared)
		rollcall(t, "proof", "--policy", s.policyFile, "--receipt", first, "--include", "reply", "--reply", one, "-o", shared).exits(0)
		verifies(t, "--proof", shared).exits(0).prints(`Disclosed reply: "one"`, `Safeguards "deny-rules"`, "Time after", "Not checked details, prompt, request, response")
	})
	t.Run("a crash", func(t *testing.T) {
		// This copy of the log shows the guard, and never grows.
		dir, frozen := t.TempDir(), frozenCopy(t, s)
		p := startLocalProxy(t, s, dir, "--log", frozen)
		proof, _ := p.chat("Say: three")
		p.signal(syscall.SIGKILL)
		rollcall(t, "receipts", "--policy", s.policyFile, "--dir", dir, "--log", frozen, "--json").exits(3)
		startLocalProxy(t, s, dir)
		eventually(t, "the next run has the proof", func() bool { _, err := os.Stat(proof); return err == nil })
		verifies(t, "--proof", proof).exits(0)
		rollcall(t, "receipts", "--policy", s.policyFile, "--dir", dir).exits(0).prints("Every receipt has its proof")
	})
	t.Run("a receipt that is not in the log", func(t *testing.T) {
		other := startDev(t, t.TempDir())
		x, dir := other.ask(t, "Say: four", false), t.TempDir()
		check(t, os.Mkdir(filepath.Join(dir, "unconfirmed"), 0o700))
		kept := "Format: rollcall-kept-receipt/1\nLog: " + s.policy.Origin + "\nReceived: 2020-01-01T00:00:00Z\nRollcall-Receipt: " + string(x.saved)
		check(t, os.WriteFile(filepath.Join(dir, "unconfirmed", x.receipt.Instance.Short()+"-"+strings.Repeat("0", 32)+".txt"), []byte(kept), 0o600))
		rollcall(t, "receipts", "--policy", s.policyFile, "--dir", dir).exits(1).prints("unlogged-receipt", "Findings: 1")
	})
	t.Run("wrong usage", func(t *testing.T) {
		client := []string{"client", "--policy", s.policyFile, "--dir", t.TempDir(), "--listen", "127.0.0.1:0", "--url", s.Guard}
		for complaint, flags := range map[string][]string{
			"http:// or https://": {"--url", "127.0.0.1:1"}, "starts with https://": {"--ca-file", one}, "--service": {"--service", "other"},
			"more than zero": {"--timeout", "0s"}, "name alone": {"--allow-host", "http://a.example"}, "must be a folder": {"--log", one + ".none"},
			"folder for proofs": {"--dir", one},
		} {
			rollcall(t, slices.Concat(client, flags)...).exits(2).complains(complaint)
		}
		rollcall(t, "receipts", "--policy", s.policyFile, "--dir", t.TempDir()).exits(2).complains("rollcall client")
	})
}

// frozenCopy returns a folder that has the log's present checkpoint, and its tiles.
func frozenCopy(t *testing.T, s *system) string {
	dir := t.TempDir()
	check(t, os.WriteFile(filepath.Join(dir, "checkpoint"), s.checkpoint(t.Context()), 0o600))
	check(t, os.Symlink(s.path("log", "tile"), filepath.Join(dir, "tile")))
	return dir
}
