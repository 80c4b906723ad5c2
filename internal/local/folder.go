package local

import (
	"errors"
	"fmt"
	"os"

	"github.com/gofrs/flock"

	"github.com/rollcall-log/rollcall/internal/durable"
)

// markerFile says that a folder is a system's to start again in, and is its lock.
const markerFile = ".rollcall-local"

// ErrFolder means that the folder cannot be used, and that nothing in it was changed.
var ErrFolder = errors.New("choose another folder")

// ownFiles are all that a system writes at the top of its folder.
var ownFiles = []string{"policy.yaml", "log.policy", "guard.yaml", "guard.declaration", "endpoints.json", "other.checkpoint",
	"demo-model", "demo-agent", "probes", "proofs", manifestFile, monitorDir, "log", "index", "keys", "witness-1", "witness-2", "witness-3"}

func (s *System) has(name string) bool {
	_, err := os.Lstat(s.Path(name))
	return err == nil
}

// claim takes the folder, unless that would overwrite somebody's files.
func (s *System) claim() error {
	for _, name := range ownFiles {
		if s.has(name) && (s.Fresh || !s.has(markerFile)) {
			return fmt.Errorf("%s is there already, and would be overwritten; %w", s.Path(name), ErrFolder)
		}
	}
	if err := durable.MkdirAll(s.Dir, 0o755); err != nil {
		return fmt.Errorf("%w; %w", err, ErrFolder)
	}
	lock := flock.New(s.Path(markerFile))
	if locked, err := lock.TryLock(); err != nil {
		return fmt.Errorf("%w; %w", err, ErrFolder)
	} else if !locked {
		return fmt.Errorf("%s is in use by another Rollcall process; stop it, or %w", s.Dir, ErrFolder)
	}
	s.closers = append(s.closers, lock.Close)
	if err := durable.MkdirAll(s.Path("keys"), 0o700); err != nil || s.Locked == nil {
		return err
	}
	return s.Locked()
}
