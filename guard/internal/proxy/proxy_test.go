package proxy

import (
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/canned"
	"github.com/rollcall-log/rollcall/internal/safeguard"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

func TestRefusalsWithoutATicket(t *testing.T) {
	hello := ask("Hello", false)
	for _, c := range []struct {
		method, target, body string
		header               []string
		status               int
		code                 string
	}{
		{"POST", "/v1/completions", hello, nil, 404, "unknown_route"},
		{"POST", "/invocations", hello, nil, 404, "unknown_route"},
		{"POST", chatPath + "/", hello, nil, 404, "unknown_route"},
		{"POST", "/" + chatPath, hello, nil, 404, "unknown_route"},
		{"POST", "/v1/chat%2Fcompletions", hello, nil, 404, "unknown_route"},
		{"POST", chatPath + "/../../embeddings", hello, nil, 404, "unknown_route"},
		{"GET", chatPath, "", nil, 405, "method_not_allowed"},
		{"POST", modelsPath, hello, nil, 405, "method_not_allowed"},
		{"DELETE", receiptsPrefix + "x", "", nil, 405, "method_not_allowed"},
		{"GET", receiptsPrefix + newID(instance), "", nil, 404, "unknown_receipt"},
		{"POST", chatPath, strings.Repeat(" ", 64<<10+1), nil, 413, "request_too_large"},
		{"POST", chatPath + "?" + strings.Repeat("q", maxTargetBytes-len(chatPath)), hello, nil, 414, "target_too_long"},
		{"POST", chatPath + "?\xff", hello, nil, 400, "bad_target"},
		{"POST", chatPath, hello, []string{"Content-Encoding", "gzip"}, 415, "compressed_request"},
		{"POST", chatPath, hello, []string{"Content-Encoding", "identity", "Content-Encoding", "br"}, 415, "compressed_request"},
		{"POST", chatPath, hello, []string{"Rollcall-Nonce", strings.Repeat("n", 256)}, 400, "bad_nonce"},
		{"POST", chatPath, hello, []string{"Rollcall-Nonce", "a", "Rollcall-Nonce", "b"}, 400, "bad_nonce"},
	} {
		r := newRig(t, canned.Handler())
		a := r.do(c.method, c.target, c.body, c.header...)
		if a.status != c.status || a.errorCode() != c.code {
			t.Errorf("%s %.40q: got %d %s, want %d %s", c.method, c.target, a.status, a.errorCode(), c.status, c.code)
		}
		if r.roll.admitted.Load() != 0 || r.asked.Load() != 0 || a.header.Get("Rollcall-Id")+a.header.Get("Rollcall-Receipt") != "" {
			t.Errorf("%s %.40q got a ticket or reached the upstream", c.method, c.target)
		}
	}
}

func TestBodyOfUnstatedLengthIsLimited(t *testing.T) {
	r := newRig(t, canned.Handler())
	resp, err := r.client.Post(r.url+chatPath, typeJSON, io.MultiReader(strings.NewReader(strings.Repeat(" ", 64<<10+1))))
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusRequestEntityTooLarge || r.roll.admitted.Load() != 0 {
		t.Errorf("got %s", resp.Status)
	}
}

func TestFullWindow(t *testing.T) {
	r := newRig(t, canned.Handler())
	r.roll.admitErr = errors.New("the window is full")
	a := r.do(http.MethodPost, chatPath, ask("Hello", true))
	if a.status != 503 || a.errorCode() != "not_admitted" || !strings.Contains(a.body, "the window is full") ||
		a.header.Get("Retry-After") == "" || a.header.Get("Rollcall-Id") != "" || r.asked.Load() != 0 {
		t.Errorf("got %+v", a)
	}
}

func TestRequestAtEveryLimit(t *testing.T) {
	r := newRig(t, canned.Handler(), func(o *Options) { o.Config.Aliases = map[string]string{AnyModel: "big"} })
	want := entry.RequestMeta{Method: "POST", Nonce: strings.Repeat("n", maxNonceBytes), Target: chatPath + "?a=%2f&"}
	want.Target += strings.Repeat("q", maxTargetBytes-len(want.Target))
	body := strings.Replace(ask("Hello", false), "big", strings.Repeat("é", 5000), 1)
	body += strings.Repeat(" ", 64<<10-len(body))
	a := r.do(want.Method, want.Target, body, "Rollcall-Nonce", want.Nonce)
	r.verify(body, a, 200, entry.Served)
	if got := testkit.Must(entry.ParseRequestMeta(a.receipt.Opening(entry.PartRequest).Meta)); got != want {
		t.Errorf("the request's meta is %+v", got)
	}
	if a.details.Model != strings.Repeat("é", 126)+"…" || len(a.receipt.Base64()) > 4000 {
		t.Errorf("a receipt of %d bytes names the model %q", len(a.receipt.Base64()), a.details.Model)
	}
}

func TestReceiptsAreKeptForAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newTimedRig(t, canned.Handler(), func(o *Options) { o.Config.MaxReceipts = 2 })
		var ids []string
		for range 3 {
			time.Sleep(100 * time.Second)
			ids = append(ids, r.chat(ask("Hello", true), 200, entry.Served).header.Get("Rollcall-Id"))
		}
		for _, step := range []struct {
			wait time.Duration
			want []int
		}{{499 * time.Second, []int{404, 200, 200}}, {time.Second, []int{404, 404, 200}}, {100 * time.Second, []int{404, 404, 404}}} {
			time.Sleep(step.wait)
			for i, id := range ids {
				if a := r.do(http.MethodGet, receiptsPrefix+id, ""); a.status != step.want[i] || a.header.Get("Cache-Control") != "no-store" {
					t.Errorf("receipt %d: got %d, want %v", i, a.status, step.want)
				}
			}
		}
	})
}

func (r *rig) dial() net.Conn {
	conn := testkit.Must(r.client.Transport.(*http.Transport).DialContext(r.t.Context(), "", ""))
	r.t.Cleanup(func() { conn.Close() })
	return conn
}

func TestNewRefusesBadOptions(t *testing.T) {
	for want, change := range map[string]func(*Options){
		"apis is":                 func(o *Options) { o.Config.APIs = append(o.Config.APIs, "openai-embeddings") },
		"streaming is":            func(o *Options) { o.Config.Streaming = "" },
		"hold_back is 0":          func(o *Options) { o.Config.Streaming = StreamSpans },
		"over the hold-back of 8": func(o *Options) { o.Config.Streaming, o.Config.HoldBack, o.Config.Span = StreamSpans, 8, 1 },
		"must hold streams":       func(o *Options) { o.Config.Streaming, o.Declaration.Strict = StreamSpans, true },
		"go together":             func(o *Options) { o.Declaration.Plan = new(entry.Plan) },
		"has no upstream":         func(o *Options) { delete(o.Upstreams, "small") },
		`the alias "big"`:         func(o *Options) { o.Config.Aliases = map[string]string{"big": "small"} },
		"max_request_bytes is 0":  func(o *Options) { o.Config.MaxRequestBytes = 0 },
		"max_response_bytes":      func(o *Options) { o.Config.MaxResponseBytes = MaxBodyBytes + 1 },
		"receipt_seconds":         func(o *Options) { o.Config.ReceiptSeconds = -1 },
		"max_receipts":            func(o *Options) { o.Config.MaxReceipts = 0 },
		"two safeguards":          func(o *Options) { o.Config.Safeguards[1].Name = "watch" },
		"17 safeguards":           func(o *Options) { o.Config.Safeguards = slices.Repeat([]safeguard.Config{{}}, 17) },
		"rule 1":                  func(o *Options) { o.Config.Safeguards[0].Deny[0] = "(" },
		"needs a declaration":     func(o *Options) { o.Declaration = nil },
	} {
		o := testOptions()
		o.Roll = &roll{}
		withUpstream(Upstream{URL: new(url.URL), Transport: fixedTransport("")})(&o)
		change(&o)
		if _, err := New(o); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestOpenRequestsAreLimited(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newTimedRig(t, canned.Handler(), func(o *Options) { o.MaxOpenRequests = 1 })
		conn := r.dial()
		_, _ = io.WriteString(conn, "POST "+chatPath+" HTTP/1.1\r\nHost: guard\r\nContent-Length: 100\r\n\r\n{")
		synctest.Wait()
		if a := r.do(http.MethodPost, chatPath, ask("Hello", false)); a.status != 503 || a.errorCode() != "too_many_requests" || r.roll.admitted.Load() != 0 {
			t.Errorf("got %d %s", a.status, a.body)
		}
		conn.Close()
		synctest.Wait()
		r.chat(ask("Hello", false), 200, entry.Served)
	})
}
