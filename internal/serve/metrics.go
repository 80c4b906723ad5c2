package serve

import (
	"context"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/rollcall-log/rollcall/policy"
)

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
	if s.credentials != nil {
		gauge("tls_certificate_expiry_timestamp_seconds", "When the TLS certificate expires.", nil, func() float64 {
			return float64(s.credentials.Expiry().Unix())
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
