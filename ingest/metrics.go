package ingest

import (
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	pb "github.com/rollcall-log/rollcall/proto/rollcall/v1"
)

// answerCounters has a counter for each reason of refusal. That of no reason counts the entries that are let in.
type answerCounters map[pb.RefusalReason]prometheus.Counter

// docs/log.md lists the metrics.
func (s *Service) registerMetrics() {
	factory := promauto.With(s.cfg.Metrics)
	entries := factory.NewCounterVec(prometheus.CounterOpts{Name: "rollcall_log_submissions_total",
		Help: "Entries submitted, resent ones too, by whether they were admitted or why not."}, []string{"result"})
	s.answers = answerCounters{pb.RefusalReason_REFUSAL_REASON_UNSPECIFIED: entries.WithLabelValues("admitted")}
	for _, reason := range []pb.RefusalReason{invalid, unauthorized, unknownReference, stale, unavailable} {
		s.answers[reason] = entries.WithLabelValues(strings.ToLower(strings.TrimPrefix(reason.String(), "REFUSAL_REASON_")))
	}
	for name, p := range map[string]*pool{"services": s.flights.services, "verifiers": s.flights.verifiers} {
		factory.NewGaugeFunc(prometheus.GaugeOpts{Name: "rollcall_log_backlog_bytes", ConstLabels: prometheus.Labels{"submitters": name},
			Help: "Entries that are admitted and not yet under a checkpoint, each counting 1 KiB more than its size."}, func() float64 {
			s.flights.mu.Lock()
			defer s.flights.mu.Unlock()
			return float64(p.used)
		})
	}
}
