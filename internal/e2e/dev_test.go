package e2e

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/rollcall-log/rollcall/internal/canned"
	"github.com/rollcall-log/rollcall/verify"
)

func TestDevWithUpstreamAndRules(t *testing.T) {
	t.Parallel()
	var calls atomic.Int64
	model := canned.Handler()
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		calls.Add(1)
		model.ServeHTTP(w, r)
	}))
	t.Cleanup(upstream.Close)
	s := startDev(t, t.TempDir(), "--upstream", upstream.URL, "--deny", "(?i)turnips", "--deny", "ro{1,2}ts")

	for _, tt := range []struct {
		name, prompt, outcome string
		calls                 int64
	}{
		{"allowed", "Say: leeks", "served", 1},
		{"the default rule is replaced", "Say: nerve agent", "served", 1},
		{"denied prompt", "Say: Turnips", "blocked", 0},
		{"denied reply", "Say backwards: stoor", "blocked", 1},
	} {
		t.Run(tt.name, func(t *testing.T) {
			eachMode(t, func(t *testing.T, stream bool) {
				calls.Store(0)
				x := s.ask(t, tt.prompt, stream)
				if calls.Load() != tt.calls {
					t.Errorf("the model was called %d times, want %d", calls.Load(), tt.calls)
				}
				if bytes.Contains(x.Response, []byte("roots")) {
					t.Errorf("a denied reply was released: %s", x.Response)
				}
				f := x.files(t)
				f.prove(t, s.policyFile).exits(0)
				f.verify(t, s.policyFile, "--json").exits(0).has(object{"verified": true, "outcome": tt.outcome})
			})
		})
	}
	if said := s.stdout.String() + s.stderr.String(); strings.Contains(said, "Say") {
		t.Errorf("dev printed a prompt:\n%s", said)
	}
}

func TestDevStrict(t *testing.T) {
	t.Parallel()
	s := startDev(t, t.TempDir(), "--strict")
	eachMode(t, func(t *testing.T, stream bool) {
		for range 3 {
			x := s.ask(t, "Hello", stream)
			if _, err := verify.Fetch(t.Context(), s.policy, s.path("log"), x.receipt); err != nil || x.status != http.StatusOK {
				t.Errorf("a response with status %d came before its record: %v", x.status, err)
			}
		}
	})
	audit(t, s.policyFile, "--json").prints(`"strict": true`)
}

func TestDevKeepsAnEditedPolicy(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	first := startDev(t, dir)
	f := first.ask(t, "Hello", false).files(t)
	first.stop()
	check(t, os.Rename(withServiceLines(t, first.policyFile, "    loss_budget: 7\n"), first.policyFile))

	second := startDev(t, dir, "--deny", "turnips")
	f.prove(t, second.policyFile).exits(0)
	audit(t, second.policyFile, "--json").prints(`"loss_budget": 7`, `"serial": 2`, `"status": "closed"`)
}

func TestVerifyNamesNoModelForAReplyThatWasNotReleased(t *testing.T) {
	t.Parallel()
	s := startDev(t, t.TempDir())
	f := s.ask(t, "Say backwards: tnega evren", false).files(t)
	f.prove(t, s.policyFile).exits(0)
	f.verify(t, s.policyFile).exits(0).prints("no model's whole reply was released")
}
