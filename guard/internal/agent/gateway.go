package agent

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/rollcall-log/rollcall/internal/catalogue"
	"github.com/rollcall-log/rollcall/internal/taskapi"
)

// A visit is one HTTP request to a task's gateway. The SDK hands on its context's values, and not its end.
type visit struct {
	id     string
	client context.Context
}

type visitKey struct{}

// ServeMCP answers one message of MCP's streamable HTTP transport for a task. The caller limits the body.
func (m *Monitor) ServeMCP(w http.ResponseWriter, r *http.Request, id string) {
	m.gateway.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), visitKey{}, visit{id, r.Context()})))
}

// newGateway keeps no sessions, since the task is all the state there is.
func newGateway(m *Monitor) http.Handler {
	server := taskapi.NewMCPServer(gateway{m})
	return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{
		Stateless: true, JSONResponse: true, MaxRequestBodyBytes: -1,
		// A guard often listens on loopback behind a relay, and a page that rebinds a name still lacks the task's id.
		DisableLocalhostProtection: true,
	})
}

type gateway struct{ *Monitor }

func (g gateway) Call(ctx context.Context, name string, arguments []byte) (*mcp.CallToolResult, error) {
	v := ctx.Value(visitKey{}).(visit)
	return g.act(v.client, v.id, catalogue.Call{Tool: name, Arguments: arguments})
}

// List takes no ticket, and so holds only what is declared: nothing that a tool's server says of itself.
func (g gateway) List(ctx context.Context) ([]*mcp.Tool, error) {
	t := g.find(ctx.Value(visitKey{}).(visit).id)
	if t == nil {
		return nil, noTask(catalogue.UnknownTask)
	}
	t.mu.Lock()
	stopped := t.reason != ""
	t.mu.Unlock()
	if stopped {
		return nil, noTask(catalogue.TaskEnded)
	}
	var tools []*mcp.Tool
	for _, a := range t.manifest.Tools {
		tools = append(tools, &mcp.Tool{Name: a.Name, Description: g.Tools[a.Name].Description, InputSchema: objectSchema(a.Arguments)})
	}
	return tools, nil
}

func noTask(code catalogue.Code) error {
	return &jsonrpc.Error{Code: taskapi.CodeNoTask, Message: denial(catalogue.Verdict{Code: code}, nil)}
}

func notAdmitted(err error) error {
	return &jsonrpc.Error{Code: taskapi.CodeNotAdmitted, Message: fmt.Sprintf("The guard cannot admit the call, which did not run: %v.", err)}
}

type object = map[string]any

// objectSchema writes a tool's arguments as JSON Schema.
func objectSchema(fields catalogue.Fields) object {
	properties, required := object{}, []string{}
	for name, f := range fields {
		schema := object{"type": f.Type}
		switch f.Type {
		case "object":
			schema = objectSchema(f.Fields)
		case "any":
			schema = object{}
		}
		if f.List {
			schema = object{"type": "array", "items": schema}
		}
		if properties[name] = schema; !f.Optional {
			required = append(required, name)
		}
	}
	slices.Sort(required)
	return object{"type": "object", "properties": properties, "required": required, "additionalProperties": false}
}
