package proxy

import (
	"bytes"
	"compress/gzip"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

const (
	plainReply = `{"choices":[{"message":{"content":"Hi"}}]}`
	chunk      = `data: {"choices":[{"delta":{"content":"Hi"}}]}` + "\n\n"
	done       = "data: [DONE]\n\n"
)

func zipped(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = io.WriteString(w, text)
	w.Close()
	return out.String()
}

func names(h http.Header) string { return strings.Join(slices.Sorted(maps.Keys(h)), " ") }

func TestHeadersPassByAllowList(t *testing.T) {
	request := " " + ask("Hello", false) + "\n"
	r := newRig(t, http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if body, _ := io.ReadAll(req.Body); string(body) != request || req.RequestURI != "/base"+chatPath+"?version=1" ||
			req.Header.Get("Authorization") != "Bearer dummy" || req.UserAgent() != "rollcall-guard" ||
			names(req.Header) != "Accept-Encoding Authorization Content-Length Content-Type User-Agent" {
			t.Errorf("the upstream got %s %v %s", req.RequestURI, req.Header, body)
		}
		answering(200, plainReply, "Rollcall-Id", denied, "Rollcall-Receipt", denied, "Rollcall-Other", denied, "Set-Cookie", denied,
			"X-Request-Id", denied, "Retry-After", "1", "Content-Type", "text/html; charset="+denied)(w, req)
	}), changeUpstream(func(u *Upstream) { u.URL = testkit.Must(u.URL.Parse("/base/?version=1")) }))
	a := r.do(http.MethodPost, chatPath+"?unchecked=text", request, "Authorization", "Bearer dummy", "Rollcall-Nonce", "n", "Cookie", "c", "X-Request-Id", "x")
	r.verify(request, a, 200, entry.Served)
	if a.body != plainReply || a.header.Get("Content-Type") != typeJSON || len(a.header["Rollcall-Id"])+len(a.header["Rollcall-Receipt"]) != 2 ||
		names(a.header) != "Cache-Control Content-Length Content-Type Date Rollcall-Id Rollcall-Receipt X-Content-Type-Options" {
		t.Errorf("the client got %v %s", a.header, a.body)
	}
}

func TestGzipIsUndone(t *testing.T) {
	eachMode(t, func(t *testing.T, stream bool) {
		body := map[bool]string{false: plainReply, true: chunk + done}[stream]
		a := newRig(t, answering(200, zipped(body), "Content-Encoding", "gzip")).chat(ask("Hello", stream), 200, entry.Served)
		if !a.receipt.Opening(entry.PartResponse).Matches([]byte(body)) {
			t.Errorf("got %q", a.body)
		}
	})
}

func TestStreamIsRewritten(t *testing.T) {
	sent := "\ufeff: rollcall-receipt " + denied + "\r\n\r\nid: " + denied + "\revent: " + denied + "\r" + chunk + done + "data: " + denied + "\n\n"
	a := newRig(t, answering(200, sent)).chat(ask("Hello", true), 200, entry.Served)
	if want := chunk + entry.ReceiptLinePrefix + a.receipt.Base64() + "\n" + done; a.body != want {
		t.Errorf("got %q", a.body)
	}
}

func TestStreamEndsAtItsTerminator(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newTimedRig(t, http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			_, _ = io.Copy(io.Discard, req.Body)
			_, _ = io.WriteString(w, chunk+done)
			http.NewResponseController(w).Flush()
			<-req.Context().Done()
		}))
		r.chat(ask("Hello", true), 200, entry.Served)
	})
}

func TestUpstreamErrorsPassIfClean(t *testing.T) {
	for _, c := range []struct{ body, contentType string }{
		{`{"error":{"message":"Slow down, dubious friend"}}`, typeJSON},
		{"<html>Slow down</html>", typeText},
		{plainReply, typeJSON},
		{"", typeText},
	} {
		eachMode(t, func(t *testing.T, stream bool) {
			r := newRig(t, answering(429, c.body, "Retry-After", "7", "X-Should-Retry", denied))
			a := r.chat(ask("Hello", stream), 429, entry.Failed)
			if a.body != c.body || a.header.Get("Content-Type") != c.contentType || a.header.Get("Retry-After") != "7" || a.header.Get("X-Should-Retry") != "" {
				t.Errorf("got %v %s", a.header, a.body)
			}
		})
	}
	for _, body := range []string{`{"error":{"message":"sword\u0066ish"}}`, "No " + denied, `data: "sword\u0066ish"`, "secret\n"} {
		newRig(t, answering(500, body)).chat(ask("Hello", false), 403, entry.Blocked)
		newRig(t, answering(500, body)).chat(ask("Hello", true), 200, entry.Blocked)
	}
}

func TestTheLargestUpstreamBody(t *testing.T) {
	largest := plainReply + strings.Repeat(" ", 64<<10-len(plainReply))
	newRig(t, answering(200, largest)).chat(ask("Hello", false), 200, entry.Served)
	newRig(t, answering(200, largest+" ")).chat(ask("Hello", false), 502, entry.Failed)
	newRig(t, answering(200, zipped(largest), "Content-Encoding", "gzip")).chat(ask("Hello", false), 200, entry.Served)
	newRig(t, answering(200, zipped(largest+" "), "Content-Encoding", "gzip")).chat(ask("Hello", false), 502, entry.Failed)
}

func TestUnreadableUpstreamFailsClosed(t *testing.T) {
	raw := func(text string) http.HandlerFunc {
		return func(w http.ResponseWriter, req *http.Request) {
			_, _ = io.Copy(io.Discard, req.Body)
			conn, _, _ := http.NewResponseController(w).Hijack()
			_, _ = io.WriteString(conn, text)
			conn.Close()
		}
	}
	padding := strings.Repeat(" ", 64<<10)
	for name, c := range map[string]struct {
		stream bool
		model  http.HandlerFunc
		want   string
	}{
		"redirect":            {false, answering(307, plainReply, "Location", "/elsewhere"), "redirect"},
		"no content":          {false, answering(204, ""), "neither 200 nor an error"},
		"not HTTP":            {false, raw(denied + "\r\n\r\n"), "did not answer"},
		"short body":          {false, raw("HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n" + plainReply), "cut short"},
		"bad trailer":         {false, raw("HTTP/1.1 500 Oops\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n" + denied + "\r\n\r\n"), "damaged"},
		"not JSON":            {false, answering(200, denied), "malformed"},
		"two documents":       {false, answering(200, plainReply+`"swordfish"`), "malformed"},
		"repeated key":        {false, answering(200, `{"swordfish":1,"swordfish":2}`), "repeats a key"},
		"keys by case":        {false, answering(200, `{"choices":[{"message":{}}],"swordfish":1,"Swordfish":2}`), "differ only in case"},
		"audio":               {false, answering(200, `{"choices":[{"message":{"audio":{"data":"AAAA"}}}]}`), "as unchecked"},
		"error with 200":      {false, answering(200, `{"error":"swordfish"}`), "reports an error"},
		"error, repeated key": {false, answering(500, `{"a":"x","a":"y"}`), "repeats a key"},
		"error in UTF-16":     {false, answering(500, "\"\x00a\x00\"\x00"), "not UTF-8"},
		"too large":           {false, answering(200, plainReply+padding), "over the limit"},
		"gzip bomb":           {false, answering(200, zipped(plainReply+padding), "Content-Encoding", "gzip"), "over the limit"},
		"false gzip":          {false, answering(200, plainReply, "Content-Encoding", "gzip"), "not the gzip"},
		"brotli":              {false, answering(200, plainReply, "Content-Encoding", "br"), "other than gzip"},
		"stream unasked":      {false, answering(200, chunk+done), "malformed"},
		"plain unasked":       {true, answering(200, plainReply), "ends before"},
		"no terminator":       {true, answering(200, chunk), "ends before"},
		"only terminator":     {true, answering(200, done), "choices"},
		"error in stream":     {true, answering(200, chunk+`data: {"error":{"message":"swordfish"}}`+"\n\n"+done), "reports an error"},
		"endless comments":    {true, answering(200, chunk+":"+padding+"\n"+done), "over the limit"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, c.model)
			a := r.chat(ask("Hello", c.stream), 502, entry.Failed)
			if a.errorCode() != "upstream_failed" || !strings.Contains(a.body, c.want) || r.asked.Load() != 1 {
				t.Errorf("got %s after %d upstream requests", a.body, r.asked.Load())
			}
		})
	}
}

func TestOperatorLearnsWhyTheUpstreamIsUnreachable(t *testing.T) {
	untrusted := httptest.NewTLSServer(answering(200, plainReply))
	defer untrusted.Close()
	r := newRig(t, nil, changeUpstream(func(u *Upstream) { u.URL = testkit.Must(url.Parse(untrusted.URL)) }))
	a := r.chat(ask("Hello", false), 502, entry.Failed)
	if strings.Contains(a.body, "certificate") || !strings.Contains(r.log.String(), "certificate") {
		t.Errorf("the client got %s and the log %s", a.body, r.log.String())
	}
}

func TestCredentials(t *testing.T) {
	for want, change := range map[string]func(*Upstream){
		"Bearer theirs|theirs|org": func(*Upstream) {},
		"Bearer ours||":            func(u *Upstream) { u.Key = "ours" },
		"|ours|":                   func(u *Upstream) { u.Key, u.KeyHeader = "ours", "X-Api-Key" },
		"||":                       func(u *Upstream) { u.Anonymous = true },
	} {
		r := newRig(t, http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			h := req.Header
			if got := h.Get("Authorization") + "|" + h.Get("X-Api-Key") + "|" + h.Get("Openai-Organization"); got != want ||
				h.Get("Anthropic-Beta") != "a-1,b-2" || h.Get("Anthropic-Version") != "" {
				t.Errorf("got %v, want %s", h, want)
			}
			answering(200, plainReply)(w, req)
		}), changeUpstream(change))
		a := r.do(http.MethodPost, chatPath, ask("Hello", false), "Authorization", "Bearer theirs", "X-Api-Key", "theirs", "Openai-Organization", "org",
			"Anthropic-Beta", "a-1", "Anthropic-Beta", "b-2", "Anthropic-Version", denied)
		r.verify(ask("Hello", false), a, 200, entry.Served)
	}
}

func TestTheGuardsKeyNeverReachesAClient(t *testing.T) {
	for status, body := range map[int]string{401: `{"error":"Bad key sk-o***rs"}`, 400: `{"error":"You sent sk-\u006furs"}`} {
		r := newRig(t, answering(status, body), changeUpstream(func(u *Upstream) { u.Key = "sk-ours" }))
		if a := r.chat(ask("Hello", false), 502, entry.Failed); strings.Contains(a.body+r.log.String(), "sk-") || !strings.Contains(a.body, "credentials") {
			t.Errorf("got %s", a.body)
		}
	}
}
