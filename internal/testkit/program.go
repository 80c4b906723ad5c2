package testkit

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

// Program saves a script in a folder of its own, ready to run, and returns its path.
func Program(t testing.TB, name, script string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	// A process forked meanwhile would hold the file open for writing, and it could then not be run.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	if err := os.WriteFile(path, []byte(script), 0o700); err != nil {
		t.Fatal(err)
	}
	return path
}
