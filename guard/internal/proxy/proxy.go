// Package proxy is the guard's HTTP side. It takes a ticket for each request, runs the safeguards around the
// upstream model, and releases the response with its receipt.
//
// A response is settled whole, then recorded, and only then written, but for the checked spans of a stream. Where it
// cannot be recorded, the handler drops the connection by panicking with [http.ErrAbortHandler].
package proxy

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/guard/internal/agent"
	"github.com/rollcall-log/rollcall/internal/chat"
	"github.com/rollcall-log/rollcall/internal/safeguard"
	"github.com/rollcall-log/rollcall/internal/taskapi"
)

const (
	modelsPath     = "/v1/models"
	receiptsPrefix = "/rollcall/receipts/"

	maxTargetBytes = 1024
	// transferTime is how long a client has to send its body, and again to read the response.
	transferTime = time.Minute
)

// A Roll issues tickets.
type Roll interface {
	// Admit returns the next ticket, or an error whose text may be shown to the client.
	Admit() (Ticket, error)
}

// A Ticket is one admitted request, which must end in one record.
type Ticket interface {
	Instance() entry.Hash
	// Aborted is closed when the guard is shutting down and the request must end now.
	Aborted() <-chan struct{}
	// Observe counts the exchange under the monitoring plan, before Finish. Nil means that the classifier failed.
	Observe(answers []bool)
	// Finish is called exactly once. If it fails, the ticket is recorded as failed and nothing may be released.
	Finish(entry.Outcome, []entry.Part) (*entry.Receipt, error)
	// Logged waits until the record is verified under a head. It fails if ctx ends or the guard gives up.
	Logged(ctx context.Context) error
}

// Options are the arguments of [New].
type Options struct {
	Config Config
	// Declaration gives the models, the longest request, strict mode, what is unchecked and the monitoring plan.
	Declaration *entry.Declaration
	// Upstreams has one for each declared model, by its name.
	Upstreams map[string]Upstream
	// Endpoints has one for each safeguard that asks a server, by its name.
	Endpoints map[string]safeguard.Endpoint
	// Classifier answers the declaration's plan, if it has one.
	Classifier      *safeguard.Classifier
	MaxOpenRequests int
	Roll            Roll
	// Tasks is nil if the guard runs none.
	Tasks *agent.Monitor
	// Logger may be nil. It is given no text of a prompt or a reply.
	Logger *slog.Logger
}

type proxy struct {
	config     Config
	declared   *entry.Declaration
	roll       Roll
	tasks      *agent.Monitor
	models     *models
	safeguards []namedSafeguard
	classifier *safeguard.Classifier
	receipts   *receiptStore
	// open has an element for each open request.
	open   chan struct{}
	logger *slog.Logger
}

// New returns the guard's handler.
func New(o Options) (http.Handler, error) {
	switch d := o.Declaration; {
	case d == nil || d.LongestRequest <= 0 || o.Roll == nil || o.MaxOpenRequests < 1:
		return nil, errors.New("a proxy needs a declaration with a longest request, a roll and a limit on open requests")
	case d.Strict && o.Config.Streaming != StreamHold:
		return nil, errors.New("a strict guard must hold streams whole")
	case (d.Plan == nil) != (o.Classifier == nil):
		return nil, errors.New("a monitoring plan and its classifier go together")
	}
	safeguards, err := o.Config.compile(o.Endpoints)
	if err != nil {
		return nil, err
	}
	models, err := newModels(o)
	if err != nil {
		return nil, err
	}
	return &proxy{
		config:     o.Config,
		declared:   o.Declaration,
		roll:       o.Roll,
		tasks:      o.Tasks,
		models:     models,
		safeguards: safeguards,
		classifier: o.Classifier,
		receipts:   newReceiptStore(time.Duration(o.Config.ReceiptSeconds)*time.Second, o.Config.MaxReceipts),
		open:       make(chan struct{}, o.MaxOpenRequests),
		logger:     cmp.Or(o.Logger, slog.New(slog.DiscardHandler)),
	}, nil
}

func (p *proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// Set for every route, since the server reads what is left of a body before it answers.
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(transferTime))
	if resp := p.route(w, r); resp != nil {
		resp.in(chat.ForRequest(r)).write(w)
	}
}

// route returns the response, unless it was written under a ticket. It matches paths exactly as they were sent: a
// ServeMux would clean them and redirect.
func (p *proxy) route(w http.ResponseWriter, r *http.Request) *response {
	path := r.URL.EscapedPath()
	api, method := chat.ForPath(path), http.MethodGet
	switch {
	case len(target(r)) > maxTargetBytes:
		return refusal(http.StatusRequestURITooLong, "target_too_long", "The path and query are over the limit of %d bytes.", maxTargetBytes)
	case path == taskapi.Path || strings.HasPrefix(path, taskapi.Path+"/"):
		return p.routeTask(w, r, strings.TrimPrefix(path, taskapi.Path))
	case api != nil && slices.Contains(p.config.APIs, api.Name):
		method = http.MethodPost
	case path != modelsPath && !strings.HasPrefix(path, receiptsPrefix):
		var paths []string
		for _, name := range p.config.APIs {
			paths = append(paths, chat.ForName(name).Path)
		}
		return refusal(http.StatusNotFound, "unknown_route", "The guard forwards only what it can check: POST to %s.", strings.Join(paths, " or "))
	}
	switch {
	case r.Method != method:
		return wrongMethod(method)
	case api != nil:
		return p.serveAPI(w, r, api)
	case path == modelsPath:
		return &response{status: http.StatusOK, contentType: typeJSON, body: p.models.list}
	}
	receipt, ok := p.receipts.get(strings.TrimPrefix(path, receiptsPrefix))
	if !ok {
		return refusal(http.StatusNotFound, "unknown_receipt", "This guard holds no such receipt. It keeps its own newest %d, for %v.",
			p.receipts.capacity, p.receipts.lifetime)
	}
	return &response{status: http.StatusOK, contentType: typeText, body: []byte(receipt)}
}

func wrongMethod(method string) *response {
	return refusal(http.StatusMethodNotAllowed, "method_not_allowed", "Use %s for this path.", method).with("Allow", method)
}

// target returns the path and query as they were sent.
func target(r *http.Request) string {
	if strings.HasPrefix(r.RequestURI, "/") {
		return r.RequestURI
	}
	return r.URL.RequestURI()
}
