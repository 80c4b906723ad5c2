package testkit

import (
	"context"
	"io/fs"

	"github.com/transparency-dev/tessera/api/layout"
	"golang.org/x/mod/sumdb/tlog"
)

// Files is a log as static files, by path.
type Files map[string][]byte

// ReadFile makes them a log's source.
func (f Files) ReadFile(_ context.Context, path string, _ int) ([]byte, error) {
	if data, ok := f[path]; ok {
		return data, nil
	}
	return nil, fs.ErrNotExist
}

// Files lays the log out with x/mod's tile code, which shares nothing with the reader's.
func (l *Log) Files() Files {
	f := Files{"checkpoint": l.Checkpoint()}
	var stored []tlog.Hash
	reader := tlog.HashReaderFunc(func(indexes []int64) (hashes []tlog.Hash, _ error) {
		for _, i := range indexes {
			hashes = append(hashes, stored[i])
		}
		return hashes, nil
	})
	size := uint64(len(l.Leaves))
	for i, leaf := range l.Leaves {
		stored = append(stored, Must(tlog.StoredHashes(int64(i), leaf, reader))...)
		path := layout.EntriesPathForLogIndex(uint64(i), size)
		f[path] = append(append(f[path], byte(len(leaf)>>8), byte(len(leaf))), leaf...)
	}
	for _, tile := range tlog.NewTiles(8, 0, int64(size)) {
		f[layout.TilePath(uint64(tile.L), uint64(tile.N), uint8(tile.W))] = Must(tlog.ReadTileData(tile, reader))
	}
	return f
}
