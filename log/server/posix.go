package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/transparency-dev/tessera"
	"github.com/transparency-dev/tessera/storage/posix"

	"github.com/rollcall-log/rollcall/internal/durable"
	"github.com/rollcall-log/rollcall/internal/logstate"
	"github.com/rollcall-log/rollcall/log"
	"github.com/rollcall-log/rollcall/log/internal/engine"
	"github.com/rollcall-log/rollcall/log/storage"
)

// posixBackend is Tessera's POSIX driver, kept from writing checkpoints.
type posixBackend struct {
	log.Source
	dir      string
	lock     io.Closer
	appender *tessera.Appender
	reader   tessera.LogReader
	stop     context.CancelFunc
}

func openPOSIX(ctx context.Context, dir string) (storage.Backend, error) {
	if dir == "" {
		return nil, errors.New("the log has no folder; name one")
	}
	lock, err := logstate.Lock(dir, func(has logstate.Contents) error { return checkFolder(dir, has) })
	if err != nil {
		return nil, err
	}
	b := &posixBackend{dir: dir, lock: lock}
	ctx, b.stop = context.WithCancel(context.WithoutCancel(ctx))
	if err := b.start(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("open the log in %s: %w", dir, err), b.Close())
	}
	return b, nil
}

func checkFolder(dir string, has logstate.Contents) error {
	switch {
	case has.Moved:
		return fmt.Errorf("the log in %s has moved; serve it from its copy or, if that has never been served and never will be, delete %s", dir, logstate.Moved)
	case has.Tree:
	case has.Mirror:
		return fmt.Errorf(`a log is being copied into %s; run "rollcall mirror" to its end first`, dir)
	case has.Tiles:
		return fmt.Errorf("%s has tiles but no %s folder with their state, so it is a copy for reading; "+
			"restore the whole folder, or name an empty one", dir, logstate.Dir)
	}
	return nil
}

func (b *posixBackend) start(ctx context.Context) (err error) {
	engine.Silence()
	if b.Source, err = log.NewSource(b.dir); err != nil {
		return err
	}
	driver, err := posix.New(ctx, posix.Config{Path: b.dir})
	if err != nil {
		return err
	}
	// An appender would start a new folder with a checkpoint that no witness has seen. This starts it with none.
	if _, err := tessera.NewMigrationTarget(ctx, driver, tessera.NewMigrationOptions()); err != nil {
		return err
	}
	b.appender, _, b.reader, err = tessera.NewAppender(ctx, driver, engine.Options(maxAdds))
	return err
}

func (b *posixBackend) Open(_ context.Context, path string) (io.ReadCloser, int64, error) {
	f, err := os.Open(filepath.Join(b.dir, path))
	if err != nil {
		return nil, 0, err
	}
	info, err := f.Stat()
	if err != nil {
		return nil, 0, errors.Join(err, f.Close())
	}
	return f, info.Size(), nil
}

func (b *posixBackend) Size(ctx context.Context) (uint64, error) { return b.reader.IntegratedSize(ctx) }

func (b *posixBackend) Append(ctx context.Context, leaves [][]byte) ([][]byte, error) {
	_, unsure, err := engine.Add(ctx, b.appender, leaves)
	return unsure, err
}

func (b *posixBackend) Drain(context.Context) error { return nil }

// Update has nobody to race with, thanks to the lock.
func (b *posixBackend) Update(ctx context.Context, path string, change func([]byte) ([]byte, error)) error {
	old, err := b.ReadFile(ctx, path, engine.MaxFileSize)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	data, err := change(old)
	if err != nil || data == nil {
		return err
	}
	return durable.WriteFile(filepath.Join(b.dir, path), data, 0o644)
}

func (b *posixBackend) Close() error {
	b.stop()
	return b.lock.Close()
}
