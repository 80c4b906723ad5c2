// Package taskapi is how a client speaks to a guard about tasks: the routes, their messages, and a bridge from MCP
// over stdio. docs/agents.md describes them.
package taskapi

import (
	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// The routes of tasks, and where ids and receipts travel.
const (
	// Path is where tasks start. A task's own path is Path/ID, which gives its file, and leads to the two below.
	Path      = "/rollcall/tasks"
	EndSuffix = "/end"
	MCPSuffix = "/mcp"

	// Header carries a task's id on a request to a model.
	Header = "Rollcall-Task"
	// ReceiptKey is where the _meta of a tool's result has the receipt, in base64.
	ReceiptKey = "rollcall/receipt"
)

// The codes of the gateway's JSON-RPC errors, outside the range that JSON-RPC and MCP reserve. Neither has a ticket.
const (
	// CodeNoTask answers a request for the tools of a task that is unknown or has ended.
	CodeNoTask = 404
	// CodeNotAdmitted means that a call did not run, and may be sent again.
	CodeNotAdmitted = 503
)

// Start is the body of a request that starts a task.
type Start struct {
	Prompt string `json:"prompt"`
}

// Started is the reply to it.
type Started struct {
	// ID is secret: whoever has it can act in the task, and read all that it did.
	ID       string         `json:"id"`
	MCPURL   string         `json:"mcp_url"`
	Manifest jsontext.Value `json:"manifest"`
	// TimeLimitSeconds is how long after its start the guard ends the task.
	TimeLimitSeconds int64 `json:"time_limit_seconds"`
}

// implementation is how Rollcall names itself to MCP peers.
func implementation() *mcp.Implementation { return &mcp.Implementation{Name: "rollcall", Version: "1"} }

// NewMCPClient returns a client that offers a server nothing: no roots, sampling or questions to the user.
func NewMCPClient() *mcp.Client {
	return mcp.NewClient(implementation(), &mcp.ClientOptions{
		Capabilities: &mcp.ClientCapabilities{}, MultiRoundTrip: &mcp.MultiRoundTripOptions{Disabled: true}})
}
