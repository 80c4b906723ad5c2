package verify

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/approval"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

func TestEnrolmentsOfALogAtTheirLimit(t *testing.T) {
	l, provider := testkit.NewLog(1), testkit.NewProvider("provider.example", "chat.example")
	r, declaration := newRecent(l.Trust(provider)), l.Add(provider.Declaration(l), provider.Key)
	r.enrolments.limit = 2
	var logged []approval.Logged
	for range 3 {
		logged = append(logged, approval.Logged{Index: l.Head().Size, Entry: provider.Enrol(l, declaration).Enrolment})
	}
	// A copy takes no room.
	for _, e := range []approval.Logged{logged[0], {Entry: logged[0].Entry, Index: 99}, logged[1], logged[2]} {
		if err := r.add(e); err != nil {
			t.Fatal(err)
		}
	}
	for i, want := range []error{nil, nil, entry.ErrUnsupported} {
		if err := r.enrolments.check(logged[i].ID, logged[i].Index); !errors.Is(err, want) {
			t.Errorf("enrolment %d: got %v", i+1, err)
		}
	}
}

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
