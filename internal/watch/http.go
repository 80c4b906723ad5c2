package watch

import (
	"errors"
	"io/fs"
	"net/http"
	"strconv"

	"github.com/prometheus/client_golang/prometheus/promhttp"
)

const (
	jsonType = "application/json"
	textType = "text/plain; charset=utf-8"
)

var errNotYet = errors.New("the monitor has not read the log yet; try again shortly")

// Handler serves the paths below, and hands every other to root, which may be nil. All is read-only, and
// is refused to other sites' web pages.
//
//	/metrics
//	/status.json
//	/ORIGIN-HASH/checkpoint
//	/logs/NAME/{checkpoint,report.json,status.json,evidence/FILE,policy/FILE}
func (m *Monitor) Handler(root http.Handler) http.Handler {
	mux := http.NewServeMux()
	if root != nil {
		mux.Handle("/", root)
	} else {
		mux.Handle("GET /{$}", serve(jsonType, m.status))
	}
	mux.Handle("GET /metrics", promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{}))
	mux.Handle("GET /status.json", serve(jsonType, m.status))
	for _, l := range m.logs {
		prefix := "GET /logs/" + l.Name()
		mux.Handle("GET /"+l.hash+"/checkpoint", serve(textType, l.serveCheckpoint))
		mux.Handle(prefix+"/checkpoint", serve(textType, l.serveCheckpoint))
		mux.Handle(prefix+"/report.json", serve(jsonType, l.serveReport))
		mux.Handle(prefix+"/status.json", serve(jsonType, l.serveStatus))
		mux.Handle(prefix+"/evidence/{file}", serve(textType, l.serveEvidence))
		mux.Handle(prefix+"/policy/{file}", serve(textType, l.servePolicy))
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := m.hosts.Admit(r); err != nil {
			http.Error(w, err.Error()+`, or under "allow_hosts"`, http.StatusForbidden)
			return
		}
		mux.ServeHTTP(w, r)
	})
}

func serve(contentType string, content func(*http.Request) ([]byte, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		switch data, err := content(r); {
		case errors.Is(err, errNotYet):
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		case errors.Is(err, fs.ErrNotExist):
			http.NotFound(w, r)
		case err != nil:
			http.Error(w, "the monitor cannot read its own state", http.StatusInternalServerError)
		default:
			w.Header().Set("Content-Type", contentType)
			w.Header().Set("Content-Length", strconv.Itoa(len(data)))
			_, _ = w.Write(data) // The reader has gone.
		}
	}
}

func (m *Monitor) status(*http.Request) ([]byte, error) {
	var all struct {
		Logs []Snapshot `json:"logs"`
	}
	for _, l := range m.logs {
		s, err := l.Snapshot()
		if err != nil {
			return nil, err
		}
		all.Logs = append(all.Logs, s)
	}
	return encode(all)
}

func (l *Log) serveStatus(*http.Request) ([]byte, error) {
	s, err := l.Snapshot()
	if err != nil {
		return nil, err
	}
	return encode(s)
}

func (l *Log) serveCheckpoint(*http.Request) ([]byte, error) {
	if c := l.summary().Checkpoint; c != nil {
		return c.Note, nil
	}
	return nil, errNotYet
}

func (l *Log) serveReport(*http.Request) ([]byte, error) {
	newest := l.newestReport()
	if newest == nil {
		return nil, errNotYet
	}
	return newest.encoded()
}

func (l *Log) serveEvidence(r *http.Request) ([]byte, error) {
	name := r.PathValue("file")
	if !validName.MatchString(name) {
		return nil, fs.ErrNotExist
	}
	return fs.ReadFile(l.Evidence(), name)
}

func (l *Log) servePolicy(r *http.Request) ([]byte, error) {
	if text, ok := l.published[r.PathValue("file")]; ok {
		return text, nil
	}
	return nil, fs.ErrNotExist
}
