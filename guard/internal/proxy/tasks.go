package proxy

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/guard/internal/agent"
	"github.com/rollcall-log/rollcall/internal/catalogue"
	"github.com/rollcall-log/rollcall/internal/chat"
	"github.com/rollcall-log/rollcall/internal/safeguard"
	"github.com/rollcall-log/rollcall/internal/taskapi"
)

func noAgents(status int) *response {
	return refusal(status, "no_agents", `This guard runs no tasks: its configuration has no "agent".`)
}

// routeTask takes the path after [taskapi.Path].
func (p *proxy) routeTask(w http.ResponseWriter, r *http.Request, rest string) *response {
	id, _, _ := strings.Cut(strings.TrimPrefix(rest, "/"), "/")
	method := http.MethodPost
	var serve func(meta, body []byte) *response
	switch suffix := strings.TrimPrefix(rest, "/"+id); {
	case p.tasks == nil:
		return noAgents(http.StatusNotFound)
	case rest == "":
		serve = func(meta, body []byte) *response { return p.startTask(w, r, meta, body) }
	case suffix == "":
		method, serve = http.MethodGet, func(_, _ []byte) *response { return p.serveFile(w, r, id) }
	case suffix == taskapi.EndSuffix:
		serve = func(_, _ []byte) *response { return p.endTask(w, r, id) }
	case suffix == taskapi.MCPSuffix:
		serve = func(_, body []byte) *response { return p.serveMCP(w, r, id, body) }
	default:
		return refusal(http.StatusNotFound, "unknown_route", "A task has the paths %[1]s/ID, %[1]s/ID%s and %[1]s/ID%[3]s.", taskapi.Path, taskapi.EndSuffix, taskapi.MCPSuffix)
	}
	if r.Method != method {
		return wrongMethod(method)
	}
	return p.receive(w, r, serve)
}

// A plannedTask starts if its response is the one that is recorded.
type plannedTask struct {
	id       string
	manifest *catalogue.Manifest
}

func (p *proxy) startTask(w http.ResponseWriter, r *http.Request, meta, body []byte) *response {
	x := &exchange{proxy: p, api: chat.ForRequest(r), w: w, meta: meta, body: body}
	var asked taskapi.Start
	switch err := json.Unmarshal(body, &asked, json.RejectUnknownMembers(true)); {
	case bytes.HasPrefix(body, []byte("\ufeff")):
		x.malformed = uncheckable(errors.New("the JSON starts with a byte-order mark, which must be left out"))
	case err != nil:
		x.malformed = uncheckable(errors.New(`its body must be {"prompt": "TEXT"} as JSON in UTF-8, with no other key`))
	default:
		x.prompt = []byte(asked.Prompt)
	}
	base := "http://" + r.Host
	if r.TLS != nil {
		base = "https://" + r.Host
	}
	x.layout, x.screening = entry.TaskPromptLayout, func(ctx context.Context) *response { return x.plan(ctx, base) }
	return x.admit(r.Context(), func() (Ticket, error) { return x.asNode(p.tasks.AdmitTask()) })
}

func (x *exchange) asNode(n *agent.Node, err error) (Ticket, error) {
	x.node = n
	return n, err
}

// plan checks the prompt, and derives the task's manifest from it.
func (x *exchange) plan(ctx context.Context, base string) *response {
	prompt := string(x.prompt)
	if len(prompt) > catalogue.MaxPromptSize {
		return refusal(http.StatusBadRequest, "bad_prompt", "The prompt is over the limit of %d bytes.", catalogue.MaxPromptSize)
	}
	if _, stopped := x.runSafeguards(ctx, safeguard.Input{On: safeguard.OnPrompt, Content: chat.UserContent(prompt)}); stopped != nil {
		return stopped
	}
	manifest, err := x.tasks.Plan(ctx, prompt)
	switch {
	case errors.Is(err, catalogue.ErrNoTask):
		return forbidden("no_task_type", "No task was started: %v.", err)
	case errors.Is(err, catalogue.ErrPrompt), errors.Is(err, safeguard.ErrTooLong):
		return refusal(http.StatusBadRequest, "bad_prompt", "No task was started: %v.", err)
	case err != nil:
		if ctx.Err() == nil {
			x.logger.Warn("the planner failed", "error", err)
		}
		return refusal(http.StatusBadGateway, "planner_failed", "No task was started: %v.", err)
	}
	id := newID(x.ticket.Instance())
	body, err := json.Marshal(taskapi.Started{ID: id, MCPURL: base + taskapi.Path + "/" + id + taskapi.MCPSuffix,
		Manifest: manifest.Bytes(), TimeLimitSeconds: int64(x.tasks.TimeLimitSeconds)})
	if err != nil {
		return refusal(http.StatusBadRequest, "bad_target", "The Host header is not UTF-8.")
	}
	return &response{status: http.StatusOK, contentType: typeJSON, body: body, outcome: x.passed(), task: &plannedTask{id, manifest}}
}

func (p *proxy) endTask(w http.ResponseWriter, r *http.Request, id string) *response {
	ctx, cancel := context.WithTimeout(r.Context(), p.declared.LongestRequest)
	defer cancel()
	if err := p.tasks.End(ctx, id); err != nil && !errors.Is(err, agent.ErrUnknownTask) {
		return refusal(http.StatusServiceUnavailable, "end_pending",
			"The task takes no more steps, and its end waits for room in the guard's window. Send the request again.").with("Retry-After", "1")
	}
	return p.serveFile(w, r, id)
}

func (p *proxy) serveFile(w http.ResponseWriter, r *http.Request, id string) *response {
	err := p.tasks.File(r.Context(), id, func(file []byte) error {
		// Without a length, the client sees the body end only once the task's place is free.
		(&response{status: http.StatusOK, contentType: typeJSON}).writeHeader(w)
		if _, err := (timedWriter{w}).Write(file); err != nil {
			return err
		}
		return http.NewResponseController(w).Flush()
	})
	if errors.Is(err, agent.ErrUnknownTask) {
		return refusal(http.StatusNotFound, "unknown_task", "This guard holds no such task. It keeps a task's file for at most %v after the end.",
			time.Duration(p.tasks.RetentionSeconds)*time.Second)
	} else if err != nil {
		panic(http.ErrAbortHandler)
	}
	return nil
}

func (p *proxy) serveMCP(w http.ResponseWriter, r *http.Request, id string, body []byte) *response {
	// A batch would run any number of calls as one open request.
	if !bytes.HasPrefix(bytes.TrimSpace(body), []byte("{")) {
		return refusal(http.StatusBadRequest, "bad_message", "Send one JSON-RPC message as a JSON object, with no batch and no byte-order mark.")
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	p.tasks.ServeMCP(timedWriter{w}, r, id)
	return nil
}

// A timedWriter gives the client a limited time to read each write.
type timedWriter struct{ http.ResponseWriter }

func (w timedWriter) Write(p []byte) (int, error) {
	_ = http.NewResponseController(w.ResponseWriter).SetWriteDeadline(time.Now().Add(transferTime))
	return w.ResponseWriter.Write(p)
}

func (w timedWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
