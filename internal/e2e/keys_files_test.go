package e2e

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/rollcall-log/rollcall/internal/testkit"
)

func TestKeysAndSecretsArePrivateAndKept(t *testing.T) {
	t.Parallel()
	dir, state := t.TempDir(), t.TempDir()
	secret := filepath.Join(state, "webhook.secret")
	var monitor []string
	run := func() map[string][]byte {
		s := startDev(t, dir)
		monitor = []string{"monitor", "--json", "--policy", s.policyFile, "--dir", state, "--listen", "127.0.0.1:0", "--webhook", s.Log}
		m := start(t, exec.Command(program("rollcall"), monitor...))
		m.ready(new(object))
		m.signal(syscall.SIGTERM).exits(0)
		s.stop()
		files := map[string][]byte{}
		for _, path := range append(testkit.Must(filepath.Glob(s.path("keys", "*"))), secret) {
			if mode := testkit.Must(os.Lstat(path)).Mode(); mode != 0o600 {
				t.Errorf("%s has the mode %v", path, mode)
			}
			files[path] = read(t, path)
		}
		return files
	}
	first, second := run(), run()
	if len(first) < 9 {
		t.Errorf("there are only %d files", len(first))
	}
	for path, content := range first {
		if !bytes.Equal(second[path], content) {
			t.Errorf("the second start changed %s", path)
		}
	}

	// A link must not lead a new secret to a folder that others can read.
	elsewhere := filepath.Join(t.TempDir(), "elsewhere")
	for _, path := range []string{secret, filepath.Join(dir, "keys", "provider.key")} {
		check(t, os.Remove(path))
		check(t, os.Symlink(elsewhere, path))
	}
	rollcall(t, monitor...).exits(2).complains("webhook.secret")
	if r := rollcall(t, "dev", "--dir", dir).complains("never overwritten"); r.status == 0 {
		t.Error("dev exited with 0")
	}
	wantNoFile(t, elsewhere)
}
