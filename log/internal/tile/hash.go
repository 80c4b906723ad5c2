package tile

import (
	"math/bits"
	"slices"

	"github.com/transparency-dev/merkle/rfc6962"

	"github.com/rollcall-log/rollcall/entry"
)

// A Tile holds a tile's hashes in row 0, and in row h the root of each whole group of 2^h of them.
type Tile [Height + 1][]entry.Hash

// New computes the upper rows of a tile.
func New(hashes [][]byte) *Tile {
	var t Tile
	t[0] = make([]entry.Hash, len(hashes))
	for i, h := range hashes {
		t[0][i] = entry.Hash(h)
	}
	for h := 1; h <= Height; h++ {
		t[h] = make([]entry.Hash, len(t[h-1])/2)
		for i := range t[h] {
			t[h][i] = entry.Hash(rfc6962.DefaultHasher.HashChildren(t[h-1][2*i][:], t[h-1][2*i+1][:]))
		}
	}
	return &t
}

// Root returns the root of a full tile.
func (t *Tile) Root() entry.Hash { return t[Height][0] }

// An Edge is the partial tile of each level, or nil where there is none. Together they determine the root.
type Edge [Levels]*Tile

// Root returns the root of the tree whose right edge this is.
func (e *Edge) Root() entry.Hash {
	var peaks []entry.Hash
	for _, t := range e {
		if t == nil {
			continue
		}
		for width := uint(len(t[0])); width != 0; width &= width - 1 {
			row := t[bits.TrailingZeros(width)]
			peaks = append(peaks, row[len(row)-1])
		}
	}
	return Fold(peaks)
}

// Grow adds leaves to the edge of a tree of the given size, and returns the tiles that are new.
func (e *Edge) Grow(size uint64, leaves [][]byte) map[ID][]byte {
	var hashes [][]byte
	for _, leaf := range leaves {
		hashes = append(hashes, rfc6962.DefaultHasher.HashLeaf(leaf))
	}
	files := map[ID][]byte{}
	for level := uint64(0); len(hashes) > 0; level++ {
		id := Last(level, size)
		var row, above [][]byte
		for i := range id.Width {
			row = append(row, e[level][0][i][:])
		}
		for part := range slices.Chunk(append(row, hashes...), Width) {
			id.Width, e[level] = len(part), New(part)
			files[id] = Join(e[level][0])
			if id.Index++; id.Width == Width {
				root := e[level].Root()
				above, e[level] = append(above, root[:]), nil
			}
		}
		hashes = above
	}
	return files
}

// Fold returns the root over the perfect subtrees that make up a tree, given from the smallest to the largest.
func Fold(peaks []entry.Hash) entry.Hash {
	if len(peaks) == 0 {
		return entry.Hash(rfc6962.DefaultHasher.EmptyRoot())
	}
	root := peaks[0][:]
	for i := 1; i < len(peaks); i++ {
		root = rfc6962.DefaultHasher.HashChildren(peaks[i][:], root)
	}
	return entry.Hash(root)
}
