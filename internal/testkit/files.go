package testkit

import (
	"encoding/binary"

	"github.com/transparency-dev/tessera/api/layout"
	"golang.org/x/mod/sumdb/tlog"
)

// Files lays the log out by path, with x/mod's tile code, which shares nothing with the reader's.
func (l *Log) Files() map[string][]byte {
	files, size := map[string][]byte{layout.CheckpointPath: l.Checkpoint()}, l.Head().Size
	var stored []tlog.Hash
	reader := tlog.HashReaderFunc(func(indexes []int64) (hashes []tlog.Hash, _ error) {
		for _, i := range indexes {
			hashes = append(hashes, stored[i])
		}
		return hashes, nil
	})
	for i, leaf := range l.Leaves {
		stored = append(stored, Must(tlog.StoredHashes(int64(i), leaf, reader))...)
		path := layout.EntriesPathForLogIndex(uint64(i), size)
		files[path] = append(binary.BigEndian.AppendUint16(files[path], uint16(len(leaf))), leaf...)
	}
	for _, tile := range tlog.NewTiles(layout.TileHeight, 0, int64(size)) {
		files[layout.TilePath(uint64(tile.L), uint64(tile.N), uint8(tile.W))] = Must(tlog.ReadTileData(tile, reader))
	}
	return files
}
