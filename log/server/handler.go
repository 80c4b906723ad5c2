package server

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/transparency-dev/tessera/api/layout"

	"github.com/rollcall-log/rollcall/log/internal/engine"
	"github.com/rollcall-log/rollcall/log/internal/tile"
)

const storageDown = "this front end cannot reach the log's storage; try another, or try again later"

// Handler serves /checkpoint and /tile/… as C2SP tlog-tiles describes. It serves no tile that the published
// checkpoint does not cover, and no other file. For a folder, it goes on working after the log has stopped.
func (l *Log) Handler() http.Handler { return http.HandlerFunc(l.serve) }

func (l *Log) serve(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Cache-Control", "no-store")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Access-Control-Allow-Origin", "*")
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		header.Set("Allow", "GET, HEAD")
		http.Error(w, "a log is read with GET", http.StatusMethodNotAllowed)
		return
	}
	path, checkpoint := strings.TrimPrefix(r.URL.Path, "/"), l.served.Load()
	id, isTile := tile.ParsePath(path)
	covered := func() bool {
		return isTile && checkpoint != nil && id.Width <= tile.At(id.Level, id.Index, checkpoint.Size).Width
	}
	// A reader may have been to another front end, and must find nothing older here.
	if path == layout.CheckpointPath || (isTile && !covered()) {
		var err error
		if checkpoint, err = l.Current(r.Context()); err != nil {
			http.Error(w, storageDown, http.StatusServiceUnavailable)
			return
		}
	}
	switch {
	case path == layout.CheckpointPath && checkpoint == nil:
		http.Error(w, "the log is waiting for its witnesses to cosign its first checkpoint", http.StatusServiceUnavailable)
	case path == layout.CheckpointPath:
		header.Set("Content-Type", "text/plain; charset=utf-8")
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(checkpoint.Note))
	case covered():
		l.serveTile(w, r, path)
	default:
		http.NotFound(w, r)
	}
}

func (l *Log) serveTile(w http.ResponseWriter, r *http.Request, path string) {
	f, size, err := l.store.Open(r.Context(), path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		http.NotFound(w, r)
		return
	case temporary(err):
		http.Error(w, storageDown, http.StatusServiceUnavailable)
		return
	case err != nil:
		l.cfg.Logger.Error("a tile cannot be read", "error", err)
		http.Error(w, "the tile cannot be read", http.StatusInternalServerError)
		return
	}
	defer f.Close()
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Cache-Control", engine.CacheTiles)
	if file, ok := f.(io.ReadSeeker); ok {
		http.ServeContent(w, r, "", time.Time{}, file)
		return
	}
	// With the length stated, no cache takes a broken transfer for the file.
	w.Header().Set("Content-Length", strconv.FormatInt(size, 10))
	if r.Method == http.MethodGet {
		_, _ = io.Copy(w, f)
	}
}
