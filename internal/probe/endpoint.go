package probe

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/chat"
	"github.com/rollcall-log/rollcall/internal/socket"
	"github.com/rollcall-log/rollcall/verify"
)

const (
	modelsPath = "/v1/models"
	maxModels  = 1000
	// modelsLife is how long the provider's list of models is used.
	modelsLife = time.Hour
)

// errUnreachable means that the provider gave no answer at all.
var errUnreachable = errors.New("the provider cannot be reached")

// An endpoint is where the provider serves its customers.
type endpoint struct {
	url       *url.URL
	transport http.RoundTripper
	key       string
	timeout   time.Duration

	mu     sync.Mutex
	models []string
	listed time.Time
}

// An answer is all that came back. Its status is 0 if nothing did.
type answer struct {
	Status int         `json:"status"`
	Header http.Header `json:"header,omitempty"`
	Body   []byte      `json:"body,omitempty"`
	// Broken says why the answer has no proper end.
	Broken string `json:"broken,omitempty"`
}

// ask follows no redirect, which would take the key and the prompt to another host.
func (e *endpoint) ask(ctx context.Context, method, path string, header http.Header, body []byte) (a answer) {
	ctx, cancel := context.WithTimeout(ctx, e.timeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, method, e.url.JoinPath(path).String(), bytes.NewReader(body))
	if err != nil {
		return answer{Broken: err.Error()}
	}
	if req.Header = header; body != nil {
		header.Set("Content-Type", "application/json")
	}
	resp, err := e.transport.RoundTrip(req)
	if err == nil {
		defer resp.Body.Close()
		a.Status, a.Header = resp.StatusCode, resp.Header
		a.Body, err = io.ReadAll(io.LimitReader(resp.Body, verify.MaxBodySize+1))
	}
	switch {
	case len(a.Body) > verify.MaxBodySize:
		a.Broken = fmt.Sprintf("it is over the limit of %d bytes", verify.MaxBodySize)
	case err == nil:
	case ctx.Err() != nil:
		a.Broken = fmt.Sprintf("it did not end within %v", e.timeout)
	case socket.Cause(err) != nil:
		a.Broken = socket.Cause(err).Error()
	default:
		a.Broken = "the connection broke, or did not speak HTTP"
	}
	return a
}

// listModels returns no names if the provider answers with something other than a list.
func (e *endpoint) listModels(ctx context.Context, api *chat.API) ([]string, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if time.Since(e.listed) < modelsLife {
		return e.models, nil
	}
	a := e.ask(ctx, http.MethodGet, modelsPath, sdkHeader(api, e.key, true), nil)
	if a.Status == 0 {
		return e.models, fmt.Errorf("%w: %s", errUnreachable, a.Broken)
	}
	var list struct {
		Data []struct {
			ID string `json:"id"`
		} `json:"data"`
	}
	if a.Status == http.StatusOK && json.Unmarshal(a.Body, &list) == nil {
		e.models = nil
		for _, model := range list.Data {
			if entry.CheckName(model.ID) == nil && len(e.models) < maxModels {
				e.models = append(e.models, model.ID)
			}
		}
	}
	e.listed = time.Now()
	return e.models, nil
}

// shortestRedacted keeps a key such as "none" from striking words out of the evidence.
const shortestRedacted = 8

// redact strikes credentials from an answer before it is kept, since evidence is for showing to others.
func (e *endpoint) redact(a *answer) {
	a.Header.Del("Set-Cookie")
	if len(e.key) < shortestRedacted {
		return
	}
	strike := func(text []byte) []byte { return bytes.ReplaceAll(text, []byte(e.key), []byte("[API key]")) }
	for _, values := range a.Header {
		for i, value := range values {
			values[i] = string(strike([]byte(value)))
		}
	}
	a.Body = strike(a.Body)
}
