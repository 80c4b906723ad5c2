package log

import (
	"context"
	"fmt"
	"math/bits"
	"sync/atomic"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/transparency-dev/merkle/compact"
	"github.com/transparency-dev/merkle/proof"
	"github.com/transparency-dev/merkle/rfc6962"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/log/internal/tile"
)

// cachedTiles keeps a tree's cache to about 16 MiB.
const cachedTiles = 1024

// A Tree is a log at one head. All that it returns is authenticated against the head's root, and reading every
// bundle checks every tile. A file that is wrong or missing gives a [*TileError]. It is safe for concurrent use.
type Tree struct {
	src  Source
	head entry.Head
	// edge and full hold only tiles that have been authenticated.
	edge atomic.Pointer[tile.Edge]
	full *lru.Cache[tile.ID, *tile.Tile]
}

// NewTree returns the tree of a head that the caller trusts. It reads nothing yet.
func NewTree(src Source, head entry.Head) *Tree {
	full, _ := lru.New[tile.ID, *tile.Tile](cachedTiles) // It fails only for a size below 1.
	return &Tree{src: src, head: head, full: full}
}

// Head returns the head that the tree was made with.
func (t *Tree) Head() entry.Head { return t.head }

// RootAt returns the root of the first size leaves.
func (t *Tree) RootAt(ctx context.Context, size uint64) (entry.Hash, error) {
	if size > t.head.Size {
		return entry.Hash{}, fmt.Errorf("a log of size %d has no root at size %d", t.head.Size, size)
	}
	if _, err := t.rightEdge(ctx); err != nil {
		return entry.Hash{}, err
	}
	peaks := make([]entry.Hash, 0, bits.OnesCount64(size))
	for rest := size; rest != 0; rest &= rest - 1 {
		level := uint(bits.TrailingZeros64(rest))
		peak, err := t.node(ctx, compact.NewNodeID(level, rest>>level-1))
		if err != nil {
			return entry.Hash{}, err
		}
		peaks = append(peaks, peak)
	}
	return tile.Fold(peaks), nil
}

// InclusionPath returns the inclusion proof of a leaf, its sibling first.
func (t *Tree) InclusionPath(ctx context.Context, index uint64) ([]entry.Hash, error) {
	nodes, err := proof.Inclusion(index, t.head.Size)
	if err != nil {
		return nil, t.noEntry(index)
	}
	return t.prove(ctx, nodes)
}

// ConsistencyProof returns the proof that the tree extends its first oldSize leaves. It is empty if oldSize is 0
// or the tree's size.
func (t *Tree) ConsistencyProof(ctx context.Context, oldSize uint64) ([]entry.Hash, error) {
	nodes, err := proof.Consistency(oldSize, t.head.Size)
	if err != nil {
		return nil, fmt.Errorf("a log of size %d does not extend one of size %d", t.head.Size, oldSize)
	}
	return t.prove(ctx, nodes)
}

// Bundle returns the leaves from index 256n on: 256 of them, or as many as the tree has.
func (t *Tree) Bundle(ctx context.Context, n uint64) ([][]byte, error) {
	if tile.At(0, n, t.head.Size).Width == 0 {
		return nil, fmt.Errorf("a log of size %d has no bundle %d", t.head.Size, n)
	}
	return t.leaves(ctx, n, 0, tile.Width)
}

// Tile returns the hashes of a tile as they are served: 256 of them, or as many as the tree has there.
func (t *Tree) Tile(ctx context.Context, level, index uint64) ([]byte, error) {
	if level >= tile.Levels || tile.At(level, index, t.head.Size).Width == 0 {
		return nil, fmt.Errorf("a log of size %d has no tile %d at level %d", t.head.Size, index, level)
	}
	hashes, err := t.tile(ctx, level, index)
	if err != nil {
		return nil, err
	}
	return tile.Join(hashes[0]), nil
}

// Leaf returns one leaf. It reads the leaf's whole bundle, so use [Tree.Bundle] for many.
func (t *Tree) Leaf(ctx context.Context, index uint64) ([]byte, error) {
	if !t.head.Covers(index) {
		return nil, t.noEntry(index)
	}
	at := int(index % tile.Width)
	leaves, err := t.leaves(ctx, index/tile.Width, at, at+1)
	if err != nil {
		return nil, err
	}
	// A copy, so that keeping the leaf does not keep the bundle.
	return append([]byte{}, leaves[0]...), nil
}

func (t *Tree) noEntry(index uint64) error {
	return fmt.Errorf("a log of size %d has no entry %d", t.head.Size, index)
}

func (t *Tree) prove(ctx context.Context, nodes proof.Nodes) ([]entry.Hash, error) {
	hashes := make([][]byte, len(nodes.IDs))
	for i, id := range nodes.IDs {
		h, err := t.node(ctx, id)
		if err != nil {
			return nil, err
		}
		hashes[i] = h[:]
	}
	hashes, err := nodes.Rehash(hashes, rfc6962.DefaultHasher.HashChildren)
	if err != nil {
		return nil, err
	}
	var path []entry.Hash
	for _, h := range hashes {
		path = append(path, entry.Hash(h))
	}
	return path, nil
}

// node returns the root of a perfect subtree that lies within the tree.
func (t *Tree) node(ctx context.Context, id compact.NodeID) (entry.Hash, error) {
	row := id.Level % tile.Height
	perTile := uint64(tile.Width >> row)
	holder, err := t.tile(ctx, uint64(id.Level/tile.Height), id.Index/perTile)
	if err != nil {
		return entry.Hash{}, err
	}
	return holder[row][id.Index%perTile], nil
}
