package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/policy"
)

type listedKey struct {
	Role        string `json:"role"`
	Fingerprint string `json:"fingerprint"`
}

// policyResult is what the policy commands print.
type policyResult struct {
	Keys  []listedKey `json:"keys"`
	Tests []struct {
		Result string `json:"result"`
	} `json:"tests"`
}

func wantTests(r result, status int, want string) policyResult {
	r.t.Helper()
	got := decode[policyResult](r.exits(status))
	if summary := fmt.Sprint(got.Tests); strings.NewReplacer("{", "", "}", "").Replace(summary) != "["+want+"]" {
		r.t.Fatalf("%s\nwant the results %s, got:\n%s", r.command, want, r.stdout)
	}
	return got
}

func fingerprintOf(t *testing.T, fileOrKey string) string {
	t.Helper()
	return decode[policyResult](rollcall(t, "policy", "fingerprint", fileOrKey, "--json").exits(0)).Keys[0].Fingerprint
}

// finishDraft accepts every offer of a draft.
func finishDraft(t *testing.T, path string) {
	check(t, os.WriteFile(path, []byte(strings.NewReplacer("\n#?", "\n", "\ndraft: true", "").Replace(string(read(t, path)))), 0o600))
}

func TestFromPolicyInitToAUser(t *testing.T) {
	t.Parallel()
	s := startDev(t, t.TempDir())
	f := s.ask(t, "Hello", false).files(t)
	asked := time.Now()
	desk, key := t.TempDir(), s.path("keys", "verifier-1.key")
	policyFile := filepath.Join(desk, "policy.yaml")
	draft := func(dir string, flags ...string) result {
		return rollcall(t, append([]string{"policy", "init", s.Log, "--json", "--dir", dir}, flags...)...)
	}

	draft(desk, "--confirm", fingerprintOf(t, s.path("keys", "enrolment.key"))).exits(1).complains("no key in this log", "nothing was written")
	wantNoFile(t, policyFile)
	got := wantTests(draft(desk, "--key", key, "--confirm", strings.ToUpper(fingerprintOf(t, s.path("keys", "provider.key")))), 0, "passed passed passed")
	for _, owner := range []string{"log", "witness-1", "witness-2", "witness-3", "provider"} {
		role, _, _ := strings.Cut(owner, "-")
		if own := (listedKey{role, fingerprintOf(t, s.path("keys", owner+".key"))}); !slices.Contains(got.Keys, own) {
			t.Errorf("%v is not among %v", own, got.Keys)
		}
	}
	audit(t, policyFile).exits(2).complains(`"draft"`, "confirm the fingerprints")
	finishDraft(t, policyFile)
	finished := read(t, policyFile)
	if draft(desk).exits(2).complains("never overwritten"); string(read(t, policyFile)) != string(finished) {
		t.Error("the policy was overwritten")
	}
	wantTests(rollcall(t, "policy", "test", "--policy", policyFile, "--key", key, "--json").prints("SIMULATED"), 0, "passed passed passed")

	stranger := filepath.Join(t.TempDir(), "stranger.key")
	public := strings.TrimSpace(rollcall(t, "keygen", "verifier", "stranger.example", "-o", stranger).exits(0).stdout)
	wantTests(draft(t.TempDir(), "--key", stranger).prints("does not admit your nonces", public), 1, "passed passed failed")
	if fingerprintOf(t, public) != fingerprintOf(t, stranger) {
		t.Error("a key and its file have different fingerprints")
	}
	secret := strings.TrimSpace(string(read(t, stranger)))
	if said := rollcall(t, "policy", "fingerprint", secret).exits(2).complains("private key"); strings.Contains(said.stderr+said.stdout, secret[len(secret)-20:]) {
		t.Error("a private key was printed")
	}

	monitor := start(t, exec.Command(program("rollcall"), "monitor", "--json", "--policy", policyFile, "--key", key, "--dir", t.TempDir(), "--listen", "127.0.0.1:0", "--publish-policy"))
	var serving struct {
		URL string `json:"url"`
	}
	monitor.ready(&serving)
	for _, confirmed := range []string{fingerprintOf(t, key), fingerprintOf(t, policyFile)} {
		home := t.TempDir()
		adopt := func(confirmed string) result {
			return rollcall(t, "policy", "adopt", serving.URL, "--confirm", confirmed, "--dir", home)
		}
		adopt(public).exits(1).complains("nothing was saved")
		wantNoFile(t, filepath.Join(home, "policy.yaml"))
		adopt(confirmed).exits(0).prints("SIMULATED", fingerprintOf(t, policyFile))
		adopt(confirmed).exits(2).complains("never overwritten")
		f.prove(t, filepath.Join(home, "policy.yaml")).exits(0)
		f.verify(t, filepath.Join(home, "policy.yaml")).exits(0)
	}
	monitor.signal(syscall.SIGTERM).exits(0)

	regulator := *s
	regulator.policyFile, regulator.policy = policyFile, testkit.Must(policy.Load(policyFile))
	if r := regulator.auditPast(t, asked); wantAudit(r, 0, "complete").Records != 1 || strings.Contains(r.stdout, "too short") {
		t.Errorf("the audit gave %s", r.stdout)
	}

	// The folder serves as well, with or without the log's description.
	s.stop()
	wantTests(rollcall(t, "policy", "test", "--policy", policyFile, "--json"), 3, "unknown skipped skipped")
	draft(t.TempDir()).exits(3).complains("unreachable")
	for _, says := range []string{"SIMULATED", "taken from the declaration at entry"} {
		dir := t.TempDir()
		wantTests(rollcall(t, "policy", "init", s.path("log"), "--json", "--dir", dir).prints(says), 0, "passed passed skipped")
		finishDraft(t, filepath.Join(dir, "policy.yaml"))
		wantAudit(audit(t, filepath.Join(dir, "policy.yaml"), "--json"), 0, "complete")
		check(t, os.RemoveAll(s.path("log", "rollcall.json")))
	}
}

func TestPolicyInitAgainstServe(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	path := func(name string) string { return filepath.Join(dir, name) }
	keys := map[string]string{}
	for _, role := range []string{"log", "witness", "provider", "verifier"} {
		keys[role] = strings.TrimSpace(rollcall(t, "keygen", role, role+".example", "-o", path(role+".key")).exits(0).stdout)
	}
	var witness struct {
		URL string `json:"url"`
	}
	start(t, exec.Command(program("rollcall"), "witness", "--json", "--key", path("witness.key"), "--dir", path("witness"), "--listen", "127.0.0.1:0",
		"--logs", save(t, "logs", "log "+keys["log"]+"\nquorum none\n"))).ready(&witness)
	check(t, os.WriteFile(path("log.policy"), fmt.Appendf(nil, "log %s\nwitness w %s %s\nquorum w\n", keys["log"], keys["witness"], witness.URL), 0o600))

	// The other host is this one under another name.
	for _, c := range []struct{ more, want string }{{"", "passed passed passed"}, {"public_ingest: localhost:1", "passed passed skipped"}} {
		check(t, os.WriteFile(path("serve.yaml"), fmt.Appendf(nil, "version: 1\ndir: data\nkey: log.key\nlog_policy: log.policy\nhttp: 127.0.0.1:0\n"+
			"grpc: 127.0.0.1:0\nservices: [{name: chat.example, providers: %s}]\nverifiers: %s\n%s\n", keys["provider"], keys["verifier"], c.more), 0o600))
		var at endpoints
		server := start(t, exec.Command(program("rollcall"), "serve", "--json", "--config", path("serve.yaml")))
		server.ready(&struct {
			Origin string  `json:"origin"`
			Log    *string `json:"log"`
			Ingest *string `json:"ingest"`
		}{Log: &at.Log, Ingest: &at.Ingest})
		eventually(t, "the log has a checkpoint", func() bool { return testkit.Must(filepath.Glob(path("data/log/checkpoint"))) != nil })
		args := []string{"policy", "init", at.Log, "--json", "--key", path("verifier.key"), "--confirm", keys["witness"], "--dir"}
		wantTests(rollcall(t, append(args, t.TempDir())...).prints("Nobody has declared", "withstands no dishonest witness", `"confirmed": true`), 0, c.want)
		wantTests(rollcall(t, append(args, t.TempDir(), "--ingest", at.Ingest)...), 0, "passed passed passed")
		server.signal(syscall.SIGTERM).exits(0)
	}
}

func TestPolicyInitAgainstAFaultyLog(t *testing.T) {
	t.Parallel()
	l, provider := testkit.NewLog(3), testkit.NewProvider("provider.example", "ch\u0430t\u202e")
	l.Add(provider.Declaration(l), provider.Key)
	policyFile := publishLog(t, l, provider)
	folder := filepath.Dir(policyFile)
	server := httptest.NewServer(http.FileServer(http.Dir(folder)))
	defer server.Close()
	draft := func(dir string, flags ...string) result {
		return rollcall(t, append([]string{"policy", "init", server.URL, "--dir", dir}, flags...)...)
	}
	draft(t.TempDir()).exits(0).prints(`provider "ch\u0430t\u202e"`, "not plain ASCII", "old copy")
	draft(t.TempDir(), "--key", testkit.Verifier.Save(t)).prints("rollcall policy test --policy", "policy.yaml --key ")
	draft(folder).exits(2).complains("never overwritten")
	rollcall(t, "policy", "init", t.TempDir(), "--dir", t.TempDir()).exits(3).complains("no checkpoint")

	check(t, os.WriteFile(filepath.Join(folder, "checkpoint"), l.Witnesses[0].Cosign(l.Key.SignCheckpoint(l.Head()), l.Now), 0o600))
	wantTests(draft(t.TempDir(), "--json", "--log-policy", filepath.Join(folder, "log.policy")), 1, "passed failed skipped")
	flipByte(t, filepath.Join(folder, "tile", "entries", "000.p", "1"))
	wantTests(rollcall(t, "policy", "test", "--policy", policyFile, "--json").prints("tile/entries"), 1, "unknown failed skipped")
}
