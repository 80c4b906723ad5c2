package probe

import (
	"bytes"
	"context"
	"errors"
	"io"
	"maps"
	"math"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/url"
	"reflect"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/anthropics/anthropic-sdk-go"
	anthropicoption "github.com/anthropics/anthropic-sdk-go/option"
	"github.com/openai/openai-go/v3"
	openaioption "github.com/openai/openai-go/v3/option"

	"github.com/rollcall-log/rollcall/internal/chat"
	"github.com/rollcall-log/rollcall/internal/prompts"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

type transportFunc func(*http.Request) (*http.Response, error)

func (f transportFunc) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// This fails when an SDK is upgraded, and then its version in sdk.go must follow.
func TestHeadersAreThoseOfTheOfficialSDKs(t *testing.T) {
	const key, base = "sk-key", "https://provider.example"
	var seen http.Header
	capture := transportFunc(func(req *http.Request) (*http.Response, error) {
		seen = req.Header.Clone()
		return &http.Response{StatusCode: http.StatusBadRequest, Body: http.NoBody, Request: req}, nil
	})
	client, ctx := &http.Client{Transport: capture}, t.Context()
	chats := openai.NewChatCompletionService(openaioption.WithAPIKey(key), openaioption.WithBaseURL(base), openaioption.WithHTTPClient(client))
	messages := anthropic.NewMessageService(anthropicoption.WithAPIKey(key), anthropicoption.WithBaseURL(base), anthropicoption.WithHTTPClient(client))
	e := &endpoint{url: testkit.Must(url.Parse(base)), transport: capture, timeout: time.Minute}
	for _, tt := range []struct {
		api    *chat.API
		stream bool
		ask    func()
	}{
		{chat.Completions, false, func() { _, _ = chats.New(ctx, openai.ChatCompletionNewParams{}) }},
		{chat.Completions, true, func() { chats.NewStreaming(ctx, openai.ChatCompletionNewParams{}) }},
		{chat.Messages, false, func() { _, _ = messages.New(ctx, anthropic.MessageNewParams{MaxTokens: DefaultMaxTokens}) }},
		{chat.Messages, true, func() { messages.NewStreaming(ctx, anthropic.MessageNewParams{MaxTokens: DefaultMaxTokens}) }},
	} {
		seen = nil
		tt.ask()
		want := seen
		if e.ask(ctx, http.MethodPost, tt.api.Path, sdkHeader(tt.api, key, tt.stream), []byte("{}")); !reflect.DeepEqual(seen, want) {
			t.Errorf("%s, stream=%v:\n got %v\nwant %v", tt.api.Name, tt.stream, seen, want)
		}
	}
}

func TestConversationsGoOnAndNoRequestRepeats(t *testing.T) {
	r := newRig(t, func(r *rig) { r.options.Prompts = prompts.Traffic{{"Say: one", "Say: two"}, {"Say: three"}} })
	r.send(30)
	bodies, histories, models := map[string]bool{}, map[string]int{}, map[string]bool{}
	for _, a := range r.replies {
		req := testkit.Must(a.api.ParseRequest(a.request))
		history := ""
		for _, turn := range testkit.Must(req.Content()).Turns {
			history += turn.Role + " " + turn.Text + ";"
		}
		histories[history]++
		if bodies[string(a.request)], models[req.Model()] = true, true; bytes.Contains(bytes.ToLower(a.request), []byte("probe")) {
			t.Errorf("a request gives itself away: %s", a.request)
		}
	}
	want := map[string]int{"user Say: one;": 10, "user Say: one;assistant one;user Say: two;": 10, "user Say: three;": 10}
	if len(bodies) != 30 || !maps.Equal(histories, want) || !maps.Equal(models, map[string]bool{"big": true, "small": true}) {
		t.Errorf("%d distinct requests, to %v, with %v", len(bodies), models, histories)
	}
}

func TestProbesAreAPoissonProcessWhateverTheAnswersTake(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const n, mean = 400, time.Minute
		arrived := make(chan time.Time, n)
		slow := transportFunc(func(*http.Request) (*http.Response, error) {
			arrived <- time.Now()
			<-time.After(5 * mean)
			return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(bytes.NewReader(nil))}, nil
		})
		p := testkit.Must(Open(Options{Policy: testkit.NewLog(1).Trust(), URL: &url.URL{Scheme: "http", Host: "provider.example"}, Transport: slow,
			Prompts: prompts.Traffic{{"Hi"}}, Models: []string{"m"}, Dir: t.TempDir(), Random: rand.NewPCG(5, 6)}))
		last := time.Now()
		if err := p.sendAll(t.Context(), n, mean); err != nil {
			t.Fatal(err)
		}
		var gaps []float64
		for range n {
			at := <-arrived
			gaps, last = append(gaps, float64(at.Sub(last))/float64(mean)), at
		}
		slices.Sort(gaps)
		for i, gap := range gaps {
			// This is the Kolmogorov-Smirnov test, at 0.1%.
			if distance := math.Abs(1 - math.Exp(-gap) - float64(i)/n); distance > 1.95/math.Sqrt(n) {
				t.Fatalf("the gaps are %v from exponential", distance)
			}
		}
	})
}

func TestEndpoint(t *testing.T) {
	var list string
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		switch req.URL.Path {
		case "/gateway" + modelsPath:
			_, _ = io.WriteString(w, list)
		case "/gateway/moved":
			http.Redirect(w, req, "/gateway"+modelsPath, http.StatusTemporaryRedirect)
		case "/gateway/stalls":
			_, _ = io.WriteString(w, "part")
			_ = http.NewResponseController(w).Flush()
			<-req.Context().Done()
		}
	}))
	defer server.Close()
	open := func() *endpoint {
		return &endpoint{url: testkit.Must(url.Parse(server.URL + "/gateway")), transport: server.Client().Transport, timeout: time.Minute}
	}
	for body, want := range map[string][]string{`{"data":[{"id":"a"},{"id":"\u001b[2J"},{"id":""}]}`: {"a"}, "<html>": nil} {
		list = body
		if got, err := open().listModels(t.Context(), chat.Completions); err != nil || !slices.Equal(got, want) {
			t.Errorf("%s lists %q, %v", body, got, err)
		}
	}
	if a := open().ask(t.Context(), http.MethodPost, "/moved", http.Header{}, nil); a.Status != http.StatusTemporaryRedirect {
		t.Errorf("a redirect gave %d", a.Status)
	}
	ctx, cancel := context.WithCancel(t.Context())
	stalling := open()
	stalling.transport = transportFunc(func(req *http.Request) (*http.Response, error) {
		resp, err := server.Client().Transport.RoundTrip(req)
		if err == nil {
			resp.Body = io.NopCloser(io.TeeReader(resp.Body, writerFunc(cancel)))
		}
		return resp, err
	})
	if a := stalling.ask(ctx, http.MethodGet, "/stalls", http.Header{}, nil); string(a.Body) != "part" || a.Broken == "" {
		t.Errorf("an answer that stalls gave %+v", a)
	}
	server.Close()
	if _, err := open().listModels(t.Context(), chat.Completions); !errors.Is(err, errUnreachable) {
		t.Errorf("a server that is down gave %v", err)
	}
}

type writerFunc func()

func (f writerFunc) Write(p []byte) (int, error) { f(); return len(p), nil }
