package trillian

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"sync"

	"github.com/google/trillian"
	"github.com/google/trillian/types"
	"github.com/transparency-dev/merkle/proof"
	"github.com/transparency-dev/merkle/rfc6962"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/entrybundle"
	"github.com/rollcall-log/rollcall/log"
	"github.com/rollcall-log/rollcall/log/internal/tile"
)

const (
	// maxStep bounds the leaves that get their tiles at once.
	maxStep       = 4 * tile.Width
	cachedBundles = 8
	maxReaders    = 64
)

// grow gives tiles to some of the leaves that Trillian has added, and returns how many have theirs.
func (s *store) grow(ctx context.Context) (uint64, error) {
	s.growing.Lock()
	defer s.growing.Unlock()
	// Ours is read first, so Trillian's cannot be the older.
	old, err := s.head(ctx)
	if err != nil {
		return 0, err
	}
	root, err := s.rootAfter(ctx, old)
	if err != nil {
		return 0, err
	} else if root == nil || root.TreeSize == old.Size {
		return old.Size, nil
	}

	edge, err := s.edge(ctx, old)
	if err != nil {
		return 0, err
	}
	next := entry.Head{Size: min(root.TreeSize, old.Size+maxStep)}
	leaves, err := s.leaves(ctx, old.Size, next.Size)
	if err != nil {
		return 0, err
	}
	tiles := edge.Grow(old.Size, leaves)
	next.Root = edge.Root()
	var path [][]byte
	if next.Size < root.TreeSize {
		reply, err := s.rpc.GetConsistencyProof(ctx, &trillian.GetConsistencyProofRequest{LogId: s.id, FirstTreeSize: int64(next.Size), SecondTreeSize: int64(root.TreeSize)})
		if err != nil {
			return 0, s.secrets.Temporary("Trillian", err)
		}
		path = reply.GetProof().GetHashes()
	}
	if proof.VerifyConsistency(rfc6962.DefaultHasher, next.Size, root.TreeSize, path, next.Root[:], root.RootHash) != nil {
		return 0, fmt.Errorf("the leaves %d to %d of the tree %d in Trillian do not hash to its root; restore its database", old.Size, next.Size-1, s.id)
	}
	return s.advance(ctx, old.Size, next, tiles)
}

// rootAfter returns Trillian's root, which must extend a head, or nil if it has nothing to tell.
func (s *store) rootAfter(ctx context.Context, old entry.Head) (*types.LogRootV1, error) {
	root, err := s.trusting(old).UpdateRoot(ctx)
	_, consistent := status.FromError(err)
	if status.Code(err) == codes.InvalidArgument {
		// This says that the tree is smaller. But if its database fails at the wrong moment, Trillian takes the tree
		// for empty, with a root that has no time. The client gives nil for that.
		plain, failure := s.trusting(entry.Head{}).UpdateRoot(ctx)
		consistent = failure != nil || plain == nil || plain.TreeSize >= old.Size
	}
	if !consistent {
		return nil, fmt.Errorf("the tree %d in Trillian does not extend the %d entries that it had; restore its database from the newest copy: %w",
			s.id, old.Size, s.secrets.Hide(err))
	}
	return root, s.secrets.Temporary("Trillian", err)
}

// edge returns the stored partial tiles, checked against the stored root.
func (s *store) edge(ctx context.Context, head entry.Head) (*tile.Edge, error) {
	var edge tile.Edge
	tree := log.NewTree(s, head)
	for level := range edge {
		if id := tile.Last(uint64(level), head.Size); id.Width > 0 {
			data, err := tree.Tile(ctx, id.Level, id.Index)
			if err != nil {
				return nil, err
			}
			hashes, _ := id.Split(data)
			edge[level] = tile.New(hashes)
		}
	}
	return &edge, nil
}

// leaves returns the leaves from..to, unchecked.
func (s *store) leaves(ctx context.Context, from, to uint64) (leaves [][]byte, err error) {
	for ; from < to; from += tile.Width {
		list, err := s.tree.ListByIndex(ctx, int64(from), int64(min(to-from, tile.Width)))
		if err != nil {
			return nil, s.secrets.Temporary("Trillian", err)
		}
		for _, leaf := range list {
			if len(leaf.GetLeafValue()) > entry.MaxSize {
				return nil, fmt.Errorf("leaf %d of the tree %d in Trillian is over the limit of %d bytes, so another program writes to it; give the log a tree of its own",
					leaf.GetLeafIndex(), s.id, entry.MaxSize)
			}
			leaves = append(leaves, leaf.GetLeafValue())
		}
	}
	return leaves, nil
}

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
