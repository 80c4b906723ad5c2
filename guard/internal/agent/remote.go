package agent

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/catalogue"
	"github.com/rollcall-log/rollcall/internal/socket"
	"github.com/rollcall-log/rollcall/internal/taskapi"
)

// A Server is an MCP server outside the enclave, which speaks streamable HTTP.
type Server struct {
	URL       string
	Transport http.RoundTripper
	// Key, unless empty, is sent as a bearer token.
	Key string
}

// Tool returns the runner of the tool that the server knows by that name.
func (s *Server) Tool(name string) Runner { return remoteTool{s, name} }

type remoteTool struct {
	server *Server
	name   string
}

func (remoteTool) binding() entry.Binding { return entry.Asserted }

// run never sends a call twice, since the first may have had its effect.
func (r remoteTool) run(ctx context.Context, t *task, call catalogue.Call) (*mcp.CallToolResult, error) {
	s := t.sessions.with(r.server)
	c, err := s.connect(ctx, r.server, t.monitor.MaxResultBytes)
	if err != nil {
		return nil, err
	}
	result, err := callTool(ctx, c.ClientSession, r.name, call)
	// A server that has forgotten a session may say so in a refusal, and then only the status tells.
	if err != nil || c.fault.Load() != nil {
		s.drop(c)
	}
	if err != nil {
		return nil, c.explain()
	}
	if key := r.server.Key; key != "" {
		quoted, _ := json.Marshal(key)
		if data, _ := json.Marshal(result); bytes.Contains(data, quoted[1:len(quoted)-1]) {
			return nil, errors.New("its result quotes the guard's credentials")
		}
	}
	return result, nil
}

// The SDK reports its own failures to send with these codes.
const codeClosing, codeRejected = -32004, -32005

// callTool returns a server's refusal as a result. Its errors may quote the server.
func callTool(ctx context.Context, session *mcp.ClientSession, name string, call catalogue.Call) (*mcp.CallToolResult, error) {
	result, err := session.CallTool(ctx, &mcp.CallToolParams{Name: name, Arguments: json.RawMessage(call.Arguments)})
	if refused, ok := errors.AsType[*jsonrpc.Error](err); ok && refused.Code != codeClosing && refused.Code != codeRejected {
		return textResult("The tool's server refused the call: "+refused.Message, true), nil
	}
	return result, err
}

// sessions are one task's own, so that no server's state leads from one task to another.
type sessions struct {
	mu       sync.Mutex
	byServer map[*Server]*session
}

func (all *sessions) with(server *Server) *session {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.byServer == nil {
		all.byServer = map[*Server]*session{}
	}
	if all.byServer[server] == nil {
		all.byServer[server] = new(session)
	}
	return all.byServer[server]
}

func (all *sessions) close() {
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, s := range all.byServer {
		s.mu.Lock()
		c := s.current
		s.mu.Unlock()
		s.drop(c)
	}
}

// A session connects on its first call, and again after a failure.
type session struct {
	mu      sync.Mutex
	current *connection
}

func (s *session) connect(ctx context.Context, server *Server, maxBytes int) (*connection, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current != nil {
		return s.current, nil
	}
	c := &connection{server: server, maxBytes: maxBytes}
	web := &http.Client{Transport: c, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	var err error
	c.ClientSession, err = taskapi.NewMCPClient().Connect(ctx, &mcp.StreamableClientTransport{
		Endpoint: server.URL, HTTPClient: web, MaxRetries: -1, DisableStandaloneSSE: true, MaxEventSize: -1}, nil)
	if err != nil {
		return nil, c.explain()
	}
	c.fault.Store(nil) // Older servers refuse the first greeting.
	s.current = c
	return c, nil
}

func (s *session) drop(c *connection) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c != nil && s.current == c {
		s.current = nil
		go c.Close() // It waits for the calls that still use it.
	}
}

// A connection notes what went wrong in our own words, since the SDK's errors quote the server.
type connection struct {
	*mcp.ClientSession
	server   *Server
	maxBytes int
	fault    atomic.Pointer[error]
}

func (c *connection) explain() error {
	if err := c.fault.Load(); err != nil {
		return *err
	}
	return errors.New("its server's answer was cut short, or is not an MCP result")
}

func (c *connection) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	req.Header.Set("User-Agent", "rollcall-guard")
	if c.server.Key != "" {
		req.Header.Set("Authorization", "Bearer "+c.server.Key)
	}
	resp, err := c.server.Transport.RoundTrip(req)
	if err != nil {
		if cause := socket.Cause(err); cause != nil {
			c.fault.Store(new(fmt.Errorf("its server could not be reached: %w", cause)))
		}
		return nil, err
	}
	if resp.StatusCode >= http.StatusMultipleChoices && req.Method == http.MethodPost {
		c.fault.Store(new(fmt.Errorf("its server answered with status %d", resp.StatusCode)))
	}
	resp.Body = limitedBody{http.MaxBytesReader(nil, resp.Body, int64(c.maxBytes)), c}
	return resp, nil
}

type limitedBody struct {
	io.ReadCloser
	of *connection
}

func (b limitedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		b.of.fault.Store(new(tooLarge(b.of.maxBytes)))
	}
	return n, err
}
