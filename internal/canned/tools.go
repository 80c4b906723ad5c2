package canned

import (
	"context"
	"fmt"
	"net/http"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/rollcall-log/rollcall/internal/taskapi"
)

// Tools serves MCP over streamable HTTP, as a stand-in for any tool: it answers every call, and does nothing.
func Tools() http.Handler {
	server := taskapi.NewMCPServer(anyTool{})
	return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true, JSONResponse: true})
}

type anyTool struct{}

func (anyTool) List(context.Context) ([]*mcp.Tool, error) { return nil, nil }

func (anyTool) Call(_ context.Context, name string, arguments []byte) (*mcp.CallToolResult, error) {
	text := fmt.Sprintf("Rollcall's stand-in for %s got %s, and did nothing.", name, arguments)
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}, nil
}
