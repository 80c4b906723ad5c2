package mirror

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/go-json-experiment/json"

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
	lock io.Closer
}

// OpenFolder returns a folder as a destination, and makes it if need be.
func OpenFolder(dir string) (Destination, error) {
	f, err := lockFolder(dir, func(has logstate.Contents) error { return checkDestination(dir, has) })
	if err != nil {
		return nil, err
	}
	return f, nil
}

func checkDestination(dir string, has logstate.Contents) error {
	switch {
	case has.Signed || (has.Tree && !has.Mirror):
		return fmt.Errorf("a log is being served from %s, or has been, and may have entries of its own; copy into an empty folder", dir)
	case has.Mirror || has.Checkpoint:
		return nil
	}
	names, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, name := range names {
		if name.Name() != logstate.Dir && name.Name() != "lost+found" {
			return fmt.Errorf("%s is no mirror, and holds %q; name an empty folder", dir, name.Name())
		}
	}
	return nil
}

func lockFolder(dir string, check func(logstate.Contents) error) (*folder, error) {
	lock, err := logstate.Lock(dir, check)
	if err != nil {
		return nil, err
	}
	source, err := log.NewSource(dir)
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return &folder{source, dir, lock}, nil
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
