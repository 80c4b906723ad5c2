// Package tile encodes, decodes and hashes C2SP tiles and entry bundles. It does no I/O.
package tile

import (
	"crypto/sha256"
	"strings"

	"github.com/transparency-dev/tessera/api/layout"
	"golang.org/x/crypto/cryptobyte"

	"github.com/rollcall-log/rollcall/entry"
)

const (
	// Height is how many levels of the tree one tile spans.
	Height = layout.TileHeight
	// Width is how many hashes a full tile has, and how many leaves a full bundle has.
	Width = layout.TileWidth
	// Levels is how many levels of tiles the largest tree has.
	Levels = 64 / Height

	// maxPathLength is above that of any tile in the largest tree.
	maxPathLength = 64
)

// An ID names a tile, or at level 0 with Bundle set, the bundle under it.
type ID struct {
	Level, Index uint64
	Width        int
	Bundle       bool
}

// At returns a tile's ID in a tree of the given size. Its width is 0 if the tree does not reach it.
func At(level, index, size uint64) ID {
	id := ID{Level: level, Index: index}
	switch hashes := size >> (level * Height); {
	case index < hashes/Width:
		id.Width = Width
	case index == hashes/Width:
		id.Width = int(hashes % Width)
	}
	return id
}

// Last returns the ID of the partial tile at a level. Its width is 0 if the level has none.
func Last(level, size uint64) ID { return At(level, size>>(level*Height)/Width, size) }

// Path returns the path of the file under the log's prefix.
func (id ID) Path() string {
	partial := uint8(id.Width % Width)
	if id.Bundle {
		return layout.EntriesPath(id.Index, partial)
	}
	return layout.TilePath(id.Level, id.Index, partial)
}

// ParsePath accepts only the one spelling of a tile's or a bundle's path.
func ParsePath(path string) (ID, bool) {
	if len(path) > maxPathLength {
		return ID{}, false
	}
	var id ID
	level, index, _ := strings.Cut(strings.TrimPrefix(path, "tile/"), "/")
	if level == "entries" {
		id.Bundle, level = true, "0"
	}
	var partial uint8
	var err error
	if id.Level, id.Index, partial, err = layout.ParseTileLevelIndexPartial(level, index); err != nil {
		return ID{}, false
	}
	if id.Width = int(partial); partial == 0 {
		id.Width = Width
	}
	return id, id.Level < Levels && id.Path() == path
}

// MaxSize returns the size of the largest valid file.
func (id ID) MaxSize() int {
	if id.Bundle {
		return id.Width * (2 + entry.MaxSize)
	}
	return id.Width * sha256.Size
}

// Split returns the hashes or leaves of a file, or false unless it has exactly id.Width of them.
func (id ID) Split(data []byte) ([][]byte, bool) {
	items := make([][]byte, id.Width)
	rest := cryptobyte.String(data)
	for i := range items {
		size := uint16(sha256.Size)
		if id.Bundle && !rest.ReadUint16(&size) {
			return nil, false
		}
		if len(rest) < int(size) {
			return nil, false
		}
		items[i], rest = rest[:size:size], rest[size:]
	}
	return items, rest.Empty()
}

// Join encodes the hashes of a tile.
func Join(hashes []entry.Hash) []byte {
	data := make([]byte, 0, len(hashes)*sha256.Size)
	for i := range hashes {
		data = append(data, hashes[i][:]...)
	}
	return data
}
