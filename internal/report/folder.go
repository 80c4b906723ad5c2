package report

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/transparency-dev/tessera/api/layout"

	"github.com/rollcall-log/rollcall/internal/durable"
	"github.com/rollcall-log/rollcall/internal/keyfile"
	"github.com/rollcall-log/rollcall/log"
	"github.com/rollcall-log/rollcall/policy"
)

// What an exported folder has beside the report's files.
const (
	LogFolder    = "log"
	SharedFolder = "shared"
)

// A Folder is written beside its place, and appears there whole or not at all.
type Folder struct{ path, staging string }

// NewFolder refuses a path at which there is anything but an empty folder. Call [Folder.Discard] in the end.
func NewFolder(path string) (*Folder, error) {
	if files, err := os.ReadDir(path); len(files) > 0 || (err != nil && !errors.Is(err, fs.ErrNotExist)) {
		return nil, fmt.Errorf("%s is there already, and a signed report is never replaced; name a new or empty folder", path)
	}
	absolute, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	if err := durable.MkdirAll(filepath.Dir(absolute), 0o755); err != nil {
		return nil, err
	}
	staging, err := os.MkdirTemp(filepath.Dir(absolute), "."+filepath.Base(absolute)+".")
	return &Folder{absolute, staging}, err
}

// Discard removes what has not been committed.
func (f *Folder) Discard() { os.RemoveAll(f.staging) }

// Commit puts the folder in its place. One that holds hidden configurations is for its owner only.
func (f *Folder) Commit() error {
	if _, err := os.Stat(filepath.Join(f.staging, SharedFolder)); err != nil {
		if err := os.Chmod(f.staging, 0o755); err != nil {
			return err
		}
	}
	if err := os.Remove(f.path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.Rename(f.staging, f.path)
}

func (f *Folder) write(name string, data []byte) error {
	path := filepath.Join(f.staging, filepath.FromSlash(name))
	if err := durable.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return durable.WriteFile(path, data, 0o644)
}

// AddReport signs and writes a file of each kind.
func (f *Folder) AddReport(d *Document, key *keyfile.Key) error {
	for _, k := range Kinds {
		file, err := d.Sign(k, key)
		if err != nil {
			return err
		}
		if err := f.write(k.FileName(), file); err != nil {
			return err
		}
	}
	return nil
}

// AddShared writes hidden configurations.
func (f *Folder) AddShared(files []*Shared) error {
	for _, s := range files {
		data, err := Share(s.Declaration, s.Salt, s.Configuration)
		if err != nil {
			return err
		}
		if err := f.write(SharedFolder+"/"+s.Declaration.String()+".json", data); err != nil {
			return err
		}
	}
	return nil
}

// AddLog copies a checkpoint, and every file that an audit of all its entries reads. Each is checked against it.
func (f *Folder) AddLog(ctx context.Context, source log.Source, c *policy.Checkpoint) error {
	tree := log.NewTree(copier{source, f}, c.Head)
	for n := uint64(0); n*layout.EntryBundleWidth < c.Size; n++ {
		if _, err := tree.Bundle(ctx, n); err != nil {
			return err
		}
	}
	return f.write(LogFolder+"/"+layout.CheckpointPath, c.Note)
}

type copier struct {
	source log.Source
	to     *Folder
}

func (c copier) ReadFile(ctx context.Context, path string, limit int) ([]byte, error) {
	data, err := c.source.ReadFile(ctx, path, limit)
	if err != nil {
		return nil, err
	}
	return data, c.to.write(LogFolder+"/"+path, data)
}
