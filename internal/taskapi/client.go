package taskapi

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"time"
	"unicode"

	"github.com/go-json-experiment/json"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/rollcall-log/rollcall/internal/sleep"
	"github.com/rollcall-log/rollcall/internal/weburl"
)

// maxReplyBytes is above the largest task file that a guard makes.
const maxReplyBytes = 256 << 20

var idForm = regexp.MustCompile(`^[0-9a-f]{12}-[0-9a-f]{32}$`)

// ErrUnreachable means that the guard gave no answer. What was asked may still have been done.
var ErrUnreachable = errors.New("the guard could not be reached")

// A Refusal is an error that the guard answered with.
type Refusal struct {
	Status  int
	Code    string `json:"code"`
	Message string `json:"message"`
}

// Error keeps the message to one line, so that it cannot pass for the client's own output.
func (r *Refusal) Error() string {
	words := strings.FieldsFunc(r.Message, unicode.IsControl)
	return fmt.Sprintf("the guard answered with status %d: %.500s", r.Status, strings.Join(words, " "))
}

// A Task is a client's handle on one task. It verifies nothing: that is done on the task's file. Its errors leave
// out the id.
type Task struct {
	Started
	client *http.Client
	url    string
}

// Begin starts a task at the guard with that base URL.
func Begin(ctx context.Context, client *http.Client, guard, prompt string) (*Task, error) {
	body, err := json.Marshal(Start{prompt})
	if err != nil {
		return nil, errors.New("the prompt is not UTF-8")
	}
	t := &Task{client: client, url: guard + Path}
	reply, err := t.ask(ctx, http.MethodPost, "", body)
	if err != nil {
		return nil, err
	}
	if json.Unmarshal(reply, &t.Started) != nil || !idForm.MatchString(t.ID) {
		return nil, errors.New("the answer is not a guard's; check the URL")
	}
	// Behind a load balancer, the guard may not know its own address.
	t.url += "/" + t.ID
	t.MCPURL = t.url + MCPSuffix
	return t, nil
}

// Join returns a handle on the task that has this MCP URL.
func Join(client *http.Client, mcpURL string) (*Task, error) {
	mcpURL = strings.TrimSuffix(strings.TrimSpace(mcpURL), "/")
	base, hasSuffix := strings.CutSuffix(mcpURL, MCPSuffix)
	_, id, _ := strings.Cut(base, Path+"/")
	if weburl.Check(mcpURL) != nil || !hasSuffix || !idForm.MatchString(id) {
		return nil, fmt.Errorf("it holds no task's mcp_url, which has the form https://HOST%s/ID%s", Path, MCPSuffix)
	}
	return &Task{Started: Started{ID: id, MCPURL: mcpURL}, client: client, url: base}, nil
}

// Connect opens an MCP session with the task's gateway.
func (t *Task) Connect(ctx context.Context) (*mcp.ClientSession, error) {
	session, err := NewMCPClient().Connect(ctx, &mcp.StreamableClientTransport{Endpoint: t.MCPURL, HTTPClient: t.client, DisableStandaloneSSE: true}, nil)
	if err != nil {
		return nil, fmt.Errorf("%w over MCP: %w", ErrUnreachable, t.hide(err))
	}
	return session, nil
}

// End ends the task, unless it has ended, and returns its file. It asks again while the guard has no room.
func (t *Task) End(ctx context.Context) ([]byte, error) {
	for {
		file, err := t.ask(ctx, http.MethodPost, EndSuffix, nil)
		if refused, ok := errors.AsType[*Refusal](err); !ok || refused.Status != http.StatusServiceUnavailable || !sleep.For(ctx, time.Second) {
			return file, err
		}
	}
}

// AwaitStop returns once the task takes no more steps, or ctx ends. Its questions take no tickets.
func (t *Task) AwaitStop(ctx context.Context) {
	for sleep.For(ctx, time.Second) {
		session, err := t.Connect(ctx)
		if err == nil {
			_, err = session.ListTools(ctx, nil)
			session.Close()
		}
		if refused, ok := errors.AsType[*jsonrpc.Error](err); ok && refused.Code == CodeNoTask {
			return
		}
	}
}

// File returns the task's file as it stands.
func (t *Task) File(ctx context.Context) ([]byte, error) { return t.ask(ctx, http.MethodGet, "", nil) }

func (t *Task) ask(ctx context.Context, method, suffix string, body []byte) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, method, t.url+suffix, bytes.NewReader(body))
	if err != nil {
		return nil, t.hide(err)
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := t.client.Do(req)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnreachable, t.hide(err))
	}
	defer resp.Body.Close()
	reply, err := io.ReadAll(http.MaxBytesReader(nil, resp.Body, maxReplyBytes))
	if err != nil {
		return nil, fmt.Errorf("%w: its answer was cut short, or is over the limit of %d bytes", ErrUnreachable, maxReplyBytes)
	}
	if resp.StatusCode == http.StatusOK {
		return reply, nil
	}
	refused := struct {
		Error Refusal `json:"error"`
	}{Refusal{Message: http.StatusText(resp.StatusCode)}}
	_ = json.Unmarshal(reply, &refused) // A load balancer's page has only its status to tell.
	refused.Error.Status = resp.StatusCode
	return nil, &refused.Error
}

// hide takes the id out of an error that quotes a URL.
func (t *Task) hide(err error) error {
	if err == nil || t.ID == "" || !strings.Contains(err.Error(), t.ID) {
		return err
	}
	return errors.New(strings.ReplaceAll(err.Error(), t.ID, "ID"))
}
