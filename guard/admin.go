package guard

import (
	"fmt"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/rollcall-log/rollcall/guard/internal/roll"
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
