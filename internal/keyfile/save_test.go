//go:build unix

package keyfile

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/rollcall-log/rollcall/internal/testkit"
)

func TestSaveFollowsNoLinkAndIgnoresTheUmask(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0))
	dir := t.TempDir()
	in := func(name string) string { return filepath.Join(dir, name) }
	first := testkit.Must(Generate("first"))
	if err := errors.Join(first.Save(in("key")), os.Symlink("key", in("link")), os.Symlink("absent", in("dangling"))); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"link", "dangling"} {
		if err := testkit.Must(Generate("second")).Save(in(name)); err == nil || !strings.Contains(err.Error(), "never overwritten") {
			t.Errorf("saving to %s gives %v", name, err)
		}
	}
	if files := testkit.Must(os.ReadDir(dir)); len(files) != 3 || testkit.Must(Load(in("link"))).VerifierKey != first.VerifierKey {
		t.Errorf("the key has changed, or the folder holds %v", files)
	}
	if mode := testkit.Must(os.Stat(in("key"))).Mode(); mode != 0o600 {
		t.Errorf("the file's mode is %v", mode)
	}
}
