package mirror

import (
	"bytes"
	"context"
	"sync/atomic"

	"github.com/transparency-dev/tessera/api/layout"
	"golang.org/x/sync/errgroup"

	"github.com/rollcall-log/rollcall/internal/entrybundle"
	"github.com/rollcall-log/rollcall/log"
	"github.com/rollcall-log/rollcall/policy"
)

const (
	// step is how many entries are copied between two records of progress, and so the most that a kill wastes.
	step = 64 * layout.EntryBundleWidth
	// workers bounds the files in flight, each of up to 16 MiB.
	workers = 8
)

// A file is a tile or, at level 0 with bundle set, the bundle under it.
type file struct {
	level, index uint64
	bundle       bool
}

// path returns the file's path in a tree of the given size.
func (f file) path(size uint64) string {
	partial := layout.PartialTileSize(f.level, f.index, size)
	if f.bundle {
		return layout.EntriesPath(f.index, partial)
	}
	return layout.TilePath(f.level, f.index, partial)
}

// read returns the file's content, authenticated.
func (f file) read(ctx context.Context, tree *log.Tree) ([]byte, error) {
	if !f.bundle {
		return tree.Tile(ctx, f.level, f.index)
	}
	leaves, err := tree.Bundle(ctx, f.index)
	return entrybundle.Encode(leaves), err
}

func withTile(files []file, level, index uint64) []file {
	if level == 0 {
		files = append(files, file{index: index, bundle: true})
	}
	return append(files, file{level: level, index: index})
}

// filled returns the files that become full as a tree grows from one size to another.
func filled(from, to uint64) (files []file) {
	for level := uint64(0); to > 0; level++ {
		from, to = from/layout.TileWidth, to/layout.TileWidth
		for index := from; index < to; index++ {
			files = withTile(files, level, index)
		}
	}
	return files
}

// edge returns the partial files of a tree.
func edge(size uint64) (files []file) {
	for level := uint64(0); size > 0; level, size = level+1, size/layout.TileWidth {
		if size%layout.TileWidth != 0 {
			files = withTile(files, level, size/layout.TileWidth)
		}
	}
	return files
}

// copy writes the target's files beyond the first done entries, and returns their number.
func (j Job) copy(ctx context.Context, target *policy.Checkpoint, done uint64) (uint64, error) {
	tree, at := log.NewTree(j.From, target.Head), done
	if j.Repair {
		at = 0
	}
	var written atomic.Uint64
	for {
		if j.Progress != nil {
			j.Progress(at, target.Size)
		}
		if at == target.Size {
			return written.Load(), nil
		}
		next := at + min(step, target.Size-at)
		files := filled(at, next)
		if next == target.Size {
			files = append(files, edge(next)...)
		}
		group, groupCtx := errgroup.WithContext(ctx)
		group.SetLimit(workers)
		for _, f := range files {
			group.Go(func() error { return j.copyFile(groupCtx, tree, f, &written) })
		}
		if err := group.Wait(); err != nil {
			return 0, err
		}
		if at = next; at > done {
			if err := j.record(ctx, target, at); err != nil {
				return 0, err
			}
		}
	}
}

func (j Job) copyFile(ctx context.Context, tree *log.Tree, f file, written *atomic.Uint64) error {
	data, err := f.read(ctx, tree)
	if err != nil {
		return SourceError{err}
	}
	path := f.path(tree.Head().Size)
	if j.Repair {
		if stored, err := j.To.ReadFile(ctx, path, len(data)); err == nil && bytes.Equal(stored, data) {
			return nil
		}
	}
	written.Add(1)
	return j.To.Put(ctx, path, data)
}

// prune removes the parts of those files that were partial at an earlier size and are now full.
func (j Job) prune(ctx context.Context, earlier, size uint64) error {
	for _, f := range edge(earlier) {
		if layout.PartialTileSize(f.level, f.index, size) == 0 {
			if err := j.To.RemoveAll(ctx, f.path(size)+".p"); err != nil {
				return err
			}
		}
	}
	return nil
}
