package log_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/log"
	"github.com/rollcall-log/rollcall/policy"
)

func serve(t *testing.T, h http.HandlerFunc) log.Source {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return testkit.Must(log.NewSource(server.URL))
}

func TestReadsALogWrittenByTessera(t *testing.T) {
	dir, ctx := testkit.Data(t, "tiled-log"), t.Context()
	trusted := testkit.Must(policy.ParseLog([]byte(
		"log example.com/log/testdata+33d7b496+AeHTu4Q3hEIMHNqc6fASMsq3rKNx280NI+oO5xCFkkSx\nquorum none\n")))
	server := httptest.NewServer(http.StripPrefix("/a/prefix", http.FileServer(http.Dir(dir))))
	defer server.Close()
	for _, location := range []string{dir, server.URL + "/a/prefix", server.URL + "/a/prefix/"} {
		src := testkit.Must(log.NewSource(location))
		newest := log.NewTree(src, testkit.Must(trusted.Open(testkit.Must(log.ReadCheckpoint(ctx, src)))).Head)
		for size := range uint64(16) {
			signed := testkit.Must(src.ReadFile(ctx, fmt.Sprintf("checkpoint.%d", size), policy.MaxCheckpointSize))
			head := testkit.Must(trusted.Open(signed)).Head
			tree := log.NewTree(src, head)
			leaves := testkit.Must(readAll(ctx, tree))
			if uint64(len(leaves)) != size || testkit.Must(newest.RootAt(ctx, size)) != head.Root {
				t.Fatalf("%s: size %d has %d leaves, or is no prefix of the newest", location, size, len(leaves))
			}
			for i := range size {
				inclusion := entry.Inclusion{Leaf: leaves[i], Index: i, Path: testkit.Must(tree.InclusionPath(ctx, i))}
				if err := inclusion.Verify(head); err != nil {
					t.Fatal(err)
				}
			}
		}
	}
}

func TestBadLocations(t *testing.T) {
	dir := t.TempDir()
	file := filepath.Join(dir, "checkpoint")
	if err := os.WriteFile(file, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	for location, want := range map[string]string{
		"":                            "no log is named",
		filepath.Join(dir, "absent"):  "must be a folder",
		file:                          "is a file",
		"ftp://me:secret@example.com": "http or https",
		"http://":                     "http or https",
		"http://me:secret@[::1":       "not valid",
	} {
		if _, err := log.NewSource(location); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q: got %v, want %q", location, err, want)
		}
	}
}

func TestFolder(t *testing.T) {
	dir, ctx := t.TempDir(), t.Context()
	if err := os.CopyFS(dir, fstest.MapFS{"log/tile/0/000": {Data: []byte("12345")}, "outside": {}}); err != nil {
		t.Fatal(err)
	}
	src := testkit.Must(log.NewSource(filepath.Join(dir, "log")))
	if data, err := src.ReadFile(ctx, "tile/0/000", 5); string(data) != "12345" {
		t.Errorf("at the limit: got %q and %v", data, err)
	}
	if _, err := src.ReadFile(ctx, "tile/0/000", 4); err == nil || !strings.Contains(err.Error(), "limit of 4 bytes") {
		t.Errorf("over the limit: got %v", err)
	}
	for _, path := range []string{"checkpoint", "tile", "tile/0/000/1"} {
		if _, err := src.ReadFile(ctx, path, 5); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%s: got %v", path, err)
		}
	}
	if _, err := src.ReadFile(ctx, "../outside", 5); err == nil {
		t.Error("a file outside the folder was read")
	}
}

func TestFailuresAreNotWrongTiles(t *testing.T) {
	hangUp := func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }
	for name, h := range map[string]http.HandlerFunc{
		"500":     func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusInternalServerError) },
		"429":     func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTooManyRequests) },
		"hang up": hangUp,
		"cut short": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", "32")
			fmt.Fprint(w, "half")
		},
		"bad gzip": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Encoding", "gzip")
			fmt.Fprint(w, "this is not compressed")
		},
	} {
		_, err := log.NewTree(serve(t, h), headAt(1)).Leaf(t.Context(), 0)
		if _, blamed := errors.AsType[*log.TileError](err); blamed || !errors.Is(err, log.ErrUnreachable) {
			t.Errorf("%s: got %v", name, err)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	silent := serve(t, func(_ http.ResponseWriter, r *http.Request) { cancel(); <-r.Context().Done() })
	if _, err := log.ReadCheckpoint(ctx, silent); !errors.Is(err, log.ErrUnreachable) || !errors.Is(err, context.Canceled) {
		t.Errorf("silence: got %v", err)
	}
	wantTileError(t, second(log.NewTree(serve(t, http.NotFound), headAt(1)).Leaf(t.Context(), 0)), log.TileError{Path: "tile/0/000.p/1", Missing: true})
}

func TestLimitsApplyAfterDecompression(t *testing.T) {
	f := filesAt(3)
	f["checkpoint"] = make([]byte, policy.MaxCheckpointSize+1)
	f["tile/0/000.p/2"] = make([]byte, 1<<20)
	src := compressed(t, f)
	if leaves, err := readAll(t.Context(), log.NewTree(src, headAt(3))); len(leaves) != 3 {
		t.Errorf("got %d leaves and %v", len(leaves), err)
	}
	if _, err := log.ReadCheckpoint(t.Context(), src); err == nil || !strings.Contains(err.Error(), "over the limit") {
		t.Errorf("got %v", err)
	}
	wantTileError(t, second(readAll(t.Context(), log.NewTree(src, headAt(2)))), log.TileError{Path: "tile/0/000.p/2"})
}

func TestErrorsLeaveOutAURLsCredentials(t *testing.T) {
	for _, status := range []int{0, http.StatusBadRequest, http.StatusForbidden, http.StatusNotFound, http.StatusBadGateway} {
		site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if _, password, _ := r.BasicAuth(); password != "s3cr3t" || r.URL.RawQuery != "token=s3cr3t" {
				t.Error("the credentials were not sent")
			}
			if status == 0 {
				panic(http.ErrAbortHandler)
			}
			w.WriteHeader(status)
		}))
		_, err := log.ReadCheckpoint(t.Context(), testkit.Must(log.NewSource(strings.Replace(site.URL, "//", "//s3cr3t:s3cr3t@", 1)+"?token=s3cr3t")))
		site.Close()
		if text := fmt.Sprint(err); strings.Contains(text, "s3cr3t") || !strings.Contains(text, site.URL+"/checkpoint") {
			t.Errorf("status %d: %v", status, err)
		}
	}
}

func TestPlainHTTPToALogWithTLSIsExplained(t *testing.T) {
	site := httptest.NewTLSServer(http.NotFoundHandler())
	defer site.Close()
	_, err := log.ReadCheckpoint(t.Context(), testkit.Must(log.NewSource("http://"+site.Listener.Addr().String())))
	if !errors.Is(err, log.ErrUnreachable) || !strings.Contains(err.Error(), "write https://") {
		t.Error(err)
	}
}
