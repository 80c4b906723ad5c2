package proxy

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/canned"
	"github.com/rollcall-log/rollcall/internal/safeguard"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

type safeguardFunc func(safeguard.Input) (safeguard.Finding, error)

func (f safeguardFunc) Check(_ context.Context, in safeguard.Input) (safeguard.Finding, error) {
	return f(in)
}

// onReply replaces the rig's safeguards with one that passes every prompt.
func (r *rig) onReply(check func() (safeguard.Finding, error)) {
	r.proxy.safeguards = []namedSafeguard{{name: "odd", on: both, Safeguard: safeguardFunc(func(in safeguard.Input) (safeguard.Finding, error) {
		if in.On == safeguard.OnPrompt {
			return safeguard.Finding{Result: safeguard.Pass}, nil
		}
		return check()
	})}}
}

func TestBrokenSafeguardFailsClosed(t *testing.T) {
	for _, check := range []func() (safeguard.Finding, error){
		func() (safeguard.Finding, error) { panic(denied) },
		func() (safeguard.Finding, error) { return safeguard.Finding{}, nil },
		func() (safeguard.Finding, error) {
			return safeguard.Finding{Result: safeguard.Pass}, errors.New("broken")
		},
	} {
		r := newRig(t, canned.Handler())
		r.onReply(check)
		if a := r.chat(ask("Say: "+denied, true), 500, entry.Failed); a.verdicts() != "odd prompt pass, odd reply error" {
			t.Errorf("verdicts: %s", a.verdicts())
		}
	}
}

func TestLongestRequest(t *testing.T) {
	timesOut := func(t *testing.T, r *rig, verdicts string) {
		start := time.Now()
		a := r.chat(ask("Hello", true), 504, entry.Failed)
		if took := time.Since(start); took != 5*time.Minute-time.Second || a.verdicts() != verdicts {
			t.Errorf("after %v: %s", took, a.verdicts())
		}
	}
	synctest.Test(t, func(t *testing.T) {
		timesOut(t, newTimedRig(t, stalling(make(chan struct{}, 1))), "watch prompt pass, deny prompt pass")
	})
	synctest.Test(t, func(t *testing.T) {
		r := newTimedRig(t, canned.Handler())
		r.onReply(func() (safeguard.Finding, error) {
			<-t.Context().Done() // deaf to the request's own context
			return safeguard.Finding{Result: safeguard.Pass}, nil
		})
		timesOut(t, r, "odd prompt pass, odd reply error")
	})
}

func TestClientHangsUp(t *testing.T) {
	reached := make(chan struct{})
	r := newRig(t, stalling(reached))
	ctx, hangUp := context.WithCancel(t.Context())
	go func() { <-reached; hangUp() }()
	if a, err := r.try(ctx, http.MethodPost, chatPath, ask("Hello", true)); err == nil {
		t.Fatalf("got %+v", a)
	}
	receipt := <-r.roll.finished
	if receipt.Record.Outcome != entry.Aborted || receipt.Opening(entry.PartPrompt) == nil || receipt.Opening(entry.PartReply) != nil {
		t.Errorf("got %+v", receipt)
	}
}

func TestShutdown(t *testing.T) {
	reached := make(chan struct{})
	r := newRig(t, stalling(reached))
	go func() { <-reached; close(r.roll.abort) }()
	for range 2 { // the second is aborted from the start
		if a := r.chat(ask("Hello", true), 503, entry.Aborted); a.errorCode() != "shutting_down" || r.asked.Load() != 1 {
			t.Errorf("got %s after %d upstream requests", a.body, r.asked.Load())
		}
	}
}

func TestNothingIsReleasedWithoutAReceipt(t *testing.T) {
	r := newRig(t, canned.Handler())
	r.roll.finishErr = errors.New("cannot sign")
	if a, err := r.try(t.Context(), http.MethodPost, chatPath, ask("Hello", false)); !errors.Is(err, io.EOF) {
		t.Errorf("got %+v, %v", a, err)
	}
}

func TestStrictMode(t *testing.T) {
	for _, request := range []string{ask("Hello", false), ask("Hello", true), ask(denied, false), "not JSON"} {
		for _, logged := range []error{nil, errors.New("gave up")} {
			synctest.Test(t, func(t *testing.T) {
				r := newTimedRig(t, canned.Handler(), func(o *Options) { o.Declaration.Strict = true })
				conn := r.dial()
				req := testkit.Must(http.NewRequest(http.MethodPost, r.url+chatPath, strings.NewReader(request)))
				req.Close = true
				_ = req.Write(conn)
				var received syncBuffer
				go func() { _, _ = io.Copy(&received, conn) }()

				time.Sleep(time.Hour)
				if r.roll.finishes.Load() != 1 || received.String() != "" {
					t.Fatalf("before its record was logged, the client got %q", received.String())
				}
				r.roll.logged <- logged
				synctest.Wait()
				got, receipt := received.String(), <-r.roll.finished
				if (logged == nil && !strings.Contains(got, receipt.Base64())) || (logged != nil && got != "") {
					t.Errorf("Logged gave %v, and the client got %q", logged, got)
				}
			})
		}
	}
}

func TestConcurrentRequestsKeepTheirOwnReceipts(t *testing.T) {
	r := newRig(t, canned.Handler())
	requests, answers := make([]string, 32), make([]*answer, 32)
	var clients sync.WaitGroup
	for i := range requests {
		requests[i] = ask("Say: "+strings.Repeat("la", i), i%2 == 0)
		clients.Go(func() { answers[i] = testkit.Must(r.try(t.Context(), http.MethodPost, chatPath, requests[i])) })
	}
	clients.Wait()
	for i, a := range answers {
		r.verify(requests[i], a, 200, entry.Served)
	}
}
