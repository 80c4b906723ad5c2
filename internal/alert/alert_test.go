package alert

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/rollcall-log/rollcall/internal/testkit"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openIn(t *testing.T, dir string) *Ledger {
	l := testkit.Must(Open(dir, testkit.Origin, time.Now, slog.New(slog.DiscardHandler)))
	t.Cleanup(func() { l.Close() })
	return l
}

func raise(t *testing.T, l *Ledger, codes ...string) {
	t.Helper()
	check(t, l.Update(func(c *Change) {
		for _, code := range codes {
			c.Raise(code, Incident{Code: code})
		}
	}))
}

// A receiver checks signatures, and answers as it is told.
type receiver struct {
	hook   *Webhook
	server *httptest.Server
	// waits receives each pause before a retry, and retry ends it.
	waits chan time.Duration
	retry chan time.Time
	// failed is how the last round ended.
	failed *deliveryError

	mu       sync.Mutex
	answer   func(http.ResponseWriter, Alert)
	ids, got []string
}

func newReceiver(t *testing.T) *receiver {
	secret := filepath.Join(t.TempDir(), "secret")
	check(t, CreateSecret(secret))
	verifier := testkit.Must(standardwebhooks.NewWebhook(strings.TrimSpace(string(testkit.Must(os.ReadFile(secret))))))
	r := &receiver{waits: make(chan time.Duration), retry: make(chan time.Time), answer: func(http.ResponseWriter, Alert) {}}
	r.server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		var a Alert
		body, _ := io.ReadAll(req.Body)
		if err := verifier.Verify(body, req.Header); err != nil || json.Unmarshal(body, &a) != nil || req.URL.Path != "/token" {
			t.Errorf("%s got %q: %v", req.URL, body, err)
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		r.ids, r.got = append(r.ids, req.Header.Get("webhook-id")), append(r.got, a.Data.Code+strings.TrimPrefix(a.Type, "incident"))
		r.answer(w, a)
	}))
	t.Cleanup(r.server.Close)
	r.hook = testkit.Must(NewWebhook(r.server.URL+"/token", secret))
	r.hook.after = func(d time.Duration) <-chan time.Time {
		r.waits <- d
		return r.retry
	}
	return r
}

func (r *receiver) answers(status int, header ...string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.answer = func(w http.ResponseWriter, _ Alert) {
		if len(header) > 0 {
			w.Header().Set(header[0], header[1])
		}
		w.WriteHeader(status)
	}
}

// round tries the outbox once, and wants these attempts.
func (r *receiver) round(t *testing.T, l *Ledger, want ...string) {
	t.Helper()
	r.got = nil
	r.failed = testkit.Must(l.deliverWaiting(t.Context(), r.hook))
	if !slices.Equal(r.got, want) {
		t.Errorf("the receiver got %q, want %q", r.got, want)
	}
}

func TestOneAlertForEachIncidentAndOneForItsCure(t *testing.T) {
	dir, r := t.TempDir(), newReceiver(t)
	l := openIn(t, dir)
	raise(t, l, "a", "b", "a")
	l.Close()

	l = openIn(t, dir)
	raise(t, l, "a")
	check(t, l.Update(func(c *Change) {
		if !c.Resolve("a", "cured") || c.Resolve("a", "again") || c.Resolve("never", "") {
			t.Error("only an open incident can be resolved")
		}
	}))
	raise(t, l, "a")
	r.round(t, l, "a.opened", "b.opened", "a.resolved", "a.opened")
	r.round(t, l)
	if slices.Sort(r.ids); len(slices.Compact(r.ids)) != 4 {
		t.Errorf("the ids are %q", r.ids)
	}
	got := testkit.Must(l.Incidents(1))
	if len(got) != 3 || got[0].Code != "a" || !got[0].Resolved.IsZero() || got[1].Code != "b" || got[2].Resolution != "cured" || got[0].ID == got[2].ID {
		t.Errorf("the newest incidents are %+v", got)
	}
	if c := l.Counts(); c.Open["a"] != 1 || c.Raised["a"] != 2 || c.Waiting != 0 || c.Delivered != 4 {
		t.Errorf("the counts are %+v", c)
	}
}

func TestIncidentsAreReadAgainOnlyAfterAnAlert(t *testing.T) {
	l := openIn(t, t.TempDir())
	raise(t, l, "a")
	testkit.Must(l.Incidents(1))[0].Code = "changed by a caller"
	if got := testkit.Must(l.Incidents(1)); len(got) != 1 || got[0].Code != "a" {
		t.Errorf("the incidents are %+v", got)
	}
	raise(t, l, "b")
	if got := testkit.Must(l.Incidents(1)); len(got) != 2 {
		t.Errorf("after another alert, the incidents are %+v", got)
	}
	if n := testing.AllocsPerRun(100, func() { testkit.Must(l.Incidents(1)) }); n > 1 {
		t.Errorf("asking again takes %v allocations", n)
	}
}

func TestAChangeIsStoredWholeOrNotAtAll(t *testing.T) {
	l := openIn(t, t.TempDir())
	err := l.Update(func(c *Change) {
		c.Raise("a", Incident{Code: "a"})
		c.Save("state", make(chan int))
	})
	if err == nil || l.Counts().Waiting+l.Counts().Open["a"] != 0 || testkit.Must(l.IsOpen("a")) {
		t.Errorf("got %v and %+v", err, l.Counts())
	}
	check(t, l.Update(func(c *Change) { c.Raise("a", Incident{Code: "a", Message: "not UTF-8: \xff"}) }))
	newReceiver(t).round(t, l, "a.opened")
}

func TestAnAlertKeepsItsIDAcrossFailuresAndRestarts(t *testing.T) {
	dir, r := t.TempDir(), newReceiver(t)
	l := openIn(t, dir)
	raise(t, l, "a", "b")
	for _, status := range []int{http.StatusServiceUnavailable, http.StatusTemporaryRedirect, http.StatusGone} {
		r.answers(status, "Location", r.server.URL+"/elsewhere")
		if r.round(t, l, "a.opened"); r.failed == nil || r.failed.gone != (status == http.StatusGone) {
			t.Errorf("status %d gave %v", status, r.failed)
		}
		l.Close()
		l = openIn(t, dir)
	}
	r.answers(http.StatusNoContent)
	r.round(t, l, "a.opened", "b.opened")
	if len(slices.Compact(r.ids)) != 2 {
		t.Errorf("the ids are %q", r.ids)
	}
}

func TestARefusedAlertHoldsUpOnlyItsOwnIncident(t *testing.T) {
	l, r := openIn(t, t.TempDir()), newReceiver(t)
	raise(t, l, "bad")
	check(t, l.Update(func(c *Change) { c.Resolve("bad", "cured") }))
	raise(t, l, "good")
	r.answer = func(w http.ResponseWriter, a Alert) {
		if a.Data.Code == "bad" {
			w.WriteHeader(http.StatusBadRequest)
		}
	}
	r.round(t, l, "bad.opened", "good.opened")
	r.answers(http.StatusOK)
	r.round(t, l, "bad.opened", "bad.resolved")
}

func TestRetriesBackOff(t *testing.T) {
	l, r := openIn(t, t.TempDir()), newReceiver(t)
	raise(t, l, "a")
	r.answers(http.StatusBadGateway)
	ctx, stop := context.WithCancel(t.Context())
	done := make(chan error)
	go func() { done <- l.Deliver(ctx, r.hook) }()
	for i := range 13 {
		if least, wait := min(time.Second<<i, longestRetry), <-r.waits; wait < least || wait > least*3/2 {
			t.Errorf("retry %d waits %v", i, wait)
		}
		if i == 12 {
			r.answers(http.StatusTooManyRequests, "Retry-After", "3000")
		}
		r.retry <- time.Time{}
	}
	if wait := <-r.waits; wait != 3000*time.Second {
		t.Errorf("Retry-After gave a wait of %v", wait)
	}
	stop()
	if err := <-done; err != nil || l.Counts().Waiting != 1 {
		t.Errorf("got %v and %+v", err, l.Counts())
	}
}

func TestAFailureDoesNotShowTheURL(t *testing.T) {
	l, r := openIn(t, t.TempDir()), newReceiver(t)
	raise(t, l, "a")
	r.server.Close()
	if r.round(t, l); r.failed == nil || !r.failed.busy || strings.Contains(r.failed.Error(), "token") {
		t.Errorf("got %v", r.failed)
	}
}

func TestSecretFiles(t *testing.T) {
	const secret = "MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"
	for text, ok := range map[string]bool{
		"whsec_" + secret: true, "\ufeffwhsec_" + secret + "\r\n": true, " whsec_" + secret[:8] + "\n" + secret[8:]: true,
		secret: false, "whsec_" + secret[:28]: false, "whsec_" + strings.Repeat(secret, 3): false, "whsec_!" + secret: false, "": false,
	} {
		file := filepath.Join(t.TempDir(), "secret")
		check(t, os.WriteFile(file, []byte(text), 0o600))
		hook, err := NewWebhook("https://alerts.example", file)
		if (err == nil) != ok || (err != nil && strings.Contains(err.Error(), secret[:8])) {
			t.Errorf("%q gave %v", text, err)
		}
		// The secret and this signature are the example that the reference libraries test with.
		if err == nil && testkit.Must(hook.signer.Sign("msg_p5jXN8AQM9LWM0D4loKWxJek", time.Unix(1614265330, 0), []byte(`{"test": 2432232314}`))) !=
			"v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=" {
			t.Errorf("%q signs differently", text)
		}
	}
}

func TestALaterVersionIsRefused(t *testing.T) {
	dir := t.TempDir()
	l := openIn(t, dir)
	check(t, l.store.Commit(map[string][]byte{summaryKey: []byte(`{"Version":2}`)}))
	l.Close()
	if _, err := Open(dir, testkit.Origin, time.Now, nil); err == nil || !strings.Contains(err.Error(), "upgrade") {
		t.Errorf("got %v", err)
	}
}
