package mirror

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/go-json-experiment/json"
	"github.com/gofrs/flock"
	"github.com/transparency-dev/tessera/api/layout"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/durable"
	"github.com/rollcall-log/rollcall/internal/logstate"
	"github.com/rollcall-log/rollcall/log"
)

// A treeState is the file from which Tessera's POSIX driver goes on. A release with another layout refuses the
// version, rather than misread the file.
type treeState struct {
	Size uint64 `json:"size"`
	Root []byte `json:"root"`
}

const (
	treeStateVersion = "1"
	maxTreeStateSize = 1 << 10
)

// A folder is locked against every other writer.
type folder struct {
	log.Source
	dir  string
	lock *flock.Flock
}

// OpenFolder returns a folder as a destination, and makes it if need be.
func OpenFolder(dir string) (Destination, error) {
	// The first check keeps the lock's file out of a folder that is refused.
	if err := checkFolder(dir); err != nil {
		return nil, err
	}
	if err := durable.MkdirAll(filepath.Join(dir, logstate.Dir), 0o755); err != nil {
		return nil, fmt.Errorf("make the destination: %w", err)
	}
	f, err := lockFolder(dir)
	if err != nil {
		return nil, err
	}
	if err := checkFolder(dir); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

func checkFolder(dir string) error {
	names, err := os.ReadDir(dir)
	switch copied := exists(dir, logstate.Mirror); {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return fmt.Errorf("the destination must be a folder: %w", err)
	case exists(dir, logstate.Signed) || (exists(dir, logstate.Tree) && !copied):
		return fmt.Errorf("a log is being served from %s, or has been, and may have entries of its own; copy into an empty folder", dir)
	case copied || exists(dir, layout.CheckpointPath):
		return nil
	}
	for _, name := range names {
		if name.Name() != logstate.Dir && name.Name() != "lost+found" {
			return fmt.Errorf("%s is no mirror, and holds %q; name an empty folder", dir, name.Name())
		}
	}
	return nil
}

func exists(dir, path string) bool {
	_, err := os.Stat(filepath.Join(dir, path))
	return !errors.Is(err, fs.ErrNotExist)
}

func lockFolder(dir string) (*folder, error) {
	source, err := log.NewSource(dir)
	if err != nil {
		return nil, err
	}
	f := &folder{source, dir, flock.New(filepath.Join(dir, logstate.Lock))}
	if locked, err := f.lock.TryLock(); err != nil {
		return nil, fmt.Errorf("lock %s: %w", dir, err)
	} else if !locked {
		return nil, fmt.Errorf("a log or a mirror is writing to %s; stop it first", dir)
	}
	return f, nil
}

func (f *folder) Put(_ context.Context, path string, data []byte) error {
	name := filepath.Join(f.dir, path)
	if err := durable.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		return err
	}
	return durable.WriteFile(name, data, 0o644)
}

func (f *folder) RemoveAll(_ context.Context, dir string) error {
	return os.RemoveAll(filepath.Join(f.dir, dir))
}

// Fence works because a log refuses a mirror's folder that lacks this file.
func (f *folder) Fence(context.Context) error {
	return durable.Remove(filepath.Join(f.dir, logstate.Dir), filepath.Base(logstate.Tree))
}

func (f *folder) Settle(ctx context.Context, head entry.Head) error {
	state, err := json.Marshal(treeState{head.Size, head.Root[:]})
	if err != nil {
		return err
	}
	if stored, err := f.ReadFile(ctx, logstate.Tree, maxTreeStateSize); err == nil && bytes.Equal(stored, state) {
		return nil
	}
	if err := f.Put(ctx, logstate.Version, []byte(treeStateVersion)); err != nil {
		return err
	}
	return f.Put(ctx, logstate.Tree, state)
}

func (f *folder) Close() error { return f.lock.Close() }
