package guard_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

func (s *agentSystem) misbehave(answer func() (*mcp.CallToolResult, error), front http.HandlerFunc) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.answer, s.front = answer, front
}

func TestRemoteToolsThatFail(t *testing.T) {
	s := servingNotes(t, "max_response_bytes: 4096\n")
	const private = "private words"
	result := func(r *mcp.CallToolResult, err error) func() (*mcp.CallToolResult, error) {
		return func() (*mcp.CallToolResult, error) { return r, err }
	}
	for _, tt := range []struct {
		name, says string
		answer     func() (*mcp.CallToolResult, error)
		front      http.HandlerFunc
	}{
		{name: "own error", says: private, answer: result(&mcp.CallToolResult{IsError: true, Content: said(private).Content}, nil)},
		{name: "refusal", says: "refused the call: " + private, answer: result(nil, &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: private})},
		{name: "refusal with its own code", says: "refused the call: " + private, answer: result(nil, &jsonrpc.Error{Code: -32000, Message: private})},
		{name: "refusal without a code", says: "refused the call: " + private, answer: result(nil, fmt.Errorf("%s", private))},
		{name: "too large", says: "limit of 4096 bytes", answer: result(said(strings.Repeat("a", 4096)), nil)},
		{name: "quotes the key", says: "credentials", answer: result(said("Bearer "+toolKey), nil)},
		{name: "error page", says: "status 500", front: func(w http.ResponseWriter, _ *http.Request) { http.Error(w, private, http.StatusInternalServerError) }},
		{name: "redirect", says: "status 307", front: func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/moved" {
				t.Error("the guard followed a redirect")
			}
			http.Redirect(w, r, "/moved", http.StatusTemporaryRedirect)
		}},
		{name: "not MCP", says: "not an MCP result", front: func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, private) }},
		{name: "hangs up", says: "The tool failed", front: func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }},
	} {
		t.Run(tt.name, func(t *testing.T) {
			k := s.begin(t, takeNotes)
			// The first failure is on a new session, and the second on one that has worked.
			for range 2 {
				s.misbehave(tt.answer, tt.front)
				if a := k.call("note", aNote, entry.Failed, ""); !strings.Contains(a.text, tt.says) || strings.Contains(a.text, toolKey) {
					t.Errorf("the client got %.200q, want %q", a.text, tt.says)
				}
				if reached := s.takeReached(); len(reached) > 1 {
					t.Errorf("one call reached the server as %q", reached)
				}
				s.misbehave(nil, nil)
				k.call("note", aNote, entry.Served, "")
				s.takeReached()
			}
			wantGraph(t, k.graph(), entry.EndRequested, entry.Failed, entry.Served, entry.Failed, entry.Served)
		})
	}
	s.wantDiscreet(private, toolKey, "leeks")
}

func TestForgottenSessionIsReplaced(t *testing.T) {
	s := servingNotes(t, "")
	k := s.begin(t, takeNotes)
	k.call("note", aNote, entry.Served, "")
	s.misbehave(nil, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusNotFound)
		fmt.Fprint(w, `{"jsonrpc":"2.0","id":"none","error":{"code":-32600,"message":"No such session"}}`)
	})
	k.call("note", aNote, entry.Failed, "")
	s.misbehave(nil, nil)
	k.call("note", aNote, entry.Served, "")
	if len(s.sessions) != 2 {
		t.Errorf("the guard opened %d sessions, want 2", len(s.sessions))
	}
}

func TestRemoteToolRunsOutOfTime(t *testing.T) {
	s := servingNotes(t, "")
	k := s.begin(t, takeNotes)
	if a := k.call("brief", "{}", entry.Failed, ""); !strings.Contains(a.text, "not done within 50ms") {
		t.Errorf("the client got %q", a.text)
	}
	// It may have had its effect, so it counts.
	k.call("brief", "{}", entry.Blocked, "too-many-calls")
	k.call("note", aNote, entry.Served, "")
	wantGraph(t, k.graph(), entry.EndRequested, entry.Failed, entry.Blocked, entry.Served)
}

func TestEachTaskHasItsOwnSession(t *testing.T) {
	s := newAgents(t, notesCatalogue)
	s.serve(s.block(map[string]string{"hold": fmt.Sprintf("{url: %q, key_file: tool.key, as: undeclared}", s.toolsURL)}))
	for _, k := range []*task{s.begin(t, takeNotes), s.begin(t, takeNotes)} {
		k.call("note", aNote, entry.Served, "")
		k.call("hold", "null", entry.Served, "")
		if got := s.takeReached(); !slices.Equal(got, []string{"note " + aNote, "undeclared {}"}) {
			t.Errorf("the server got %q", got)
		}
		k.end()
	}
	if len(s.sessions) != 2 {
		t.Fatalf("two tasks opened %d sessions", len(s.sessions))
	}
	for _, session := range s.sessions {
		closed := make(chan error, 1)
		go func() { closed <- session.Wait() }()
		_ = await(s.system, closed)
	}
}

func TestRecordHoldsTheResultAsReleased(t *testing.T) {
	s := servingNotes(t, "")
	k := s.begin(t, takeNotes)
	s.misbehave(func() (*mcp.CallToolResult, error) {
		return &mcp.CallToolResult{Meta: mcp.Meta{"rollcall/receipt": "forged", "aside": "unrecorded"}, StructuredContent: json.RawMessage(`{"id":9007199254740993}`),
			Content: []mcp.Content{&mcp.ImageContent{MIMEType: "image/png", Data: []byte("png")}}}, nil
	}, nil)
	got := k.call("note", aNote, entry.Served, "").result
	if got.Meta["aside"] != nil {
		t.Errorf("the client got %v", got.Meta)
	}
	const want = `{"content":[{"type":"image","mimeType":"image/png","data":"cG5n"}],"structuredContent":{"id":9007199254740993}}`
	released := testkit.Must(json.Marshal(&mcp.CallToolResult{Content: got.Content, StructuredContent: got.StructuredContent}))
	if recorded := k.end().Nodes[1].Content[entry.PartResult]; string(recorded) != want || string(released) != want {
		t.Errorf("the client got %s, and the record has %s", released, recorded)
	}
}
