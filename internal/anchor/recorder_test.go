package anchor

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/internal/testkit/rekortest"
	"github.com/rollcall-log/rollcall/policy"
)

func (w *world) open() (*Recorder, error) {
	return Open(w.dir, w.policy, w.rekor, func(context.Context) ([]byte, error) {
		if w.shown != nil {
			return w.shown, nil
		}
		return w.log.Checkpoint(), w.unread
	})
}

// catchUp starts a recorder, and wants it to store anchors of these sizes.
func (w *world) catchUp(want error, sizes ...uint64) {
	w.Helper()
	r := testkit.Must(w.open())
	defer r.Close()
	stored, err := r.CatchUp(w.Context())
	var got []uint64
	for _, s := range stored {
		got = append(got, testkit.Must(testkit.Must(Load(s.Path)).Verify(w.policy, w.rekor.keys)).Size)
	}
	if !errors.Is(err, want) || !slices.Equal(got, sizes) {
		w.Fatalf("stored the sizes %v with the error %v, want %v and %v", got, err, sizes, want)
	}
}

// holds wants that many anchors, and no entry in Rekor without one.
func (w *world) holds(want int) {
	w.Helper()
	if got := testkit.Must(Numbers(w.dir)); len(got) != want || w.server.Size() != want {
		w.Errorf("the folder has %v and Rekor %d entries, want %d", got, w.server.Size(), want)
	}
}

func TestEachTreeIsAnchoredOnce(t *testing.T) {
	w := newWorld(t)
	for _, size := range []uint64{0, 1, 256, 257} {
		w.grow(int(size))
		w.catchUp(nil, size)
		w.log.Now = w.log.Now.Add(time.Minute)
		w.catchUp(nil)
	}
	w.holds(4)
}

func TestWhatTheLogShows(t *testing.T) {
	w := newWorld(t)
	old := w.log.Checkpoint()
	w.grow(1)
	w.catchUp(nil, 1)
	w.unread = io.ErrUnexpectedEOF
	w.catchUp(errUnread)
	w.shown = old
	w.catchUp(ErrBehind)
	w.grow(2)
	w.shown = w.log.Key.SignCheckpoint(w.log.Head())
	w.catchUp(policy.ErrQuorum)
	w.holds(1)

	fork := testkit.NewLog(3)
	fork.Append([]byte("another history"))
	w.shown = fork.Checkpoint()
	w.catchUp(nil, 1)
	w.holds(2)
}

func reply(status int, body string) rekortest.Fault {
	return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

// rewriting takes the entry, and changes the answer.
func rewriting(from, to string) rekortest.Fault {
	return func(w http.ResponseWriter, r *http.Request, honest http.Handler) {
		answer := httptest.NewRecorder()
		honest.ServeHTTP(answer, r)
		w.WriteHeader(answer.Code)
		_, _ = w.Write(bytes.Replace(answer.Body.Bytes(), []byte(from), []byte(to), 1))
	}
}

func TestAFaultOfRekorLosesNothing(t *testing.T) {
	for name, c := range map[string]struct {
		fault rekortest.Fault
		want  error
	}{
		"down":              {rekortest.Down, ErrUnavailable},
		"a page":            {reply(http.StatusCreated, "<html>"), ErrUnavailable},
		"no entry":          {reply(http.StatusCreated, "{}"), ErrUnavailable},
		"an empty entry":    {reply(http.StatusCreated, `{"00": {}}`), ErrUnavailable},
		"a bare conflict":   {reply(http.StatusConflict, "{}"), ErrUnavailable},
		"no proof":          {rewriting("inclusionProof", "nothing"), ErrUnavailable},
		"too long":          {rewriting("{", strings.Repeat(" ", maxReplySize)+"{"), ErrUnavailable},
		"an unsigned time":  {rewriting(`"integratedTime":17`, `"integratedTime":16`), ErrNotRecorded},
		"an unsigned state": {rewriting(`rekor.example - 1`, `rekor.example - 2`), ErrNotRecorded},
		"a lost answer": {func(w http.ResponseWriter, r *http.Request, honest http.Handler) {
			honest.ServeHTTP(httptest.NewRecorder(), r)
			w.WriteHeader(http.StatusGatewayTimeout)
		}, ErrUnavailable},
		"a redirect": {func(w http.ResponseWriter, r *http.Request, honest http.Handler) {
			if r.URL.RawQuery == "" {
				http.Redirect(w, r, "?moved", http.StatusTemporaryRedirect)
			} else {
				honest.ServeHTTP(w, r)
			}
		}, ErrUnavailable},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.server.Inject(c.fault)
			w.grow(1)
			w.catchUp(c.want)
			w.server.Inject(nil)
			w.grow(2)
			w.catchUp(nil, 1, 2)
			w.holds(2)
		})
	}
}

func TestAKillAfterAnAnchorIsStoredRepeatsNothing(t *testing.T) {
	w := newWorld(t)
	w.catchUp(nil, 0)
	if err := os.WriteFile(filepath.Join(w.dir, pendingFile), w.log.Checkpoint(), 0o600); err != nil {
		t.Fatal(err)
	}
	w.catchUp(nil)
	w.holds(1)
}

func TestAFolderThatCannotBeResumed(t *testing.T) {
	w := newWorld(t)
	w.catchUp(nil, 0)
	w.grow(1)
	w.catchUp(nil, 1)
	refused := func(phrase string) {
		t.Helper()
		_, err := w.open()
		wantError(t, err, phrase)
	}
	first := testkit.Must(w.open())
	refused("is writing to")
	first.Close()
	w.rekor = newWorld(t).rekor
	refused("keep the old ones listed")
	os.Remove(filepath.Join(w.dir, FileName(1)))
	refused("lacks " + FileName(1))
}

func TestRunOutlastsOutagesButNotItsFolder(t *testing.T) {
	w := newWorld(t)
	r := testkit.Must(w.open())
	defer r.Close()
	w.server.Inject(rekortest.Down)
	var failures, stored int
	err := r.Run(t.Context(), time.Nanosecond, Progress{
		Failed: func(error) {
			if failures++; failures == 3 {
				w.server.Inject(nil)
			}
		},
		Stored: func(*Stored) {
			if stored++; stored == 2 {
				os.RemoveAll(w.dir)
			}
			w.grow(stored)
		},
	})
	if !errors.Is(err, os.ErrNotExist) || failures != 3 || stored != 2 || w.server.Size() != 2 {
		t.Errorf("got %v after %d failures and %d anchors", err, failures, stored)
	}
}

func TestAProxysPageIsReportedByItsStatus(t *testing.T) {
	w := newWorld(t)
	w.server.Inject(func(rw http.ResponseWriter, _ *http.Request, _ http.Handler) {
		http.Error(rw, "no upstream", http.StatusBadGateway)
	})
	_, err := w.rekor.Record(t.Context(), w.log.Checkpoint())
	if wantError(t, err, "status 502"); !IsOutage(err) {
		t.Errorf("%v is no outage", err)
	}
}
