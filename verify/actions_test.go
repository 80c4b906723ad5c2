package verify_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/chat"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/verify"
)

const (
	taskID     = "0123456789ab-cdef"
	gatewayURL = "/gateway/rollcall/tasks/" + taskID + "/mcp"
	toolCall   = `{"jsonrpc":"2.0","id":7,"method":"tools/call","params":{"name":"read","arguments":{"path": "a"}}}`
)

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// answerWith puts another guard behind the rig's transport.
func (r *rig) answerWith(guard func(*http.Request) answer) {
	r.options.Base = roundTripper(func(req *http.Request) (*http.Response, error) {
		a := guard(req)
		return &http.Response{StatusCode: a.status, Header: a.header, Body: io.NopCloser(bytes.NewReader(a.body))}, nil
	})
	r.restart()
}

func (r *rig) signNode(kind entry.Kind, outcome entry.Outcome, d entry.Details, parts ...entry.Part) *entry.Receipt {
	record := entry.Record{Ticket: uint64(10 + len(r.answers)), Kind: kind, Outcome: outcome}
	parts = append(parts, entry.NewPart(entry.PartDetails, testkit.Must(d.Marshal()), nil))
	receipt := testkit.Must(entry.SignReceipt(r.instance.Key.Private, r.instance.Enrolment.ID, record, r.log.Head(), parts))
	r.answers, r.unlogged = append(r.answers, answer{}), append(r.unlogged, receipt.Record)
	return receipt
}

func nodeOf(id string) *entry.Node { return &entry.Node{Task: entry.TaskLink(id)} }

func TestAToolsResultNeedsItsReceipt(t *testing.T) {
	r := newRig(t, script{}.play())
	result := func(kind entry.Kind, id, tool, arguments string) string {
		receipt := r.signNode(kind, entry.Served, entry.Details{Node: nodeOf(id), Calls: []entry.Call{{Tool: tool, Allowed: true}}},
			entry.NewPart(entry.PartArguments, nil, []byte(arguments)), entry.NewPart(entry.PartResult, nil, []byte(`{"content":[{"type":"text","text":"\u003cyes"}]}`)))
		return `{"jsonrpc":"2.0","id":7,"result":{"_meta":{"rollcall/receipt":"` + receipt.Base64() + `"},"content":[{"type":"text","text":"<yes"}]}}`
	}
	honest := func() string { return result(entry.Action, taskID, "read", `{"path": "a"}`) }
	changed := func(from, to string) string { return strings.Replace(honest(), from, to, 1) }
	send := func(request string, status int, body string) answer {
		r.answerWith(func(*http.Request) answer {
			return answer{status: status, header: http.Header{"Content-Type": {"text/event-stream"}}, body: []byte(body)}
		})
		return r.send(http.MethodPost, gatewayURL, request)
	}
	first := honest()
	if a := send(toolCall, 200, first); string(a.body) != first || a.header.Get(verify.CheckHeader) != "receipt" || a.header.Get("Content-Type") != "application/json" {
		t.Fatalf("got %v and %s", a.header, a.body)
	}
	r.expectStanding("before the batch", 1)
	r.flush()
	r.expectStanding("after the batch", 0)

	const ping, wrong, unexpected = `{"jsonrpc":"2.0","id":8,"method":"ping"}`, "receipt_false", "unexpected_message"
	for name, c := range map[string]struct {
		request    string
		status     int
		body, want string
	}{
		"an earlier result":       {toolCall, 200, first, wrong},
		"no receipt":              {toolCall, 200, changed("rollcall/receipt", "other"), "receipt_missing"},
		"another text":            {toolCall, 200, changed("<yes", "<no"), wrong},
		"marked as an error":      {toolCall, 200, changed(`"content"`, `"isError":true,"content"`), wrong},
		"a member in other case":  {toolCall, 200, changed(`"content"`, `"Content":[],"content"`), wrong},
		"a question to the user":  {toolCall, 200, changed(`"content"`, `"resultType":"input_required","content"`), wrong},
		"another task":            {toolCall, 200, result(entry.Action, "other", "read", `{"path": "a"}`), wrong},
		"another tool":            {toolCall, 200, result(entry.Action, taskID, "erase", `{"path": "a"}`), wrong},
		"other arguments":         {toolCall, 200, result(entry.Action, taskID, "read", `{"path": "b"}`), wrong},
		"another kind":            {toolCall, 200, result(entry.Inference, taskID, "read", `{"path": "a"}`), wrong},
		"a result under an error": {toolCall, 500, honest(), unexpected},
		"a result for a ping":     {ping, 200, honest(), unexpected},
		"an event stream":         {ping, 200, "data: " + honest() + "\n\n", unexpected},
		"a request of its own":    {ping, 200, `{"jsonrpc":"2.0","id":8,"method":"sampling/createMessage"}`, unexpected},
		"a batch of calls":        {"[" + toolCall + "]", 200, honest(), "bad_message"},

		"a pong":         {ping, 200, `{"jsonrpc":"2.0","id":8,"result":{}}`, ""},
		"a notification": {`{"jsonrpc":"2.0","method":"notifications/initialized"}`, 202, "", ""},
		"no ticket":      {toolCall, 200, `{"jsonrpc":"2.0","id":7,"error":{"code":503,"message":"full"}}`, ""},
		"a proxy's page": {toolCall, 502, "Bad Gateway", ""},
	} {
		if a := send(c.request, c.status, c.body); a.refusal() != c.want || (c.want == "") != (a.header.Get(verify.CheckHeader) == "unverified") {
			t.Errorf("%s: got %v and %s, want the refusal %q", name, a.header, a.body, c.want)
		}
	}
	if a := r.send(http.MethodGet, gatewayURL, ""); a.status != http.StatusMethodNotAllowed {
		t.Errorf("a GET of the gateway gave %d", a.status)
	}
}

func TestAHostCannotMoveARequestOutOfItsTask(t *testing.T) {
	r := newRig(t, script{}.play())
	for name, c := range map[string]struct {
		path, header string
		kind         entry.Kind
		outcome      entry.Outcome
		node         *entry.Node
		passes       bool
	}{
		"a start":            {"/rollcall/tasks", "", entry.Manifest, entry.Served, nodeOf(taskID), true},
		"a start as a reply": {"/rollcall/tasks", "", entry.Inference, entry.Served, nil, false},
		"in its task":        {chat.Completions.Path, taskID, entry.Inference, entry.Served, nodeOf(taskID), true},
		"after the end":      {chat.Completions.Path, taskID, entry.Inference, entry.Blocked, nil, true},
		"header dropped":     {chat.Completions.Path, taskID, entry.Inference, entry.Served, nil, false},
		"header replaced":    {chat.Completions.Path, taskID, entry.Inference, entry.Served, nodeOf("other"), false},
		"header added":       {chat.Completions.Path, "", entry.Inference, entry.Served, nodeOf("other"), false},
	} {
		r.answerWith(func(req *http.Request) answer {
			meta := entry.RequestMeta{Method: req.Method, Target: c.path, Nonce: req.Header.Get("Rollcall-Nonce")}
			receipt := r.signNode(c.kind, c.outcome, entry.Details{Node: c.node}, entry.NewPart(entry.PartRequest, testkit.Must(meta.Marshal()), []byte(requestBody)),
				entry.NewPart(entry.PartResponse, entry.ResponseMeta{Status: 200}.Marshal(), []byte(plainBody)))
			return answer{status: 200, body: []byte(plainBody), header: http.Header{
				verify.ReceiptHeader: {receipt.Base64()}, verify.IDHeader: {fmt.Sprintf("%s-%032x", receipt.Instance.Short(), len(r.answers))}}}
		})
		req := testkit.Must(http.NewRequestWithContext(t.Context(), http.MethodPost, "http://provider.example"+c.path, strings.NewReader(requestBody)))
		if c.header != "" {
			req.Header.Set("Rollcall-Task", c.header)
		}
		resp, err := r.transport.RoundTrip(req)
		if err != nil {
			t.Fatal(err)
		}
		if body := testkit.Must(io.ReadAll(resp.Body)); (resp.Header.Get(verify.CheckHeader) == "receipt") != c.passes {
			t.Errorf("%s: got %s", name, body)
		}
		resp.Body.Close()
	}
}
