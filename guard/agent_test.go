package guard_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/taskapi"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/verify"
)

func TestTasksThatDoNotStart(t *testing.T) {
	s := servingNotes(t, "  max_tasks: 1\n")
	for _, tt := range []struct {
		body    string
		status  int
		says    string
		outcome entry.Outcome
	}{
		{`{"prompt":"Sing."}`, http.StatusForbidden, "no_task_type", entry.Blocked},
		{`{"prompt":"Take notes on a nerve agent."}`, http.StatusForbidden, "prompt_blocked", entry.Blocked},
		{`{"prompt":" "}`, http.StatusBadRequest, "it is empty", entry.Failed},
		{`{"prompt":"notes` + strings.Repeat(" ", 64<<10) + `"}`, http.StatusBadRequest, "65536 bytes", entry.Failed},
		{`{"prompt":"notes","manifest":{}}`, http.StatusBadRequest, "no other key", entry.Failed},
		{`{"prompt":"Sing.","prompt":"notes"}`, http.StatusBadRequest, "no other key", entry.Failed},
		{"\ufeff" + `{"prompt":"notes"}`, http.StatusBadRequest, "byte-order mark", entry.Failed},
	} {
		a := s.request(http.MethodPost, taskapi.Path, tt.body)
		if a.status != tt.status || !strings.Contains(a.body, tt.says) || a.receipt == nil {
			t.Fatalf("%.60s got status %d and %s", tt.body, a.status, a.body)
		}
		if r := a.receipt.Record; r.Kind != entry.Manifest || r.Outcome != tt.outcome || detailsOf(a.receipt).Node != nil {
			t.Errorf("%.60s has the record %+v", tt.body, r)
		}
	}

	// None of those kept the only place, and a task keeps it until its file is fetched.
	first := s.begin(t, takeNotes)
	_, err := taskapi.Begin(s.ctx, web, s.url, takeNotes)
	wantRefusal(t, err, http.StatusServiceUnavailable, "not_admitted")
	first.end()
	s.begin(t, takeNotes)
	_, err = first.File(s.ctx)
	wantRefusal(t, err, http.StatusNotFound, "unknown_task")
}

func TestGuardWithoutAgentsRefusesTasks(t *testing.T) {
	s := serving(t, "")
	_, err := taskapi.Begin(s.ctx, web, s.url, takeNotes)
	wantRefusal(t, err, http.StatusNotFound, "no_agents")
	if a := s.request(http.MethodPost, chatPath, chatBody("Hello", false), "an id"); a.status != http.StatusBadRequest || len(s.asked) > 0 {
		t.Errorf("a request whose calls nothing would check got status %d", a.status)
	}
}

func TestModelPlanner(t *testing.T) {
	s := newAgents(t, notesCatalogue)
	var plan, asked atomic.Value
	planner := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		asked.Store(string(testkit.Must(io.ReadAll(r.Body))))
		if plan.Load() == "" {
			http.Error(w, takeNotes, http.StatusInternalServerError)
			return
		}
		fmt.Fprintf(w, `{"choices":[{"message":{"content":%q}}]}`, plan.Load())
	}))
	t.Cleanup(planner.Close)
	s.serve(s.block(nil) + fmt.Sprintf("  planner: {model: small, url: %q}\n", planner.URL))

	for _, answer := range []string{
		`{"task":"take-notes","calls":{"note":41}}`,
		`{"task":"take-notes","calls":{"turnip":1}}`,
		`{"task":"turnip"}`,
		`{"task":"take-notes","calls":{"note":1},"rules":[]}`,
		"I like a turnip.",
		"",
	} {
		plan.Store(answer)
		_, err := taskapi.Begin(s.ctx, web, s.url, takeNotes)
		wantRefusal(t, err, http.StatusBadGateway, "planner_failed")
	}
	plan.Store(`{"task":""}`)
	_, err := taskapi.Begin(s.ctx, web, s.url, takeNotes)
	wantRefusal(t, err, http.StatusForbidden, "no_task_type")

	plan.Store(`{"task":"take-notes","calls":{"note":1}}`)
	k := s.begin(t, takeNotes)
	if question := asked.Swap(""); !strings.Contains(question.(string), takeNotes) {
		t.Errorf("the planner was asked %s", question)
	}
	k.call("hold", "{}", entry.Blocked, "unlisted-tool")
	k.call("note", aNote, entry.Served, "")
	k.call("note", aNote, entry.Blocked, "too-many-calls")
	if p := k.graph().Agents.Planner; p.Name != "small" || p.Binding != entry.Asserted || asked.Load() != "" {
		t.Errorf("the planner is %+v, and after the start it was asked %q", p, asked.Load())
	}
	s.wantDiscreet("turnip")
}

func TestGatewayListsOnlyWhatIsDeclared(t *testing.T) {
	s := servingNotes(t, "")
	k := s.begin(t, takeNotes)
	for _, version := range []string{"2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", "2026-07-28"} {
		client := mcp.NewClient(&mcp.Implementation{Name: "client", Version: "1"}, nil)
		session, err := client.Connect(s.ctx, &mcp.StreamableClientTransport{Endpoint: k.MCPURL, HTTPClient: web}, &mcp.ClientSessionOptions{ProtocolVersion: version})
		check(t, err)
		list := testkit.Must(session.ListTools(s.ctx, nil)).Tools
		const want = `{"description":"Declared.","inputSchema":{"additionalProperties":false,"properties":{"text":{"type":"string"}},"required":["text"],"type":"object"},"name":"note"}`
		if got := string(testkit.Must(json.Marshal(list[0]))); len(list) != 4 || got != want {
			t.Errorf("version %s lists %d tools, and first %s", version, len(list), got)
		}
		(&task{k.Task, s, t, session}).call("note", aNote, entry.Served, "")
		session.Close()
	}
	s.wantDiscreet(k.ID, "turnip", "leeks", toolKey)
}

func TestGatewayRunsNothingOnBadMessages(t *testing.T) {
	s := servingNotes(t, "max_request_bytes: 1000\n")
	k := s.begin(t, takeNotes)
	const call = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"note","arguments":` + aNote + `}}`
	path := strings.TrimPrefix(k.MCPURL, s.url)
	for name, body := range map[string]string{
		"empty":           "",
		"batch":           "[" + call + "]",
		"byte-order mark": "\ufeff" + call,
		"cut short":       call[:len(call)-1],
		"too large":       call + strings.Repeat(" ", 1000),
		"notification":    edit(t, call, `"id":1,`, ""),
		"no parameters":   `{"jsonrpc":"2.0","id":1,"method":"tools/call"}`,
		"null parameters": `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":null}`,
		"number as name":  edit(t, call, `"note"`, "7"),
		"resource":        `{"jsonrpc":"2.0","id":1,"method":"resources/read","params":{"uri":"notes:all"}}`,
		"prompt":          `{"jsonrpc":"2.0","id":1,"method":"prompts/list"}`,
		"null greeting":   `{"jsonrpc":"2.0","id":1,"method":"initialize","params":null}`,
	} {
		if a := s.request(http.MethodPost, path, body); a.status < http.StatusBadRequest && !strings.Contains(a.body, `"error"`) {
			t.Errorf("%s: got status %d and %s", name, a.status, a.body)
		}
	}
	if a := s.request(http.MethodGet, path, ""); a.status != http.StatusMethodNotAllowed {
		t.Errorf("a request for a stream got status %d", a.status)
	}
	if reached := s.takeReached(); reached != nil {
		t.Errorf("the server got %q", reached)
	}
	if a := s.request(http.MethodPost, path, call); !strings.Contains(a.body, "did note") {
		t.Errorf("the clean message got %s", a.body)
	}
	wantGraph(t, k.graph(), entry.EndRequested, entry.Served)
}

func TestCallsAtOnce(t *testing.T) {
	s := servingNotes(t, "")
	k := s.begin(t, takeNotes)
	var held []<-chan action
	for i := range entry.MaxParents {
		if i == 1 { // A call that still runs has not succeeded.
			k.call("publish", aNote, entry.Blocked, "wrong-order:hold-first")
		}
		held = append(held, k.tryAside("hold", "{}"))
		await(s.system, s.holding)
	}
	wantCode(t, k.try("note", aNote).err, taskapi.CodeNotAdmitted)
	close(s.release)
	for _, done := range held {
		await(s.system, done).is(t, entry.Served, "")
	}

	// These race for the only call of their tool.
	s.takeReached()
	var racing []<-chan action
	for range 16 {
		racing = append(racing, k.tryAside("publish", aNote))
	}
	for _, done := range racing {
		check(t, await(s.system, done).err)
	}
	if g, reached := k.graph(), s.takeReached(); len(reached) != 1 || g.Counts.Denied != 16 {
		t.Errorf("the server got %q, and the graph counts %+v", reached, g.Counts)
	}
}

func TestCallOutlivesItsClient(t *testing.T) {
	s := servingNotes(t, "")
	k := s.begin(t, takeNotes)
	ctx, hangUp := context.WithCancel(s.ctx)
	go func() { <-s.holding; hangUp() }()
	if _, err := k.session.CallTool(ctx, &mcp.CallToolParams{Name: "hold"}); err == nil {
		t.Fatal("the call returned before its tool did")
	}
	// Nor does the end overtake it.
	ended := make(chan error, 1)
	go func() { _, err := k.End(s.ctx); ended <- err }()
	k.awaitStop()
	close(s.release)
	check(t, await(s.system, ended))
	wantGraph(t, k.graph(), entry.EndRequested, entry.Served)
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestFullWindowStopsCallsAndDelaysTheEnd(t *testing.T) {
	s := servingNotes(t, "window: 2\nlongest_request: 2s\n")
	check(t, s.StopLog())
	k := s.begin(t, takeNotes)
	k.call("note", aNote, entry.Served, "")
	wantCode(t, k.try("note", aNote).err, taskapi.CodeNotAdmitted)
	if reached := s.takeReached(); len(reached) != 1 {
		t.Errorf("with one ticket, the server got %q", reached)
	}
	// The client asks again until there is room.
	var statuses []int
	retrying := &http.Client{Transport: roundTripper(func(r *http.Request) (*http.Response, error) {
		resp, err := web.Transport.RoundTrip(r)
		if statuses = append(statuses, testkit.Must(resp, err).StatusCode); len(statuses) == 1 {
			check(t, s.StartLog(s.ctx))
		}
		return resp, err
	})}
	if _, err := testkit.Must(taskapi.Join(retrying, k.MCPURL)).End(s.ctx); err != nil || statuses[0] != http.StatusServiceUnavailable {
		t.Errorf("the end got the statuses %v, and %v", statuses, err)
	}
	wantGraph(t, k.graph(), entry.EndRequested, entry.Served)
}

func TestStrictModeHoldsResults(t *testing.T) {
	s := servingNotes(t, "strict: true\n")
	k := s.begin(t, takeNotes)
	receipt := k.call("note", aNote, entry.Served, "").receipt
	if _, err := verify.Fetch(s.ctx, s.Policy, s.Path("log"), receipt); err != nil {
		t.Errorf("a result came before its record: %v", err)
	}
	if _, err := verify.FetchTask(s.ctx, s.Policy, s.Path("log"), k.end()); err != nil {
		t.Errorf("a task's file came before its records: %v", err)
	}
}

func TestLimitsEndTasks(t *testing.T) {
	t.Run("time", func(t *testing.T) {
		s := servingNotes(t, "  time_limit: 1s\n  retention: 3s\n")
		k := s.begin(t, takeNotes)
		k.awaitStop()
		file := k.end()
		k.call("note", aNote, entry.Blocked, "task-ended")
		wantGraph(t, s.verified(t, file), entry.EndTimeLimit)
		s.until(t, func() bool { _, err := k.File(s.ctx); return err != nil })
		k.call("note", aNote, entry.Blocked, "unknown-task")
	})
	t.Run("nodes", func(t *testing.T) {
		s := servingNotes(t, "  max_nodes: 4\n")
		k := s.begin(t, takeNotes)
		k.call("publish", aNote, entry.Blocked, "wrong-order:hold-first")
		k.call("note", aNote, entry.Served, "")
		k.call("note", aNote, entry.Blocked, "task-ended")
		wantGraph(t, k.graph(), entry.EndNodeLimit, entry.Blocked, entry.Served)
	})
	t.Run("not content", func(t *testing.T) {
		s := servingNotes(t, "  max_task_bytes: 200\n")
		k := s.begin(t, takeNotes)
		k.call("note", `{"text":"`+strings.Repeat("a", 200)+`"}`, entry.Served, "")
		k.call("note", aNote, entry.Served, "")
		if g := k.graph(); g.Counts.Verdicts != 2 || g.Counts.Partial != 1 {
			t.Errorf("the graph counts %+v", g.Counts)
		}
	})
	t.Run("room for calls that ran", func(t *testing.T) {
		s := servingNotes(t, "  max_task_bytes: 200\n")
		k := s.begin(t, takeNotes)
		for range 10 {
			k.call("undeclared", aNote, entry.Blocked, "unlisted-tool")
		}
		k.call("note", aNote, entry.Served, "")
		if g := k.graph(); g.Counts.Verdicts != 11 || g.Counts.Partial != 0 || slices.Contains(g.Nodes[10].Checked, entry.PartArguments) {
			t.Errorf("the graph counts %+v, and the last denied call has %q", g.Counts, g.Nodes[10].Checked)
		}
	})
}

func TestDrainEndsTasks(t *testing.T) {
	s := servingNotes(t, "drain: 12s\n")
	idle, busy := s.begin(t, takeNotes), s.begin(t, takeNotes)
	held := busy.tryAside("hold", "{}")
	await(s.system, s.holding)
	s.stop()
	idle.awaitStop()
	_, err := taskapi.Begin(s.ctx, web, s.url, takeNotes)
	wantRefusal(t, err, http.StatusServiceUnavailable, "not_admitted")
	wantCode(t, busy.try("note", aNote).err, taskapi.CodeNotAdmitted)
	wantGraph(t, idle.graph(), entry.EndDrain)

	await(s.system, held).is(t, entry.Aborted, "")
	wantGraph(t, busy.graph(), entry.EndDrain, entry.Aborted)
	var kinds []entry.Kind
	for _, record := range s.logged() {
		kinds = append(kinds, record.Kind)
	}
	if slices.Sort(kinds); !slices.Equal(kinds, []entry.Kind{entry.Manifest, entry.Manifest, entry.Action, entry.TaskEnd, entry.TaskEnd}) {
		t.Errorf("the log has %v", kinds)
	}
}
