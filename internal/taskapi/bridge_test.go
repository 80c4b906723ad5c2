package taskapi

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

type noTools struct{ Tools }

func (noTools) List(context.Context) ([]*mcp.Tool, error) { return nil, nil }

func TestLargestMessage(t *testing.T) {
	server := NewMCPServer(noTools{})
	gateway := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true}))
	defer gateway.Close()
	task, err := Join(gateway.Client(), gateway.URL+Path+"/"+anID+MCPSuffix)
	if err != nil {
		t.Fatal(err)
	}
	ping := func(size int) (string, error) {
		const message = `{"jsonrpc":"2.0","id":1,"method":"ping"}`
		in, client := io.Pipe()
		defer client.Close()
		answers, out := io.Pipe()
		go func() { out.CloseWithError(task.Bridge(t.Context(), in, out)) }()
		go func() { _, _ = io.WriteString(client, strings.Repeat(" ", size-len(message))+message+"\n") }()
		return bufio.NewReader(answers).ReadString('\n')
	}
	if answer, err := ping(32 << 20); err != nil || !strings.Contains(answer, `"result"`) {
		t.Errorf("got %q and %v", answer, err)
	}
	if answer, err := ping(32<<20 + 1); err == nil || !strings.Contains(err.Error(), "exceed") {
		t.Errorf("got %q and %v", answer, err)
	}
}
