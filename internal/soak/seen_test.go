//go:build services && linux

package soak

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"strconv"
	"sync"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/rollcall-log/rollcall/internal/alert"
	"github.com/rollcall-log/rollcall/internal/canned"
)

// seen is what the test overhears between the processes.
type seen struct {
	t  *testing.T
	mu sync.Mutex
	// signed has each checkpoint that the log showed to a witness, whether or not it was ever published.
	signed   map[string]bool
	cosigned map[*party]uint64
	alerts   map[string]alert.Alert
	// forwarded counts the requests that reached the model, by the process id of their guard.
	forwarded map[int]uint64
}

func newSeen(t *testing.T) *seen {
	return &seen{t: t, signed: map[string]bool{}, cosigned: map[*party]uint64{}, alerts: map[string]alert.Alert{}, forwarded: map[int]uint64{}}
}

func (s *seen) locked(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
}

// keepBody reads a request's body, and leaves it readable. It fails if the sender was killed.
func keepBody(r *http.Request) ([]byte, bool) {
	body, err := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	return body, err == nil
}

// witness stands before one, and checks that it never forgets what it has cosigned.
func (s *seen) witness(p *party) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, whole := keepBody(r)
		_, checkpoint, isUpdate := bytes.Cut(body, []byte("\n\n"))
		var before uint64
		s.locked(func() {
			if before = s.cosigned[p]; whole && isUpdate {
				s.signed[string(checkpoint)] = true
			}
		})
		address := p.address()
		if !whole || address == "" {
			panic(http.ErrAbortHandler)
		}
		proxy, reply := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: address}), httptest.NewRecorder()
		proxy.ErrorHandler = func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) }
		proxy.ServeHTTP(reply, r)
		if isUpdate && reply.Code == http.StatusOK {
			var old, size uint64
			var origin string
			_, oldErr := fmt.Sscanf(string(body), "old %d", &old)
			_, sizeErr := fmt.Sscan(string(checkpoint), &origin, &size)
			if oldErr != nil || sizeErr != nil || old < before {
				s.t.Errorf("%s had cosigned size %d, and accepted\n%s", p.name, before, body)
			}
			s.locked(func() { s.cosigned[p] = max(s.cosigned[p], size) })
		}
		w.Header().Set("Content-Type", reply.Header().Get("Content-Type"))
		w.WriteHeader(reply.Code)
		_, _ = reply.Body.WriteTo(w)
	}
}

const promptFormat = "Hello from process %d"

var prompted = regexp.MustCompile(`Hello from process (\d+)`)

func (s *seen) model() http.HandlerFunc {
	model := canned.Handler()
	return func(w http.ResponseWriter, r *http.Request) {
		body, _ := keepBody(r)
		if found := prompted.FindSubmatch(body); found != nil {
			id, _ := strconv.Atoi(string(found[1]))
			s.locked(func() { s.forwarded[id]++ })
		}
		model.ServeHTTP(w, r)
	}
}

func (s *seen) alert(_ http.ResponseWriter, r *http.Request) {
	var a alert.Alert
	if body, whole := keepBody(r); !whole {
		return
	} else if err := json.Unmarshal(body, &a); err != nil {
		s.t.Errorf("the alert %s: %v", body, err)
	}
	s.locked(func() { s.alerts[r.Header.Get("webhook-id")] = a })
}
