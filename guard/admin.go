package guard

import (
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/rollcall-log/rollcall/guard/internal/roll"
	"github.com/rollcall-log/rollcall/internal/secure"
)

const adminTimeout = 10 * time.Second

// unready returns why a load balancer should send nothing here, or nil.
func (g *Guard) unready() error {
	if g.draining.Load() {
		return roll.ErrClosed
	}
	if err := g.roll.Status().Refusal; err != nil {
		return err
	}
	if g.identity != nil && g.identity.awaiting.Load() {
		return errNoCertificate
	}
	return nil
}

func (g *Guard) adminServer() *http.Server {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /livez", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "alive") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if err := g.unready(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ready")
	})
	mux.Handle("GET /metrics", promhttp.HandlerFor(g.metrics.registry, promhttp.HandlerOpts{MaxRequestsInFlight: 8}))
	if g.identity.madeInside() {
		mux.HandleFunc("GET /tls/request", g.identity.serveRequest)
		mux.HandleFunc("PUT /tls/certificate", g.identity.takeCertificate)
	}
	server := newServer(mux, g.env.Logger)
	server.ReadTimeout, server.WriteTimeout = adminTimeout, adminTimeout
	return server
}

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
		MaxHeaderBytes: 64 << 10, ErrorLog: secure.ErrorLog(logger)}
}
