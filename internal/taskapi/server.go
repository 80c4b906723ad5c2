package taskapi

import (
	"context"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// Tools is all that an MCP server of Rollcall's does.
type Tools interface {
	List(context.Context) ([]*mcp.Tool, error)
	// Call gets every call, also of a tool that List does not show. The arguments are as they were sent.
	Call(ctx context.Context, name string, arguments []byte) (*mcp.CallToolResult, error)
}

// NewMCPServer returns a server of tools and nothing else.
func NewMCPServer(tools Tools) *mcp.Server {
	server := mcp.NewServer(implementation(), &mcp.ServerOptions{Capabilities: &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{}}})
	server.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
			switch {
			case method == "tools/call":
				params := req.(*mcp.CallToolRequest).Params
				return tools.Call(ctx, params.Name, params.Arguments)
			case method == "tools/list":
				list, err := tools.List(ctx)
				// Each task has a list of its own.
				return &mcp.ListToolsResult{Tools: append([]*mcp.Tool{}, list...), Cacheable: mcp.Cacheable{CacheScope: "private"}}, err
			case method == "initialize", method == "server/discover", method == "ping", strings.HasPrefix(method, "notifications/"):
				return next(ctx, method, req)
			}
			return nil, &jsonrpc.Error{Code: jsonrpc.CodeMethodNotFound, Message: "The gateway passes on tools, and nothing else."}
		}
	})
	return server
}
