package server

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/rollcall-log/rollcall/log/internal/tile"
)

func TestHandler(t *testing.T) {
	w := newWorld(t)
	setAll := func(set func(*testWitness)) {
		for _, witness := range w.witnesses {
			set(witness)
		}
	}
	setAll(func(witness *testWitness) { witness.inject(down) })
	l := w.open()
	want := func(method, path string, status int, contentType, caching string) {
		t.Helper()
		got := httptest.NewRecorder()
		l.Handler().ServeHTTP(got, httptest.NewRequest(method, path, nil))
		if h := got.Header(); got.Code != status || h.Get("Content-Type") != contentType || h.Get("Cache-Control") != caching {
			t.Errorf("%s %s: got %d with %v", method, path, got.Code, h)
		}
	}
	const text, binary, forGood = "text/plain; charset=utf-8", "application/octet-stream", "public, max-age=604800, immutable"
	want("GET", "/checkpoint", http.StatusServiceUnavailable, text, "no-store")

	setAll((*testWitness).heal)
	w.add(l, "published", 258)
	w.await(l, 258, 3)
	setAll(func(witness *testWitness) { witness.inject(down) })
	defer setAll((*testWitness).heal)
	w.add(l, "only stored", 1)
	w.add(l, "only stored", 253)

	want("GET", "/checkpoint", http.StatusOK, text, "no-store")
	want("HEAD", "/checkpoint", http.StatusOK, text, "no-store")
	want("POST", "/checkpoint", http.StatusMethodNotAllowed, text, "no-store")
	for _, path := range []string{"0/000", "0/001.p/2", "1/000.p/1", "entries/000", "entries/001.p/2"} {
		want("GET", "/tile/"+path, http.StatusOK, binary, forGood)
	}
	for _, path := range []string{
		"/tile/0/001.p/3", "/tile/entries/001.p/3", "/tile/0/001", "/tile/entries/001", "/tile/1/000.p/2", "/tile/0/002.p/1",
		"/", "/tile", "/tile/0/", "/tile/0/001.p", "/tile/00/000", "/0/000", "/tile/0/x000/000", "/tile/0/001.p/02", "/tile/32/000",
		"/.state/treeState", "/" + signedPath, "/tile/../.state/treeState",
	} {
		want("GET", path, http.StatusNotFound, text, "no-store")
	}
}

func FuzzTilePath(f *testing.F) {
	for _, path := range []string{"tile/0/000", "tile/entries/x001/234.p/7", "tile/7/000.p/255", "tile/0/.p", "tile/0/../000"} {
		f.Add(path)
	}
	f.Fuzz(func(t *testing.T, path string) {
		id, ok := tile.ParsePath(path)
		if ok && (!strings.HasPrefix(path, "tile/") || strings.Contains(path, "..") || id.Width < 1 || id.Width > 256) {
			t.Fatalf("%q was read as %+v", path, id)
		}
	})
}
