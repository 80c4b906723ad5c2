package agent

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/catalogue"
	"github.com/rollcall-log/rollcall/internal/taskapi"
)

// A Tool is how one of the catalogue's tools is offered and run.
type Tool struct {
	Description string
	Runner      Runner
}

// A Runner carries out allowed calls of one tool.
type Runner interface {
	binding() entry.Binding
	// run returns soon after ctx ends. Its errors are shown to the client and the operator, so they quote nothing of
	// the call or its result.
	run(ctx context.Context, t *task, call catalogue.Call) (*mcp.CallToolResult, error)
}

// A stoppedError says that the kernel stopped a tool for a system call that it was not granted.
type stoppedError struct{ syscall string }

func (e *stoppedError) Error() string {
	return fmt.Sprintf("it made the system call %s, which the manifest does not grant", e.syscall)
}

var errShuttingDown = errors.New("the guard shut down before it was done")

// act takes a call through its ticket. With an error, there is nothing to release.
func (m *Monitor) act(client context.Context, id string, call catalogue.Call) (*mcp.CallToolResult, error) {
	if bare := bytes.TrimSpace(call.Arguments); len(bare) == 0 || string(bare) == "null" {
		call.Arguments = []byte("{}")
	}
	n, err := m.admit(id, entry.Action, &call)
	if err != nil {
		return nil, notAdmitted(err)
	}
	recorded, outcome := recordedCall(call.Tool, n.verdict), entry.Blocked
	var result *mcp.CallToolResult
	var released []byte
	if n.verdict.Allowed() {
		runner := m.Tools[call.Tool].Runner
		recorded.Binding = runner.binding()
		if result, err = m.run(n, runner, call); err == nil {
			result, released, err = m.release(result)
		}
		if outcome, recorded.Stopped = outcomeOf(result, err); err != nil {
			m.Logger.Warn("a tool failed", "tool", call.Tool, "error", err)
			if errors.Is(err, errExecutor) {
				err = fmt.Errorf("%w; the guard's operator can see why", errExecutor)
			}
			result, released = ownResult("The tool failed: %v.", err)
		}
	} else {
		var manifest *catalogue.Manifest
		if n.task != nil {
			manifest = n.task.manifest
		}
		result, released = ownResult("The call was denied, and did not run. %s", denial(n.verdict, manifest))
	}
	receipt, err := n.finish(outcome, entry.Details{Calls: []entry.Call{recorded}},
		[]entry.Part{n.Part(entry.PartArguments, nil, call.Arguments), n.Part(entry.PartResult, nil, released)})
	if err == nil && m.Declaration.Strict {
		err = n.Logged(client)
	}
	if err != nil {
		m.Logger.Warn("withheld a result whose record is not known to be logged", "error", err)
		return nil, errors.New("the call has a ticket and may have run, but its result cannot be released")
	}
	m.Logger.Debug("acted", "ticket", receipt.Record.Ticket, "outcome", outcome)
	result.Meta = mcp.Meta{taskapi.ReceiptKey: receipt.Base64()}
	return result, nil
}

func outcomeOf(result *mcp.CallToolResult, err error) (_ entry.Outcome, stoppedFor string) {
	stopped, wasStopped := errors.AsType[*stoppedError](err)
	switch {
	case wasStopped:
		return entry.Blocked, stopped.syscall
	case errors.Is(err, errShuttingDown):
		return entry.Aborted, ""
	case err != nil || result.IsError:
		return entry.Failed, ""
	}
	return entry.Served, ""
}

// run does not stop for a client that hangs up: the record must say how the call really ended.
func (m *Monitor) run(n *Node, runner Runner, call catalogue.Call) (*mcp.CallToolResult, error) {
	longest := m.Declaration.LongestRequest
	// The margin leaves time to hash and sign.
	limit := min(longest-min(longest/20, time.Second), time.Duration(n.task.manifest.Tool(call.Tool).Grant.TimeMS)*time.Millisecond)
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	var result *mcp.CallToolResult
	done := make(chan error, 1)
	go func() {
		err := errors.New("the guard failed while running it")
		defer func() {
			if v := recover(); v != nil {
				m.Logger.Error("panic while running a tool", "type", fmt.Sprintf("%T", v), "stack", string(debug.Stack()))
			}
			done <- err
		}()
		result, err = runner.run(ctx, n.task, call)
	}()
	select {
	case err := <-done:
		if _, stopped := errors.AsType[*stoppedError](err); err == nil || stopped || ctx.Err() == nil {
			return result, err
		}
	case <-ctx.Done():
	case <-n.Aborted():
		return nil, errShuttingDown
	}
	return nil, fmt.Errorf("it was not done within %v", limit)
}

// release returns all that a client gets of a result, and its JSON.
func (m *Monitor) release(r *mcp.CallToolResult) (*mcp.CallToolResult, []byte, error) {
	if r.NeedsInput() {
		return nil, nil, errors.New("it asked the client for input, which the gateway does not pass on")
	}
	r = &mcp.CallToolResult{Content: append([]mcp.Content{}, r.Content...), StructuredContent: r.StructuredContent, IsError: r.IsError}
	data, err := json.Marshal(r)
	if err != nil {
		return nil, nil, errors.New("its result is not one that MCP can carry")
	} else if len(data) > m.MaxResultBytes {
		return nil, nil, tooLarge(m.MaxResultBytes)
	}
	return r, data, nil
}

func tooLarge(limit int) error { return fmt.Errorf("its result is over the limit of %d bytes", limit) }

func textResult(text string, isError bool) *mcp.CallToolResult {
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}, IsError: isError}
}

// ownResult returns an error of the guard's own as a result, so that the model can read it and go on.
func ownResult(format string, args ...any) (*mcp.CallToolResult, []byte) {
	r := textResult(fmt.Sprintf(format, args...), true)
	data, _ := json.Marshal(r) // Text always encodes.
	return r, data
}
