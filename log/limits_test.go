package log_test

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"io/fs"
	"maps"
	"net/http"
	"slices"
	"testing"

	"github.com/transparency-dev/merkle/rfc6962"
	"github.com/transparency-dev/tessera/api/layout"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/entrybundle"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/log"
	"github.com/rollcall-log/rollcall/log/internal/tile"
)

// uniform returns the hash at each level of a tree whose leaves are all the same.
func uniform(leaf []byte) (levels [64][]byte) {
	levels[0] = rfc6962.DefaultHasher.HashLeaf(leaf)
	for i := 1; i < len(levels); i++ {
		levels[i] = rfc6962.DefaultHasher.HashChildren(levels[i-1], levels[i-1])
	}
	return levels
}

func compressed(t *testing.T, f files) log.Source {
	return serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		z := testkit.Must(gzip.NewWriterLevel(w, gzip.BestSpeed))
		defer z.Close()
		_, _ = z.Write(f[r.URL.Path[1:]])
	})
}

func TestTheLargestTileAndBundle(t *testing.T) {
	leaf := make([]byte, 65535)
	hashes := uniform(leaf)
	head := entry.Head{Size: 256, Root: entry.Hash(hashes[8])}
	whole := files{
		"tile/entries/000": entrybundle.Encode(slices.Repeat([][]byte{leaf}, 256)),
		"tile/0/000":       bytes.Repeat(hashes[0], 256),
		"tile/1/000.p/1":   hashes[8],
	}
	if leaves, err := readAll(t.Context(), log.NewTree(compressed(t, whole), head)); len(leaves) != 256 {
		t.Fatalf("got %d leaves and %v", len(leaves), err)
	}
	for path, data := range whole {
		longer := maps.Clone(whole)
		longer[path] = slices.Concat(data, []byte{0})
		site := compressed(t, longer)
		// A longer file would be wrong in any case, so this also checks that the reading stops.
		watched := sourceFunc(func(name string, limit int) ([]byte, error) {
			data, err := site.ReadFile(t.Context(), name, limit)
			if limit != len(whole[name]) || (err != nil) != (name == path) {
				t.Errorf("%s was read with a limit of %d bytes, and gave %v", name, limit, err)
			}
			return data, err
		})
		wantTileError(t, second(readAll(t.Context(), log.NewTree(watched, head))), log.TileError{Path: path})
	}
}

func TestTheCacheDropsTheLeastRecentlyUsedTile(t *testing.T) {
	// With 2¹⁹ leaves there are 2,048 tiles at the bottom, and 8 full ones above them.
	hashes, reads := uniform(nil), map[string]int{}
	tree := log.NewTree(sourceFunc(func(path string, limit int) ([]byte, error) {
		id, ok := tile.ParsePath(path)
		if !ok {
			return nil, fs.ErrNotExist
		}
		reads[path]++
		return bytes.Repeat(hashes[id.Level*tile.Height], limit/sha256.Size), nil
	}), entry.Head{Size: 1 << 19, Root: entry.Hash(hashes[19])})
	use := func(index uint64, wantReads int) {
		t.Helper()
		testkit.Must(tree.Tile(t.Context(), 0, index))
		if got := reads[layout.TilePath(0, index, 0)]; got != wantReads {
			t.Fatalf("tile %d has been read %d times, want %d", index, got, wantReads)
		}
	}
	// These have four parents, which makes 1,024.
	const most = 1020
	for index := range uint64(most) {
		use(index, 1)
	}
	use(0, 1)
	use(most, 1)
	use(0, 1)
	use(2, 1)
	use(1, 2)
}
