package taskapi

import (
	"context"
	"encoding/json"
	"io"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// maxMessageBytes is the most that a guard can be set to accept.
const maxMessageBytes = 32 << 20

// Bridge serves the task's tools over MCP's stdio transport, until in or ctx ends. It checks nothing: the guard does.
func (t *Task) Bridge(ctx context.Context, in io.ReadCloser, out io.Writer) error {
	session, err := t.Connect(ctx)
	if err != nil {
		return err
	}
	defer session.Close()
	// Asking now reports a task that is gone before any client depends on it.
	f := forwarder{t, session}
	if _, err := f.List(ctx); err != nil {
		return err
	}
	return NewMCPServer(f).Run(ctx, &mcp.IOTransport{Reader: in, Writer: unclosed{out}, MaxLineLength: maxMessageBytes})
}

type unclosed struct{ io.Writer }

func (unclosed) Close() error { return nil }

type forwarder struct {
	task    *Task
	session *mcp.ClientSession
}

func (f forwarder) List(ctx context.Context) ([]*mcp.Tool, error) {
	list, err := f.session.ListTools(ctx, nil)
	if err != nil {
		return nil, f.task.hide(err)
	}
	return list.Tools, nil
}

func (f forwarder) Call(ctx context.Context, name string, arguments []byte) (*mcp.CallToolResult, error) {
	params := &mcp.CallToolParams{Name: name}
	if len(arguments) > 0 {
		params.Arguments = json.RawMessage(arguments)
	}
	r, err := f.session.CallTool(ctx, params)
	if err != nil {
		return nil, f.task.hide(err)
	}
	// A new result, since the two sides may speak different versions of the protocol.
	return &mcp.CallToolResult{Meta: mcp.Meta{ReceiptKey: r.Meta[ReceiptKey]}, Content: r.Content, StructuredContent: r.StructuredContent, IsError: r.IsError}, nil
}
