package guard_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/guard"
	"github.com/rollcall-log/rollcall/internal/catalogue"
	"github.com/rollcall-log/rollcall/internal/graph"
	"github.com/rollcall-log/rollcall/internal/taskapi"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/verify"
)

// toolFlag makes the test program play a local tool.
const toolFlag = "-play-tool"

func TestMain(m *testing.M) {
	guard.Init()
	if len(os.Args) > 2 && os.Args[1] == toolFlag {
		if err := playTool(os.Args[2], os.Args[3:]); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	m.Run()
}

func playTool(name string, args []string) (err error) {
	switch name {
	case "echo":
		_, err = io.Copy(os.Stdout, os.Stdin)
	case "cat":
		var text []byte
		text, err = os.ReadFile(args[0])
		os.Stdout.Write(text)
	case "mkdir":
		err = os.Mkdir(args[0], 0o700)
	case "occupy": // until its folder is taken away
		for missing := os.Mkdir(args[0], 0o700); missing == nil; _, missing = os.Stat(args[0]) {
			time.Sleep(10 * time.Millisecond)
		}
	case "binary":
		_, err = os.Stdout.Write([]byte{0xff})
	case "sleep":
		time.Sleep(time.Hour)
	case "server":
		server := mcp.NewServer(&mcp.Implementation{Name: "local", Version: "1"}, nil)
		server.AddTool(&mcp.Tool{Name: "greet", InputSchema: anyObject}, func(_ context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return said(os.Getenv("GREETING") + string(req.Params.Arguments)), nil
		})
		err = server.Run(context.Background(), &mcp.StdioTransport{})
	}
	return err
}

const notesCatalogue = `version: 1
name: notes
tools:
  note: {arguments: {text: string}}
  publish: {arguments: {text: string}}
  hold: {}
  brief: {grant: {time: 50ms}}
tasks:
  take-notes:
    description: Take notes.
    when: [notes]
    tools: {note: 40, publish: 1, hold: 40, brief: 1}
    rules:
      - {id: hold-first, tools: [publish], after: [hold]}
      - {id: no-gossip, tools: [note], require: '!args.text.contains("gossip")'}
`

const (
	takeNotes = "Take notes on the turnip harvest."
	aNote     = `{"text":"leeks"}`
	toolKey   = "tk-not-for-clients"
)

var anyObject = map[string]any{"type": "object"}

func said(text string) *mcp.CallToolResult {
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}
}

// An agentSystem is a system whose guard runs tasks, with an MCP server that has every tool of the catalogue.
type agentSystem struct {
	*system
	toolsURL string
	// holding gets a value for each call of the tools "hold" and "brief", which answer once release is closed.
	holding, release chan struct{}

	mu sync.Mutex // guards the rest
	// reached lists the calls that the server got, and sessions those that it opened.
	reached  []string
	sessions []*mcp.ServerSession
	// answer and front, if set, answer in place of the tools and of their whole server.
	answer func() (*mcp.CallToolResult, error)
	front  http.HandlerFunc
}

// newAgents does not start the guard.
func newAgents(t *testing.T, catalogueText string) *agentSystem {
	s := &agentSystem{system: newSystem(t, ""), holding: make(chan struct{}, 100), release: make(chan struct{})}
	folder(s.Dir).write("catalogue.yaml", catalogueText)
	folder(s.Dir).write("tool.key", toolKey+"\n")
	server := mcp.NewServer(&mcp.Implementation{Name: "tools", Version: "1"}, nil)
	for _, name := range append(s.toolNames(), "undeclared") {
		server.AddTool(&mcp.Tool{Name: name, Description: "The server's own words.", InputSchema: anyObject}, s.runTool)
	}
	handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil)
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		front := s.front
		s.mu.Unlock()
		switch {
		case r.Header.Get("Authorization") != "Bearer "+toolKey:
			w.WriteHeader(http.StatusUnauthorized)
		case front != nil:
			front(w, r)
		default:
			handler.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(web.Close)
	s.toolsURL = web.URL
	return s
}

func (s *agentSystem) toolNames() (names []string) {
	for _, tool := range testkit.Must(catalogue.Load(s.Path("catalogue.yaml"))).Tools {
		names = append(names, tool.Name)
	}
	return names
}

// block writes the "agent" block, with the tools that are not given at the server.
func (s *agentSystem) block(tools map[string]string) string {
	text := "agent:\n  catalogue: catalogue.yaml\n  tools:\n"
	for _, name := range s.toolNames() {
		where, given := tools[name]
		if !given {
			where = fmt.Sprintf("{url: %q, key_file: tool.key, description: Declared.}", s.toolsURL)
		}
		text += fmt.Sprintf("    %s: %s\n", name, where)
	}
	return text
}

func (s *agentSystem) serve(config string) *agentSystem {
	s.reconfigure(config)
	s.start()
	await(s.system, s.guard.Ready())
	return s
}

// servingNotes takes further keys, which belong to the "agent" block if they are indented.
func servingNotes(t *testing.T, extra string) *agentSystem {
	s := newAgents(t, notesCatalogue)
	return s.serve(s.block(nil) + extra)
}

func (s *agentSystem) runTool(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	call := req.Params.Name + " " + string(req.Params.Arguments)
	s.mu.Lock()
	s.reached = append(s.reached, call)
	if !slices.Contains(s.sessions, req.Session) {
		s.sessions = append(s.sessions, req.Session)
	}
	answer := s.answer
	s.mu.Unlock()
	if answer != nil {
		return answer()
	}
	if name := req.Params.Name; name == "hold" || name == "brief" {
		s.holding <- struct{}{}
		select {
		case <-s.release:
		case <-ctx.Done():
		case <-s.t.Context().Done():
		}
	}
	return said("did " + call), nil
}

// takeReached returns the calls that the server has got since it was last asked.
func (s *agentSystem) takeReached() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	reached := s.reached
	s.reached = nil
	return reached
}

// A task is an MCP client's view of one.
type task struct {
	*taskapi.Task
	s       *agentSystem
	t       *testing.T
	session *mcp.ClientSession
}

// web keeps no connections, since one that was never used would hold up the guard's shutdown.
var web = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}

func (s *agentSystem) begin(t *testing.T, prompt string) *task {
	t.Helper()
	started, err := taskapi.Begin(s.ctx, web, s.url, prompt)
	check(t, err)
	// The guard would wait for someone to fetch the file.
	t.Cleanup(func() { _, _ = started.End(s.ctx) })
	return s.connect(t, started)
}

func (s *agentSystem) connect(t *testing.T, started *taskapi.Task) *task {
	t.Helper()
	session, err := started.Connect(s.ctx)
	check(t, err)
	t.Cleanup(func() { session.Close() })
	return &task{started, s, t, session}
}

// An action is what a client gets for a call.
type action struct {
	err     error
	result  *mcp.CallToolResult
	text    string
	receipt *entry.Receipt
	details entry.Details
}

func (k *task) try(tool, arguments string) (a action) {
	if a.result, a.err = k.session.CallTool(k.s.ctx, &mcp.CallToolParams{Name: tool, Arguments: json.RawMessage(arguments)}); a.err != nil {
		return a
	}
	for _, content := range a.result.Content {
		if text, ok := content.(*mcp.TextContent); ok {
			a.text += text.Text
		}
	}
	if a.receipt, a.err = verify.ReadReceipt(fmt.Append(nil, a.result.Meta[taskapi.ReceiptKey])); a.err == nil {
		a.details = detailsOf(a.receipt)
	}
	return a
}

func detailsOf(r *entry.Receipt) entry.Details {
	return testkit.Must(entry.ParseDetails(r.Opening(entry.PartDetails).Meta))
}

func (k *task) tryAside(tool, arguments string) <-chan action {
	done := make(chan action, 1)
	go func() { done <- k.try(tool, arguments) }()
	return done
}

func (k *task) call(tool, arguments string, want entry.Outcome, verdict string) action {
	k.t.Helper()
	return k.try(tool, arguments).is(k.t, want, verdict)
}

func (a action) is(t *testing.T, want entry.Outcome, verdict string) action {
	t.Helper()
	check(t, a.err)
	record, call := a.receipt.Record, a.details.Calls[0]
	if record.Kind != entry.Action || record.Outcome != want || call.Rule != verdict || a.result.IsError != (want != entry.Served) {
		t.Fatalf("got a %v that was %v, with %+v and the result %.300q; want %v and the verdict %q", record.Kind, record.Outcome, call, a.text, want, verdict)
	}
	return a
}

func wantCode(t *testing.T, err error, code int64) {
	t.Helper()
	if refused, ok := errors.AsType[*jsonrpc.Error](err); !ok || refused.Code != code {
		t.Errorf("got %v, want a JSON-RPC error with the code %d", err, code)
	}
}

func wantRefusal(t *testing.T, err error, status int, code string) {
	t.Helper()
	if refused, ok := errors.AsType[*taskapi.Refusal](err); !ok || refused.Status != status || refused.Code != code {
		t.Errorf("got %v, want status %d and the code %s", err, status, code)
	}
}

func (k *task) end() *entry.TaskFile {
	k.t.Helper()
	data, err := k.End(k.s.ctx)
	check(k.t, err)
	if bytes.Contains(data, []byte(k.ID)) {
		k.t.Error("the file holds the task's id")
	}
	return testkit.Must(entry.ParseTaskFile(data))
}

// graph ends the task, and checks it as "rollcall graph" does.
func (k *task) graph() *graph.Graph {
	k.t.Helper()
	return k.s.verified(k.t, k.end())
}

func (s *agentSystem) verified(t *testing.T, file *entry.TaskFile) *graph.Graph {
	t.Helper()
	var err error
	s.until(t, func() bool {
		file.Proofs, err = verify.FetchTask(s.ctx, s.Policy, s.LogURL, file)
		return !errors.Is(err, verify.ErrPending)
	})
	check(t, err)
	g, err := graph.Check(s.Policy, file)
	check(t, err)
	return g
}

func (s *agentSystem) until(t *testing.T, holds func() bool) {
	t.Helper()
	for !holds() {
		select {
		case <-time.After(20 * time.Millisecond):
		case <-s.ctx.Done():
			t.Fatal("timed out")
		}
	}
}

// awaitStop waits until the task takes no more steps.
func (k *task) awaitStop() {
	k.t.Helper()
	k.s.until(k.t, func() bool {
		_, err := k.session.ListTools(k.s.ctx, nil)
		refused, ok := errors.AsType[*jsonrpc.Error](err)
		return ok && refused.Code == taskapi.CodeNoTask
	})
}

// wantGraph compares the outcomes of the nodes between the manifest and the end, and the reason for that.
func wantGraph(t *testing.T, g *graph.Graph, end string, steps ...entry.Outcome) {
	t.Helper()
	var got []entry.Outcome
	for _, n := range g.Nodes[1 : len(g.Nodes)-1] {
		got = append(got, n.Outcome)
	}
	if g.End != end || !slices.Equal(got, steps) {
		t.Errorf("the task has the steps %v and the end %q, want %v and %q", got, g.End, steps, end)
	}
}

// An answer is a whole HTTP response. Its receipt is nil if it took no ticket.
type answer struct {
	status  int
	body    string
	receipt *entry.Receipt
}

func (s *system) request(method, path, body string, taskIDs ...string) answer {
	req := testkit.Must(http.NewRequestWithContext(s.ctx, method, s.url+path, strings.NewReader(body)))
	req.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}, taskapi.Header: taskIDs}
	resp, err := web.Do(req)
	check(s.t, err)
	defer resp.Body.Close()
	a := answer{status: resp.StatusCode, body: string(testkit.Must(io.ReadAll(resp.Body)))}
	if a.receipt, _ = verify.ReadReceipt([]byte(resp.Header.Get(verify.ReceiptHeader))); a.receipt == nil {
		_, a.receipt, _ = entry.SplitStream([]byte(a.body))
	}
	return a
}

// wantDiscreet checks the diagnostics of every part.
func (s *system) wantDiscreet(secrets ...string) {
	s.t.Helper()
	s.output.Lock()
	defer s.output.Unlock()
	for _, secret := range secrets {
		if strings.Contains(s.output.String(), secret) {
			s.t.Errorf("the diagnostics hold %q:\n%s", secret, s.output.String())
		}
	}
}
