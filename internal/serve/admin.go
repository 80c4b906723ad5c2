package serve

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/rollcall-log/rollcall/policy"
)

func (s *Server) adminHandler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /livez", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "alive") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !s.ready() {
			http.Error(w, "the log is waiting for its witnesses, its index or its storage", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ready")
	})
	mux.Handle("GET /metrics", promhttp.HandlerFor(s.metrics, promhttp.HandlerOpts{MaxRequestsInFlight: 8}))
	return mux
}

func (s *Server) ready() bool {
	return isClosed(s.ingest.Ready()) && !isClosed(s.ingest.Done()) && !isClosed(s.Log.CutOff())
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// docs/log.md lists the metrics.
func (s *Server) registerMetrics() {
	s.metrics.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	factory := promauto.With(s.metrics)
	gauge := func(name, help string, labels prometheus.Labels, value func() float64) {
		factory.NewGaugeFunc(prometheus.GaugeOpts{Name: "rollcall_log_" + name, Help: help, ConstLabels: labels}, value)
	}
	gauge("ready", "1 if entries are taken.", nil, func() float64 { return oneIf(s.ready()) })
	gauge("stored_entries", "Entries that are durable.", nil, func() float64 { return float64(s.Log.Size()) })
	gauge("checkpoint_entries", "Entries under the newest cosigned checkpoint.", nil, func() float64 { return float64(s.newest().Size) })
	gauge("checkpoint_timestamp_seconds", "When a quorum last cosigned, or 0.", nil, func() float64 {
		return float64(max(s.newest().Time.Unix(), 0))
	})
	for _, w := range s.config.Policy.Witnesses() {
		gauge("witness_cosigned", "1 if the witness has cosigned the newest checkpoint.", prometheus.Labels{"witness": w.Name}, func() float64 {
			return oneIf(slices.Contains(s.newest().Cosigners, w.Name))
		})
	}
	s.turnedAway = newTurnedAway(s.logger, factory.NewCounter(prometheus.CounterOpts{Name: "rollcall_log_turned_away_total",
		Help: "Connections and calls that were refused because their address had too many."}))
}

// newest does not wait for the first checkpoint, and is empty until then.
func (s *Server) newest() *policy.Checkpoint {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	if published, err := s.Log.Next(ctx, nil); err == nil {
		return published.Checkpoint
	}
	return new(policy.Checkpoint)
}

func oneIf(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
