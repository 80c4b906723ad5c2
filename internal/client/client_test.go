package client_test

import (
	"bytes"
	"context"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/canned"
	"github.com/rollcall-log/rollcall/internal/chat"
	"github.com/rollcall-log/rollcall/internal/client"
	"github.com/rollcall-log/rollcall/internal/local"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/policy"
	"github.com/rollcall-log/rollcall/verify"
)

var quiet = slog.New(slog.DiscardHandler)

func save(t *testing.T, data []byte) string {
	path := filepath.Join(t.TempDir(), "ca")
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// startClient returns the URL of a proxy for a provider with a certificate of its own.
func startClient(t *testing.T, o verify.TransportOptions, provider http.Handler) (string, *verify.Transport) {
	gateway := httptest.NewTLSServer(provider)
	t.Cleanup(gateway.Close)
	o.Base, o.Logger = testkit.Must(client.Network(save(t, gateway.Certificate().Raw))), quiet
	checker := testkit.Must(verify.NewTransport(o))
	t.Cleanup(checker.Close)
	proxy := httptest.NewServer(client.Handler(testkit.Must(client.ParseURL(gateway.URL+"/team/v1/")), checker, []string{"client.internal"}, quiet))
	t.Cleanup(proxy.Close)
	return proxy.URL, checker
}

func do(req *http.Request) (status int, header http.Header, body []byte, err error) {
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return 0, nil, nil, err
	}
	defer resp.Body.Close()
	body, err = io.ReadAll(resp.Body)
	return resp.StatusCode, resp.Header, body, err
}

func TestRealGuardsThroughAGateway(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	s := testkit.Must(local.Start(ctx, local.Options{Dir: t.TempDir(), Epoch: time.Hour, Grace: time.Minute, LoggingDelay: time.Second, Logger: quiet}))
	defer s.Close()
	filler := strings.Repeat("clean words ", 20)
	for mode, streamCheck := range map[string]string{"hold": "receipt", "spans": "at-end"} {
		d := local.Deployment{Deny: []string{"forbidden"}, Window: 64, LongestRequest: 30 * time.Second, AnswerInterval: time.Second,
			Drain: 30 * time.Second, More: map[string]any{"streaming": mode}}
		g := testkit.Must(s.StartGuard(testkit.Must(s.Declare(ctx, d)), local.Host{}))
		if err := g.Enrolled(ctx); err != nil {
			t.Fatal(err)
		}
		dir := t.TempDir()
		base, checker := startClient(t, verify.TransportOptions{Policy: s.Policy, Dir: dir},
			http.StripPrefix("/team", httputil.NewSingleHostReverseProxy(testkit.Must(url.Parse(g.URL)))))

		type kept struct {
			verify.Bodies
			outcome entry.Outcome
		}
		var exchanges sync.Map
		var wg sync.WaitGroup
		for api, list := range map[*chat.API]string{chat.Completions: "messages", chat.Responses: "input", chat.Messages: "messages"} {
			for prompt, outcome := range map[string]entry.Outcome{"Say: " + filler: entry.Served, "forbidden": entry.Blocked,
				"Say backwards: neddibrof " + filler + filler: entry.Blocked} {
				for _, stream := range []bool{false, true} {
					wg.Go(func() {
						request := fmt.Appendf(nil, `{"model":"canned","stream":%v,%q:[{"role":"user","content":%q}]}`, stream, list, prompt)
						_, header, body, err := do(testkit.Must(http.NewRequestWithContext(ctx, http.MethodPost, base+api.Path+"?beta=true", bytes.NewReader(request))))
						if check := header.Get(verify.CheckHeader); err != nil || (check != "receipt" && !stream) || (stream && outcome == entry.Served && check != streamCheck) {
							t.Errorf("%s, %s: got %q, %v and %s", mode, request, check, err, body)
						}
						exchanges.Store(header.Get(verify.IDHeader), kept{verify.Bodies{Request: request, Response: body}, outcome})
					})
				}
			}
		}
		wg.Wait()
		if err := g.Stop(); err != nil {
			t.Fatal(err)
		}
		if left := checker.Confirm(ctx); left.Pending+len(left.Findings) > 0 {
			t.Fatalf("%s: the guard has drained, and %+v is left", mode, left)
		}
		for id, x := range exchanges.Range {
			proof := testkit.Must(entry.ParseProof(testkit.Must(os.ReadFile(filepath.Join(dir, id.(string)+".json")))))
			if r, err := verify.Check(s.Policy, proof, x.(kept).Bodies); err != nil || r.Record.Outcome != x.(kept).outcome {
				t.Errorf("%s, %s: got %+v, %v", mode, x.(kept).Request, r, err)
			}
		}
	}
}

func withoutLog(t *testing.T) verify.TransportOptions {
	return verify.TransportOptions{Policy: &policy.Policy{URL: t.TempDir(), Services: []*policy.Service{{Name: "chat.example"}}}, Dir: t.TempDir()}
}

func TestWebPagesAreKeptOut(t *testing.T) {
	base, _ := startClient(t, withoutLog(t), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/team/v1/models" || r.Header.Get("Authorization") != "Bearer key" || r.Header.Get("X-Forwarded-For") != "" {
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	for _, test := range []struct {
		host, origin string
		status       int
	}{
		{"127.0.0.1:8060", "", 200}, {"[::1]:8060", "", 200}, {"LOCALHOST.", "http://localhost:3000", 200}, {"Client.Internal:80", "", 200},
		{"localhost", "http://127.0.0.1:3000", 200},
		{"page.example:8060", "", 403}, {"localhost.page.example", "", 403}, {"127.0.0.1.page.example", "", 403},
		{"localhost", "https://page.example", 403}, {"localhost", "http://192.0.2.1", 403}, {"localhost", "null", 403},
	} {
		req := testkit.Must(http.NewRequestWithContext(t.Context(), http.MethodGet, base+"/v1/models", nil))
		req.Host, req.Header = test.host, http.Header{"Origin": {test.origin}, "Authorization": {"Bearer key"}}
		if status, _, body, err := do(req); err != nil || status != test.status {
			t.Errorf("%+v: got status %d, %s, %v", test, status, body, err)
		}
	}
}

func TestAHostCannotRemoveTheMark(t *testing.T) {
	base, _ := startClient(t, withoutLog(t), http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Connection", verify.CheckHeader)
		w.WriteHeader(http.StatusTooManyRequests)
	}))
	status, header, _, err := do(testkit.Must(http.NewRequestWithContext(t.Context(), http.MethodPost, base+"/v1/messages", strings.NewReader("{}"))))
	if err != nil || status != http.StatusTooManyRequests || header.Get(verify.CheckHeader) != "unverified" {
		t.Errorf("got status %d, %v, %v", status, header, err)
	}
}

func TestAnSDKRaisesARefusalAndDoesNotRetry(t *testing.T) {
	var requests atomic.Int32
	base, _ := startClient(t, withoutLog(t), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		w.Header().Set(verify.IDHeader, "0123456789ab-0123456789abcdef")
		w.Header().Set("Rollcall-Stream", "spans")
		http.StripPrefix("/team", canned.Handler()).ServeHTTP(w, r)
	}))
	sdk := openai.NewClient(option.WithBaseURL(base+"/v1"), option.WithAPIKey("key"))
	params := openai.ChatCompletionNewParams{Model: canned.Model, Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage("Hello")}}
	_, err := sdk.Chat.Completions.New(t.Context(), params)
	if refused, ok := errors.AsType[*openai.Error](err); !ok || refused.Code != "receipt_missing" || requests.Load() != 1 {
		t.Errorf("got %v after %d requests", err, requests.Load())
	}
	stream, chunks := sdk.Chat.Completions.NewStreaming(t.Context(), params), 0
	for stream.Next() {
		chunks++
	}
	if err := stream.Err(); chunks == 0 || err == nil || !strings.Contains(err.Error(), "receipt_missing") {
		t.Errorf("a stream in spans: got %v after %d chunks", err, chunks)
	}
}

func TestANetworkFailureIsAnErrorOfTheAPI(t *testing.T) {
	base, _ := startClient(t, withoutLog(t), http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	status, header, body, err := do(testkit.Must(http.NewRequestWithContext(t.Context(), http.MethodPost, base+"/v1/messages", strings.NewReader("{}"))))
	if err != nil || status != http.StatusBadGateway || header.Get("X-Should-Retry") != "" ||
		!bytes.Contains(body, []byte(`"type":"error"`)) || !bytes.Contains(body, []byte("provider_unreachable")) {
		t.Errorf("got status %d, %s, %v", status, body, err)
	}
}

func TestCAFiles(t *testing.T) {
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.Config.ErrorLog = slog.NewLogLogger(quiet.Handler(), slog.LevelWarn)
	server.StartTLS()
	defer server.Close()
	reaches := func(file string) error {
		network, err := client.Network(file)
		if err != nil {
			return err
		}
		resp, err := (&http.Client{Transport: network}).Get(server.URL)
		if err != nil {
			return err
		}
		return resp.Body.Close()
	}
	text := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	for _, saved := range []string{text, "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"), "ca: |\n  " + strings.ReplaceAll(text, "\n", "\n  ")} {
		if err := reaches(save(t, []byte(saved))); err != nil {
			t.Errorf("%.40q: %v", saved, err)
		}
	}
	for file, want := range map[string]string{"": "unknown authority", save(t, []byte(text[:200])): "holds no certificate", save(t, nil): "holds no certificate"} {
		if err := reaches(file); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestParseURL(t *testing.T) {
	for text, want := range map[string]string{
		"https://a.example": "https://a.example", "HTTP://a.example:8/v1/": "http://a.example:8", "https://a.example/team/": "https://a.example/team",
		"a.example:8000": "", "ftp://a.example": "", "https://": "", "https://me:secret@a.example": "", "https://a.example?key=secret": "",
	} {
		if u, err := client.ParseURL(text); (err == nil) != (want != "") || (err == nil && u.String() != want) {
			t.Errorf("%q: got %v, %v", text, u, err)
		}
	}
}

func FuzzParseURL(f *testing.F) {
	f.Add("HTTP://a.example:8/team/v1/")
	f.Add("https://me:secret@[::1]/%2f?key=secret#x")
	f.Fuzz(func(t *testing.T, text string) {
		u, err := client.ParseURL(text)
		if err == nil && ((u.Scheme != "http" && u.Scheme != "https") || u.Hostname() == "" || u.User != nil || u.Opaque+u.RawQuery+u.Fragment != "") {
			t.Errorf("%q gives %#v", text, u)
		}
	})
}
