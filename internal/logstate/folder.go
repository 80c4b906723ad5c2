package logstate

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"

	"github.com/rollcall-log/rollcall/internal/durable"
)

// Contents says which of a log's files a folder has.
type Contents struct{ Signed, Mirror, Moved, Tree, Checkpoint, Tiles bool }

// survey finds nothing in a folder that does not exist.
func survey(dir string) (has Contents, err error) {
	for _, file := range []struct {
		path  string
		found *bool
	}{{Signed, &has.Signed}, {Mirror, &has.Mirror}, {Moved, &has.Moved}, {Tree, &has.Tree}, {"checkpoint", &has.Checkpoint}, {"tile", &has.Tiles}} {
		_, err := os.Stat(filepath.Join(dir, file.path))
		if *file.found = err == nil; err != nil && !errors.Is(err, fs.ErrNotExist) {
			return has, fmt.Errorf("%s must be a folder that this user may enter: %w", dir, err)
		}
	}
	return has, nil
}

// Lock makes the caller the one writer of a folder that check accepts, and makes the folder if need be.
func Lock(dir string, check func(Contents) error) (io.Closer, error) {
	accept := func() error {
		has, err := survey(dir)
		if err != nil {
			return err
		}
		return check(has)
	}
	// The first check keeps the lock's file out of a folder that is refused.
	if err := accept(); err != nil {
		return nil, err
	}
	if err := durable.MkdirAll(filepath.Join(dir, Dir), 0o755); err != nil {
		return nil, fmt.Errorf("make the log's folder: %w", err)
	}
	lock := flock.New(filepath.Join(dir, lockFile))
	if locked, err := lock.TryLock(); err != nil {
		return nil, fmt.Errorf("lock %s: %w", dir, err)
	} else if !locked {
		return nil, fmt.Errorf("%s has another writer: a log or a mirror is writing to it; stop it first", dir)
	}
	if err := accept(); err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return lock, nil
}
