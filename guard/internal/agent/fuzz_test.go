package agent

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/guard/internal/roll"
	"github.com/rollcall-log/rollcall/internal/catalogue"
	"github.com/rollcall-log/rollcall/internal/taskapi"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

const notes = `version: 1
name: notes
tools: {note: {arguments: {text: string}}}
default_task: only
tasks: {only: {description: d, tools: {note: 9}, rules: [{id: r, require: 'args.text.startsWith("leek")'}]}}
`

// A notebook is a tool that keeps its calls.
type notebook struct{ calls []catalogue.Call }

func (*notebook) binding() entry.Binding { return entry.Asserted }

func (b *notebook) run(_ context.Context, _ *task, call catalogue.Call) (*mcp.CallToolResult, error) {
	b.calls = append(b.calls, call)
	return textResult("noted", false), nil
}

// openTask returns a monitor on an enrolled roll, whose one task has the id "id".
func openTask(t *testing.T, c *catalogue.Catalogue, runner Runner) *Monitor {
	ledger, provider, quiet := testkit.NewLog(3), testkit.NewProvider("provider.example", "chat.example"), slog.New(slog.DiscardHandler)
	declared := provider.Declaration(ledger)
	r := testkit.Must(roll.New(roll.Config{Declaration: ledger.Add(declared, provider.Key), EnrolmentKey: provider.EnrolmentKey.Private,
		TEE: testkit.TEE, Entropy: rand.NewChaCha8([32]byte{}), Logger: quiet}))
	now := time.Unix(1000, 0)
	for sent, _ := r.Outgoing(now); len(sent) > 0; sent, _ = r.Outgoing(now) {
		for _, s := range sent {
			ledger.Append(s.Leaf)
			size := ledger.Head().Size
			in := ledger.Inclusion(size-1, size, ledger.Checkpoint())
			if err := r.Included(s.Tag, in.Index, in.Path, in.Checkpoint); err != nil {
				t.Fatal(err)
			}
		}
	}
	m := testkit.Must(New(Options{Limits: Limits{TimeLimitSeconds: 3600, MaxNodes: 8, MaxTasks: 1, MaxTaskBytes: 4 << 20}, Declaration: declared,
		Catalogue: c, Planner: catalogue.RulesPlanner, Tools: map[string]Tool{"note": {Runner: runner}}, MaxResultBytes: 1024, Roll: r, Logger: quiet}))
	n := testkit.Must(m.AdmitTask())
	n.Start("id", testkit.Must(m.Plan(t.Context(), "Take notes.")))
	testkit.Must(n.finish(entry.Served, entry.Details{}, nil))
	t.Cleanup(func() { n.task.timeLimit.Stop() })
	return m
}

// Whatever a message says, it runs at most one call, which any reader would find allowed, and which has its record.
func FuzzGateway(f *testing.F) {
	c := testkit.Must(catalogue.Parse("notes", []byte(notes)))
	const call = `{"jsonrpc":"2.0","id":1,"method":"tools/call"`
	const allowed = call + `,"params":{"name":"note","arguments":{"text":"leeks"}}}`
	for _, message := range []string{
		allowed, allowed + allowed, call + `}`, call + `,"params":null}`, call + `,"params":{"name":"\ud800"}}`,
		call + `,"params":{"name":"note","arguments":{"text":"leeks","Text":"gossip"}}}`,
		call + `,"params":{"name":"note","arguments":{"text":"leeks"},"arguments":{"text":"gossip"}}}`,
		`{"jsonrpc":"2.0","id":1,"method":"tools/list"}`, `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1}}`,
		`{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-03-26"}}`, `{"jsonrpc":"2.0","id":1,"result":{}}`,
	} {
		f.Add(message[1:])
	}
	f.Fuzz(func(t *testing.T, rest string) {
		book := new(notebook)
		m, message := openTask(t, c, book), "{"+rest // The proxy passes on nothing but objects.
		req, w := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/", strings.NewReader(message)), httptest.NewRecorder()
		req.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
		m.ServeMCP(w, req, "id")
		nodes, _ := m.find("id").recorded()
		served := len(nodes) == 2 && nodes[1].record.Receipt.Record.Outcome == entry.Served
		if len(nodes) > 2 || len(book.calls) > 1 || served != (len(book.calls) == 1) || message == allowed && !served {
			t.Fatalf("%d calls ran, and the task has %d records", len(book.calls), len(nodes))
		}
		if !served {
			return
		}
		var read struct{ Text string }
		ran, record := book.calls[0], nodes[1].record
		if json.Unmarshal(ran.Arguments, &read) != nil || !strings.HasPrefix(read.Text, "leek") || !bytes.Equal(record.Content[entry.PartArguments], ran.Arguments) {
			t.Errorf("ran %s, and recorded %s", ran.Arguments, record.Content[entry.PartArguments])
		}
		if !strings.Contains(w.Body.String(), record.Receipt.Base64()) {
			t.Errorf("the answer lacks the receipt: %s", w.Body)
		}
	})
}

// A scriptedServer greets as the SDK does, and gives one answer to every call.
type scriptedServer struct {
	greeter     http.Handler
	contentType string
	answer      string
}

func (s scriptedServer) RoundTrip(r *http.Request) (*http.Response, error) {
	var body []byte
	if r.Body != nil {
		body = testkit.Must(io.ReadAll(r.Body))
	}
	var asked struct {
		ID     json.RawMessage
		Method string
	}
	w := httptest.NewRecorder()
	if json.Unmarshal(body, &asked) == nil && asked.Method == "tools/call" {
		w.Header().Set("Content-Type", s.contentType)
		w.Body.WriteString(strings.ReplaceAll(s.answer, "$ID", string(asked.ID)))
	} else {
		r.Body = io.NopCloser(bytes.NewReader(body))
		s.greeter.ServeHTTP(w, r)
	}
	return w.Result(), nil
}

// Whatever a tool's server answers, an error is in the guard's own words, and a result is small and lacks the key.
func FuzzRemoteAnswer(f *testing.F) {
	const key, head = "tk-secret", `{"jsonrpc":"2.0","id":$ID,`
	const plain = head + `"result":{"content":[{"type":"text","text":"done"}]}}`
	for _, answer := range []string{
		plain, plain[:40], head + `"result":null}`, head + `"result":{"content":[null]}}`, head + `"error":{"code":1,"message":"no tk-secret"}}`,
		head + `"result":{"content":[],"structuredContent":{"a":"tk\u002dsecret"},"_meta":{"rollcall/receipt":"AA"}}}`,
		head + `"result":{"content":[{"type":"resource","resource":{"uri":"a:b","text":"c"}},{"type":"image","data":"AA==","mimeType":"d"}]}}`,
	} {
		f.Add(answer, false)
		f.Add("event: message\ndata: "+answer+"\n\n", true)
	}
	server := taskapi.NewMCPServer(nil)
	greeter := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true, JSONResponse: true})
	ownWords := regexp.MustCompile(`^(its|it) [A-Za-z0-9 ',]{10,80}$`)
	f.Fuzz(func(t *testing.T, answer string, streamed bool) {
		script := scriptedServer{greeter, "application/json", answer}
		if streamed {
			script.contentType = "text/event-stream"
		}
		k := &task{monitor: &Monitor{Options: Options{MaxResultBytes: 1024}}}
		defer k.sessions.close()
		// An answer to another call leaves this one waiting.
		ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		defer cancel()
		result, err := (&Server{URL: "http://localhost", Transport: script, Key: key}).Tool("note").run(ctx, k, catalogue.Call{Arguments: []byte("{}")})
		var released []byte
		if err == nil {
			result, released, err = k.monitor.release(result)
		}
		switch {
		case err != nil && (!ownWords.MatchString(err.Error()) || answer == plain && !streamed && ctx.Err() == nil):
			t.Errorf("the error is %q", err)
		case err == nil && (len(released) > 1024 || bytes.Contains(released, []byte(key)) || result.Meta != nil || !json.Valid(released)):
			t.Errorf("released %s", released)
		}
	})
}
