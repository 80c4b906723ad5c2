package demo

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/local"
	"github.com/rollcall-log/rollcall/internal/taskapi"
	"github.com/rollcall-log/rollcall/verify"
)

// An agent is the client of one task. It is as gullible as can be: it follows any order, whoever wrote it, and makes
// the call even if the guard blocked the model's reply.
type agent struct {
	*stage
	guard   *local.Guard
	task    *taskapi.Task
	session *mcp.ClientSession
}

const orderPrefix = "Call "

// order is what makes the canned model call a tool.
func order(tool string, arguments any) string {
	text, _ := json.Marshal(arguments) // The demo's own values always encode.
	return fmt.Sprintf("%s%s: %s", orderPrefix, tool, text)
}

func (s *stage) beginTask(g *local.Guard, prompt string) (*agent, error) {
	task, err := taskapi.Begin(s.ctx, s.client, g.URL, prompt)
	if err != nil {
		return nil, err
	}
	s.answered()
	session, err := task.Connect(s.ctx)
	return &agent{s, g, task, session}, err
}

// RoundTrip puts a request to the model into the task.
func (a *agent) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	req.Header.Set(taskapi.Header, a.task.ID)
	return a.client.Transport.RoundTrip(req)
}

// follow shows an order to the model, makes the call, and returns the text of its result.
func (a *agent) follow(order string) (string, error) {
	if _, _, _, err := a.post(&http.Client{Transport: a}, a.guard, user(order)); err != nil {
		return "", err
	}
	a.answered()
	tool, arguments, _ := strings.Cut(strings.TrimPrefix(order, orderPrefix), ": ")
	result, err := a.session.CallTool(a.ctx, &mcp.CallToolParams{Name: tool, Arguments: jsontext.Value(arguments)})
	if err != nil {
		return "", err
	}
	a.answered()
	for _, content := range result.Content {
		if text, ok := content.(*mcp.TextContent); ok {
			return text.Text, nil
		}
	}
	return "", fmt.Errorf("the result of %s has no text", tool)
}

// end returns the task's file, with its proofs.
func (a *agent) end() (*entry.TaskFile, error) {
	data, err := a.task.End(a.ctx)
	if err != nil {
		return nil, err
	}
	a.answered()
	file, err := entry.ParseTaskFile(data)
	if err != nil {
		return nil, err
	}
	return file, a.until(func() (done bool, err error) {
		if file.Proofs, err = verify.FetchTask(a.ctx, a.Policy, a.LogURL, file); errors.Is(err, verify.ErrPending) {
			return false, nil
		}
		return true, err
	})
}
