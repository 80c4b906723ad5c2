package verify

import (
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/rollcall-log/rollcall/internal/testkit"
)

func TestAUserFollowsFromSizeZeroOverATilesEdge(t *testing.T) {
	l := testkit.NewLog(1)
	var files atomic.Pointer[testkit.Files]
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = w.Write((*files.Load())[r.URL.Path[1:]])
	}))
	defer server.Close()
	r := newRecent(l.Trust())
	for _, size := range []uint64{0, 0, 1, 256, 257} {
		for l.Head().Size < size {
			l.Add(l.Nonce(), testkit.Verifier)
		}
		files.Store(new(l.Files()))
		if err := r.advance(t.Context(), server.URL); err != nil || r.cursor.Next != size {
			t.Fatalf("at size %d it has read %d entries, and got %v", size, r.cursor.Next, err)
		}
	}
}
