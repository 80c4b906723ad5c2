package trillian

import (
	"bytes"
	"context"
	"io"
	"io/fs"
	"slices"
	"sync"

	"github.com/transparency-dev/merkle/rfc6962"

	"github.com/rollcall-log/rollcall/internal/entrybundle"
	"github.com/rollcall-log/rollcall/log"
	"github.com/rollcall-log/rollcall/log/internal/tile"
)

const (
	cachedBundles = 8
	maxReaders    = 64
)

// bundle returns a bundle whose leaves match the stored hashes, since a reader's cache keeps what it is given.
func (s *store) bundle(ctx context.Context, id tile.ID) ([]byte, error) {
	leaves, _ := s.bundles.Get(id.Index)
	if len(leaves) >= id.Width {
		return entrybundle.Encode(leaves[:id.Width]), nil
	}
	above := tile.ID{Index: id.Index, Width: id.Width}
	data, err := s.tile(ctx, above)
	if err != nil {
		return nil, err
	}
	hashes, _ := above.Split(data)
	first := id.Index * tile.Width
	more, err := s.leaves(ctx, first+uint64(len(leaves)), first+uint64(id.Width))
	if err != nil {
		return nil, err
	}
	if len(more) != id.Width-len(leaves) || !slices.EqualFunc(more, hashes[len(leaves):], hashesTo) {
		return nil, &log.TileError{Path: id.Path()}
	}
	leaves = slices.Concat(leaves, more)
	s.bundles.Add(id.Index, leaves)
	return entrybundle.Encode(leaves), nil
}

func hashesTo(leaf, hash []byte) bool { return bytes.Equal(rfc6962.DefaultHasher.HashLeaf(leaf), hash) }

func (s *store) ReadFile(ctx context.Context, path string, limit int) (data []byte, err error) {
	switch id, isTile := tile.ParsePath(path); {
	case isTile && id.Bundle:
		data, err = s.bundle(ctx, id)
	case isTile:
		data, err = s.tile(ctx, id)
	default:
		if data, err = s.file(ctx, path); err == nil && data == nil {
			err = missing(path)
		}
	}
	if len(data) > limit {
		return nil, &log.TileError{Path: path}
	}
	return data, err
}

func missing(path string) error { return &fs.PathError{Op: "read", Path: path, Err: fs.ErrNotExist} }

func (s *store) Open(ctx context.Context, path string) (io.ReadCloser, int64, error) {
	id, _ := tile.ParsePath(path)
	release := func() {}
	if id.Bundle {
		select {
		case s.readers <- struct{}{}:
			release = sync.OnceFunc(func() { <-s.readers })
		case <-ctx.Done():
			return nil, 0, s.secrets.Temporary("Trillian", ctx.Err())
		}
	}
	data, err := s.ReadFile(ctx, path, id.MaxSize())
	if err != nil {
		release()
		return nil, 0, err
	}
	return held{bytes.NewReader(data), release}, int64(len(data)), nil
}

type held struct {
	*bytes.Reader
	release func()
}

func (h held) Close() error {
	h.release()
	return nil
}
