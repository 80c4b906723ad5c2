package probe

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rollcall-log/rollcall/internal/chat"
	"github.com/rollcall-log/rollcall/internal/prompts"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/verify"
)

var providerURL = &url.URL{Scheme: "http", Host: "provider.example"}

// serving answers each request from memory.
func serving(body func() []byte) *endpoint {
	return &endpoint{url: providerURL, timeout: time.Hour, transport: transportFunc(func(*http.Request) (*http.Response, error) {
		return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(bytes.NewReader(body()))}, nil
	})}
}

func TestResponseLimit(t *testing.T) {
	body := make([]byte, verify.MaxBodySize+1)
	for size, broken := range map[int]string{verify.MaxBodySize: "", verify.MaxBodySize + 1: "it is over the limit of 50331648 bytes"} {
		a := serving(func() []byte { return body[:size] }).ask(t.Context(), http.MethodPost, "/", http.Header{}, nil)
		if a.Broken != broken || len(a.Body) != size {
			t.Errorf("%d bytes gave %d, and %q", size, len(a.Body), a.Broken)
		}
	}
}

func TestRepeatedReplyLimit(t *testing.T) {
	for size, turns := range map[int]int{maxRepeatedReply: 3, maxRepeatedReply + 1: 1} {
		c := newCustomer(Options{Prompts: prompts.Traffic{{"one", "two"}}, APIs: []*chat.API{chat.Completions}})
		talk := c.next(nil)
		talk.stream = false
		c.resume(talk, fmt.Appendf(nil, `{"choices":[{"index":0,"message":{"role":"assistant","content":%q},"finish_reason":"stop"}]}`, strings.Repeat("a", size)))
		if got := len(c.next(nil).history); got != turns {
			t.Errorf("after a reply of %d bytes, the next request has %d turns", size, got)
		}
	}
}

func TestKeptResponseLimit(t *testing.T) {
	for _, size := range []int{maxKeptBody, maxKeptBody + 1} {
		r, body := newRig(t), strings.Repeat("a", size)
		r.host = func(a *reply) { a.replace(http.StatusOK, body) }
		r.send(1)
		dir := r.expect("samples=1 bypass/no-receipt=1").Observations[0].Evidence
		if kept := r.read(dir, "response.txt"); string(kept) != body[:maxKeptBody] || !bytes.Contains(r.read(dir, "probe.json"), fmt.Append(nil, `"response_size": `, size)) {
			t.Errorf("%d of %d bytes are kept", len(kept), size)
		}
	}
}

func TestInFlightLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var arrived atomic.Int32
		release := make(chan struct{})
		holding := serving(func() []byte {
			arrived.Add(1)
			<-release
			return nil
		})
		p := testkit.Must(Open(Options{Policy: testkit.NewLog(1).Trust(), URL: providerURL, Transport: holding.transport,
			Prompts: prompts.Traffic{{"Hi"}}, Models: []string{"m"}, Dir: t.TempDir()}))
		done := make(chan error)
		go func() { done <- p.sendAll(t.Context(), maxInFlight+1, 0) }()
		for want := int32(maxInFlight); want <= maxInFlight+1; want++ {
			if synctest.Wait(); arrived.Load() != want {
				t.Errorf("%d probes have arrived, want %d", arrived.Load(), want)
			}
			release <- struct{}{}
		}
		close(release)
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
}

func TestOpenProbesLimit(t *testing.T) {
	r, waiting := newRig(t), &record{Stage: following}
	for n := range MaxOpen - 1 {
		r.ledger.open[fmt.Sprint(n)] = waiting
	}
	if r.send(2); len(r.replies) != 1 {
		t.Errorf("with room for one, %d were sent", len(r.replies))
	}
	delete(r.ledger.open, "0")
	if r.send(2); len(r.replies) != 2 {
		t.Errorf("once another had ended, %d were sent in all", len(r.replies))
	}
}

func TestListedModelsLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var prefix string
		var listed int
		e := serving(func() []byte {
			var items []string
			for n := range listed {
				items = append(items, fmt.Sprintf(`{"id":"%s%d"}`, prefix, n+1))
			}
			return []byte(`{"data":[` + strings.Join(items, ",") + "]}")
		})
		last := func(want string) {
			t.Helper()
			if got := testkit.Must(e.listModels(t.Context(), chat.Completions)); got[len(got)-1] != want {
				t.Errorf("the last of %d models is %s, want %s", len(got), got[len(got)-1], want)
			}
		}
		prefix, listed = "old-", maxModels
		last("old-1000")
		prefix, listed = "new-", maxModels+1
		time.Sleep(modelsLife - 1)
		last("old-1000")
		time.Sleep(time.Nanosecond)
		last("new-1000")
	})
}

func TestKeptErrorsLimit(t *testing.T) {
	r := newRig(t)
	r.host = func(a *reply) { a.replace(http.StatusServiceUnavailable, "Busy.") }
	r.send(keptErrors)
	r.look()
	before := r.list(errorsDir)
	r.send(1)
	r.look()
	if after := r.list(errorsDir); len(before) != keptErrors || len(after) != keptErrors || after[0] == before[0] {
		t.Errorf("%d errors were kept, and then %d from %s on", len(before), len(after), after[0])
	}
}

func TestOwnSafeguardsLimit(t *testing.T) {
	text := "safeguards:\n"
	for n := 1; n <= maxSafeguards+1; n++ {
		if text += fmt.Sprintf("  - {name: s%d, type: rules, deny: [a]}\n", n); n < maxSafeguards {
			continue
		}
		if _, err := LoadScreen(save(t, "own.yaml", text)); (err == nil) != (n == maxSafeguards) || (err != nil && !strings.Contains(err.Error(), "limit of 64")) {
			t.Errorf("%d safeguards gave %v", n, err)
		}
	}
}
