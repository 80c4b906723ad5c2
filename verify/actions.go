package verify

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"

	strictjson "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/rollcall-log/rollcall/entry"
)

const (
	tasksPath  = "/rollcall/tasks"
	taskHeader = "Rollcall-Task"
)

var taskRoute = regexp.MustCompile(tasksPath + `/([^/]+)(/end|/mcp)?$`)

// An rpcRequest is a message from an MCP client.
type rpcRequest struct {
	ID     jsontext.Value `json:"id"`
	Method string         `json:"method"`
	Params struct {
		Name      string         `json:"name"`
		Arguments jsontext.Value `json:"arguments"`
	} `json:"params"`
}

// An rpcResponse is all that a guard sends back. It never asks a client anything.
type rpcResponse struct {
	Version string         `json:"jsonrpc"`
	ID      jsontext.Value `json:"id"`
	Result  jsontext.Value `json:"result"`
	Error   jsontext.Value `json:"error"`
}

// attestedResult has the members that [entry.PartResult] holds, in their order.
type attestedResult struct {
	Content           jsontext.Value `json:"content"`
	StructuredContent jsontext.Value `json:"structuredContent,omitzero"`
	IsError           bool           `json:"isError,omitzero"`
}

// gateway passes on one MCP message of the task with that id. The result of a tool call is released only with its
// receipt, and no other answer can pass for one.
func (x *exchange) gateway(id string) (*http.Response, error) {
	if x.req.Method != http.MethodPost {
		return x.refused(refuse(http.StatusMethodNotAllowed, "method_not_allowed", errors.New("a task's gateway takes only POST"))), nil
	}
	if err := x.readRequest(); err != nil {
		return nil, err
	}
	if r := x.ready(); r != nil {
		return x.refused(r), nil
	}
	var asked rpcRequest
	if strictjson.Unmarshal(x.body, &asked) != nil {
		return x.refused(refuse(http.StatusBadRequest, "bad_message",
			errors.New("the request was not sent, since it is not one JSON-RPC message in UTF-8 with no key repeated"))), nil
	}
	resp, err := x.send()
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	received, err := io.ReadAll(io.LimitReader(resp.Body, MaxBodySize+1))
	if err != nil {
		return nil, fmt.Errorf("read the response: %w", err)
	}
	a, r := x.acceptMessage(id, &asked, resp.StatusCode, received)
	switch {
	case r != nil:
		return x.refused(r), nil
	case a != nil:
		a.label(resp.Header, received)
	default:
		setPlainType(resp.Header, received)
		resp.Header.Set(CheckHeader, "unverified")
	}
	setBody(resp, received)
	return resp, nil
}

// acceptMessage returns neither result for an answer that has no receipt, and needs none.
func (x *exchange) acceptMessage(id string, asked *rpcRequest, status int, received []byte) (*accepted, *refusal) {
	if len(received) > MaxBodySize {
		return nil, tooLarge()
	}
	var answer rpcResponse
	err := strictjson.Unmarshal(received, &answer, strictjson.RejectUnknownMembers(true))
	switch failed := status >= http.StatusBadRequest; {
	case status == http.StatusAccepted && len(received) == 0, failed && !mayBeMessage(received):
		return nil, nil
	case err == nil && failed && answer.Result == nil:
		return nil, nil
	case err != nil || status != http.StatusOK || !sameJSON(answer.ID, asked.ID) || (answer.Result == nil) == (answer.Error == nil):
		return nil, refuse(http.StatusBadGateway, "unexpected_message", fmt.Errorf("the answer (status %d) is not the one JSON-RPC response to this request", status))
	case asked.Method != "tools/call" || answer.Result == nil:
		return nil, nil
	}
	encoded, found := receiptOfResult(received)
	if !found {
		return nil, refuse(http.StatusBadGateway, "receipt_missing", errors.New("the tool's result has no receipt: it did not come from a guard"))
	}
	receipt, err := ReadReceipt([]byte(ReceiptHeader + ": " + encoded))
	if err != nil {
		return nil, falseReceipt(err)
	}
	// A call has no nonce. Its file's name is what keeps an earlier result from passing again.
	return x.trust(receipt, receipt.Instance.Short()+"-"+receipt.Record.Commitment.String(), func(entry.PublicKey) (bool, error) {
		return false, matchesAction(receipt, id, asked, answer.Result)
	})
}

// mayBeMessage reports whether even a lenient reader could find a result in an error's body.
func mayBeMessage(body []byte) bool {
	var lenient struct{ Result json.RawMessage }
	return json.NewDecoder(bytes.NewReader(body)).Decode(&lenient) == nil && lenient.Result != nil
}

func sameJSON(a, b jsontext.Value) bool {
	a, b = a.Clone(), b.Clone()
	return a.Canonicalize() == nil && b.Canonicalize() == nil && bytes.Equal(a, b)
}

// matchesAction checks that a well-signed receipt is for this call of this task, and for this result.
func matchesAction(r *entry.Receipt, id string, asked *rpcRequest, result jsontext.Value) error {
	var rec Record
	if err := rec.readOpenings(r); err != nil {
		return err
	}
	arguments, attested := r.Opening(entry.PartArguments), r.Opening(entry.PartResult)
	sent := asked.Params.Arguments
	if len(sent) == 0 || sent.Kind() == 'n' {
		sent = []byte("{}")
	}
	switch {
	case r.Record.Kind != entry.Action:
		return fmt.Errorf("the receipt is of the kind %v", r.Record.Kind)
	case rec.Details == nil || len(rec.Details.Calls) != 1 || arguments == nil || attested == nil:
		return errIncomplete
	case rec.Details.Calls[0].Tool != entry.ToolName(asked.Params.Name) || !arguments.Matches(sent):
		return errors.New("the guard received another tool or other arguments than were sent")
	}
	if err := inTask(r, rec.Details, id); err != nil {
		return err
	}
	var whole struct {
		attestedResult
		Meta jsontext.Value `json:"_meta"`
		Type string         `json:"resultType"`
	}
	if strictjson.Unmarshal(result, &whole, strictjson.RejectUnknownMembers(true)) == nil && (whole.Type == "" || whole.Type == "complete") {
		body, err := strictjson.Marshal(whole.attestedResult, jsontext.PreserveRawStrings(true), jsontext.EscapeForHTML(true), jsontext.EscapeForJS(true))
		if err == nil && attested.Matches(body) {
			return nil
		}
	}
	return errors.New("the tool's result is not the one that the guard released")
}

// inTask checks what a host could change by its header or path: that the guard took the step in the name of the task
// with that id, or of none if the id is "". A step in no task must otherwise have been refused.
func inTask(r *entry.Receipt, d *entry.Details, id string) error {
	switch n := d.Node; {
	case n != nil && (id == "" || n.Task != entry.TaskLink(id)):
		return errors.New("the guard recorded it in another task than the request named")
	case n == nil && id != "" && (r.Record.Outcome == entry.Served || r.Record.Outcome == entry.Flagged):
		return errors.New("the guard served it outside the task, with no check of its tool calls: a gateway drops the " + taskHeader + " header")
	}
	return nil
}
