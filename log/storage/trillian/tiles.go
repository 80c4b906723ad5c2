package trillian

import (
	"context"
	"fmt"

	"github.com/google/trillian"
	"github.com/google/trillian/types"
	"github.com/transparency-dev/merkle/proof"
	"github.com/transparency-dev/merkle/rfc6962"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/log"
	"github.com/rollcall-log/rollcall/log/internal/tile"
)

// maxStep bounds the leaves that get their tiles at once.
const maxStep = 4 * tile.Width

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
