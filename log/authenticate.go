package log

import (
	"context"
	"errors"
	"io/fs"
	"slices"

	"github.com/transparency-dev/merkle/rfc6962"
	"github.com/transparency-dev/tessera/api/layout"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/log/internal/tile"
)

// A TileError says that a tile or an entry bundle is missing, or does not belong to the tree.
// Its text depends only on the log's files, so every reader of them gets the same.
type TileError struct {
	// Path is the file's path under the log's prefix.
	Path    string
	Missing bool
}

func (e *TileError) Error() string {
	if e.Missing {
		return "the log's file " + e.Path + " is missing"
	}
	return "the log's file " + e.Path + " is wrong: it does not hash to the checkpoint's root"
}

// read returns a file's hashes or leaves, not yet authenticated, and the path that they came from.
func (t *Tree) read(ctx context.Context, id tile.ID) (items [][]byte, path string, err error) {
	file := id
	data, err := t.src.ReadFile(ctx, file.Path(), file.MaxSize())
	if refusal := err; (errors.Is(err, fs.ErrNotExist) || errors.Is(err, errForbidden)) && id.Width < tile.Width {
		// A log may delete a partial file once the full one exists.
		file.Width = tile.Width
		data, err = t.src.ReadFile(ctx, file.Path(), file.MaxSize())
		if errors.Is(refusal, errForbidden) && errors.Is(err, fs.ErrNotExist) {
			err = refusal
		}
	}
	switch {
	case errors.Is(err, fs.ErrNotExist) && !errors.Is(err, ErrUnreachable):
		return nil, "", &TileError{Path: id.Path(), Missing: true}
	case err != nil && !errors.Is(err, errTooLarge):
		return nil, "", err
	}
	items, ok := file.Split(data)
	if !ok {
		return nil, "", &TileError{Path: file.Path()}
	}
	return items[:id.Width], file.Path(), nil
}

// leaves returns the leaves from..to of bundle n, each checked against its hash in the tile above.
func (t *Tree) leaves(ctx context.Context, n uint64, from, to int) ([][]byte, error) {
	hashes, err := t.tile(ctx, 0, n)
	if err != nil {
		return nil, err
	}
	id := tile.At(0, n, t.head.Size)
	id.Bundle, to = true, min(to, id.Width)
	leaves, path, err := t.read(ctx, id)
	if err != nil {
		return nil, err
	}
	for i := from; i < to; i++ {
		if entry.Hash(rfc6962.DefaultHasher.HashLeaf(leaves[i])) != hashes[0][i] {
			return nil, &TileError{Path: path}
		}
	}
	return leaves[from:to], nil
}

// tile returns a tile that lies within the tree. A full one is checked against its parent.
func (t *Tree) tile(ctx context.Context, level, index uint64) (*tile.Tile, error) {
	id := tile.At(level, index, t.head.Size)
	if id.Width < tile.Width {
		edge, err := t.rightEdge(ctx)
		if err != nil {
			return nil, err
		}
		return edge[level], nil
	}
	if cached, ok := t.full.Get(id); ok {
		return cached, nil
	}
	parent, err := t.tile(ctx, level+1, index/tile.Width)
	if err != nil {
		return nil, err
	}
	hashes, path, err := t.read(ctx, id)
	if err != nil {
		return nil, err
	}
	full := tile.New(hashes)
	if full.Root() != parent[0][index%tile.Width] {
		return nil, &TileError{Path: path}
	}
	t.full.Add(id, full)
	return full, nil
}

// rightEdge returns the partial tiles, which have no parent and are checked together against the root.
func (t *Tree) rightEdge(ctx context.Context) (*tile.Edge, error) {
	if edge := t.edge.Load(); edge != nil {
		return edge, nil
	}
	var edge tile.Edge
	var paths [tile.Levels]string
	for level := range edge {
		if id := tile.Last(uint64(level), t.head.Size); id.Width > 0 {
			hashes, path, err := t.read(ctx, id)
			if err != nil {
				return nil, err
			}
			edge[level], paths[level] = tile.New(hashes), path
		}
	}
	if edge.Root() != t.head.Root {
		return nil, t.blame(ctx, edge, paths)
	}
	t.edge.Store(&edge)
	return &edge, nil
}

// blame finds which partial tile spoils the root, by rebuilding each from the files below it.
func (t *Tree) blame(ctx context.Context, edge tile.Edge, paths [tile.Levels]string) error {
	var differing []string
	for level, stored := range edge {
		if stored == nil {
			continue
		}
		rebuilt, err := t.rebuild(ctx, tile.Last(uint64(level), t.head.Size))
		if _, damaged := errors.AsType[*TileError](err); damaged {
			continue
		} else if err != nil {
			return err
		}
		if slices.Equal(rebuilt[0], stored[0]) {
			continue
		}
		repaired := edge
		repaired[level] = rebuilt
		if repaired.Root() == t.head.Root {
			return &TileError{Path: paths[level]}
		}
		differing = append(differing, paths[level])
	}
	// No one repair helps: several files are wrong, or all belong to another tree. An empty tree has only its
	// checkpoint to blame.
	suspects := slices.Concat(differing, paths[:], []string{layout.CheckpointPath})
	return &TileError{Path: suspects[slices.IndexFunc(suspects, func(path string) bool { return path != "" })]}
}

func (t *Tree) rebuild(ctx context.Context, id tile.ID) (*tile.Tile, error) {
	var hashes [][]byte
	if id.Level == 0 {
		id.Bundle = true
		leaves, _, err := t.read(ctx, id)
		if err != nil {
			return nil, err
		}
		for _, leaf := range leaves {
			hashes = append(hashes, rfc6962.DefaultHasher.HashLeaf(leaf))
		}
		return tile.New(hashes), nil
	}
	for i := range uint64(id.Width) {
		below, _, err := t.read(ctx, tile.At(id.Level-1, id.Index*tile.Width+i, t.head.Size))
		if err != nil {
			return nil, err
		}
		root := tile.New(below).Root()
		hashes = append(hashes, root[:])
	}
	return tile.New(hashes), nil
}
