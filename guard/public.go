package guard

import (
	"log/slog"
	"net/http"
	"time"

	"github.com/rollcall-log/rollcall/internal/secure"
)

func (g *Guard) publicServer() *http.Server {
	return newServer(g.metrics.counting(func(w http.ResponseWriter, r *http.Request) {
		if g.draining.Load() {
			// A client that keeps its connection would never be sent elsewhere.
			w.Header().Set("Connection", "close")
		}
		if g.identity.madeInside() && r.Method == http.MethodGet && r.RequestURI == tlsEvidencePath && r.ContentLength == 0 {
			g.identity.serveEvidence(w)
			return
		}
		g.handler.ServeHTTP(w, r)
	}), g.env.Logger)
}

func newServer(h http.Handler, logger *slog.Logger) *http.Server {
	return &http.Server{Handler: h, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute,
		MaxHeaderBytes: maxHeaderBytes, ErrorLog: secure.ErrorLog(logger)}
}
