package e2e

import (
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"testing"
)

func TestDevOverwritesNobodysFiles(t *testing.T) {
	t.Parallel()
	theirs := save(t, "log.policy", "mine\n")
	dir := filepath.Dir(theirs)
	rollcall(t, "dev", "--dir", dir).exits(2).complains("log.policy is there already")
	rollcall(t, "demo", "--scenario", "honest", "--dir", dir).exits(2).complains("log.policy is there already")
	if files, _ := os.ReadDir(dir); len(files) != 1 || string(read(t, theirs)) != "mine\n" {
		t.Errorf("the folder now holds %v", files)
	}
}

func TestDevTakesNobodysProbesOrProofs(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"probes", "proofs"} {
		dir := t.TempDir()
		check(t, os.Mkdir(filepath.Join(dir, name), 0o700))
		rollcall(t, "demo", "--scenario", "honest", "--dir", dir).exits(2).complains(name + " is there already")
		rollcall(t, "dev", "--dir", dir).exits(2).complains(name + " is there already")
		if files, _ := os.ReadDir(dir); len(files) != 1 {
			t.Errorf("the folder now holds %v", files)
		}
	}
}

func TestResultsReplaceNoOtherFile(t *testing.T) {
	t.Parallel()
	s := startDev(t, filepath.Dir(save(t, "notes.txt", "unrelated")))
	f := s.ask(t, "Hello", false).files(t)
	f.prove(t, s.policyFile).exits(0)

	// An earlier proof may be replaced, and serves as a receipt.
	f.receipt = save(t, "kept.json", read(t, f.proof))
	f.prove(t, s.policyFile).exits(0)
	f.proof = s.path("keys", "provider.key")
	before := string(read(t, f.proof))
	f.prove(t, s.policyFile).exits(2).complains("is not a proof")
	if string(read(t, f.proof)) != before {
		t.Error("the key was replaced")
	}
	audit(t, s.policyFile, "--state", s.path("keys")).exits(2).complains("other files than an index")
}

func TestClosingTheTerminalDrainsTheGuard(t *testing.T) {
	t.Parallel()
	if signal.Ignored(syscall.SIGHUP) {
		t.Skip("the tests run under nohup, and so would the program")
	}
	s := startDev(t, t.TempDir())
	s.ask(t, "Hello", false)
	s.signal(syscall.SIGHUP).exits(0)
	audit(t, s.policyFile, "--log", s.path("log"), "--json").prints(`"status": "closed"`)
}
