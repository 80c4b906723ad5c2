// Package dashboard is the monitor's read-only web interface. Pages are rendered on the server, and need no script
// and nothing from elsewhere. docs/dashboard.md describes them.
//
// A page is a line in [pages], a function that gathers what it shows, and a file of the same name in templates/.
package dashboard

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/http"
	"time"

	"github.com/rollcall-log/rollcall/internal/watch"
	"github.com/rollcall-log/rollcall/monitor"
)

// A source is a monitor's watch over one log, as [watch.Log] is.
type source interface {
	Config() watch.LogConfig
	Evidence() fs.FS
	Snapshot() (watch.Snapshot, error)
	Read(ctx context.Context, read func(monitor.Reading) error) error
}

// A page is about one service. Its name is its path, and that of its template.
type page struct {
	name, title string
	// tab is the page whose tab it is under. One that is under its own is in the navigation.
	tab    string
	gather func(*visit) (any, error)
}

var pages = []page{
	{name: "overview", title: "Overview", tab: "overview", gather: overview},
	{name: "rollcall", title: "Roll call", tab: "rollcall", gather: rollCall},
	{name: "instance", title: "Instance", tab: "rollcall", gather: instance},
	{name: "findings", title: "Findings", tab: "findings", gather: findings},
	{name: "witnesses", title: "Witnesses", tab: "witnesses", gather: witnesses},
	{name: "declarations", title: "Declarations", tab: "declarations", gather: declarations},
	{name: "reports", title: "Reports", tab: "reports", gather: reports},
	{name: "proof", title: "Check a proof", tab: "proof", gather: proof},
}

const contentPolicy = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; " +
	"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

type dashboard struct {
	logs   []source
	now    func() time.Time
	logger *slog.Logger
	// turns bounds the memory that uploads and reports take, however many ask at once.
	turns chan struct{}
}

// Handler serves the dashboard beside the monitor's own paths, and behind its check of host names.
func Handler(m *watch.Monitor, logger *slog.Logger) http.Handler {
	var logs []source
	for _, l := range m.Logs() {
		logs = append(logs, l)
	}
	return m.Handler(newHandler(logs, time.Now, logger))
}

func newHandler(logs []source, now func() time.Time, logger *slog.Logger) http.Handler {
	d := &dashboard{logs: logs, now: now, logger: logger, turns: make(chan struct{}, 2)}
	mux := http.NewServeMux()
	for _, p := range pages {
		mux.Handle("GET /"+p.name, d.serve(p))
		if p.name == "proof" {
			mux.Handle("POST /"+p.name, d.inTurn(d.serve(p)))
		}
	}
	home := pages[0]
	if len(logs) > 1 || len(logs[0].Config().Policy.Services) > 1 {
		home = servicesPage
	}
	mux.Handle("GET /{$}", d.serve(home))
	mux.Handle("GET /download", d.inTurn(http.HandlerFunc(d.download)))
	mux.HandleFunc("GET /static/{file}", serveStatic)
	mux.Handle("GET /{name}", d.serve(page{gather: func(*visit) (any, error) { return nil, notFound("There is no such page.") }}))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", contentPolicy)
		h.Set("X-Content-Type-Options", "nosniff")
		// With no referrer at all, a browser would hide the origin of the proof page's own form.
		h.Set("Referrer-Policy", "same-origin")
		h.Set("Cross-Origin-Resource-Policy", "same-origin")
		h.Set("Cache-Control", "no-store")
		mux.ServeHTTP(w, r)
	})
}

func (d *dashboard) serve(p page) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		v, err := d.newVisit(r, p)
		if err == nil {
			v.Body, err = p.gather(v)
		}
		if err == nil {
			err = render(w, v, p.name)
		}
		if err != nil {
			d.fail(w, v, err)
		}
	}
}

func (d *dashboard) inTurn(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		select {
		case d.turns <- struct{}{}:
			defer func() { <-d.turns }()
			next.ServeHTTP(w, r)
		case <-r.Context().Done():
		}
	}
}

// A refusal is an error whose words are for the reader.
type refusal struct {
	status int
	text   string
}

func (r *refusal) Error() string { return r.text }

func badRequest(format string, args ...any) error {
	return &refusal{http.StatusBadRequest, fmt.Sprintf(format, args...)}
}

func notFound(format string, args ...any) error {
	return &refusal{http.StatusNotFound, fmt.Sprintf(format, args...)}
}

func (d *dashboard) fail(w http.ResponseWriter, v *visit, err error) {
	if v.request.Context().Err() != nil {
		return
	}
	r, ok := errors.AsType[*refusal](err)
	if !ok {
		d.logger.Error("a page of the dashboard failed", "path", v.request.URL.Path, "error", err)
		r = &refusal{http.StatusInternalServerError, "The monitor could not read its own state. Its log says why."}
	}
	v.status, v.Body, v.page.title, v.Live = r.status, r.text, http.StatusText(r.status), false
	if err := render(w, v, "error"); err != nil {
		http.Error(w, r.text, r.status)
	}
}
