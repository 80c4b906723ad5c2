package logstate

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rollcall-log/rollcall/internal/testkit"
)

func TestLock(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "log")
	refusal, checks := errors.New("refused"), 0
	refuseAt := func(n int) func(Contents) error {
		checks = 0
		return func(Contents) error {
			if checks++; checks == n {
				return refusal
			}
			return nil
		}
	}
	_, err := Lock(dir, refuseAt(1))
	if _, absent := os.Stat(dir); !errors.Is(err, refusal) || !errors.Is(absent, fs.ErrNotExist) {
		t.Fatalf("a refused folder gave %v, and then %v", err, absent)
	}
	// The last writer may have changed the folder just before it let go.
	if _, err := Lock(dir, refuseAt(2)); !errors.Is(err, refusal) {
		t.Fatalf("the folder was not checked under the lock: %v", err)
	}
	defer testkit.Must(Lock(dir, refuseAt(0))).Close()
	if _, err := Lock(dir, refuseAt(0)); err == nil || !strings.Contains(err.Error(), "another writer") {
		t.Errorf("a second writer got %v", err)
	}
}
