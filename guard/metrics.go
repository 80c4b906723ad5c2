package guard

import (
	"net/http"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/guard/internal/roll"
)

var refusalLabels = map[error]string{roll.ErrNotEnrolled: "not_enrolled", roll.ErrWindowFull: "window_full", roll.ErrClosed: "draining"}

// metrics are read by the host, so beyond outcomes and statuses they must tell nothing of a request. That rules out
// the Go runtime's own: its exact counts of allocations depend on prompts and on a classifier's answers.
type metrics struct {
	registry *prometheus.Registry
	factory  promauto.Factory

	outcomes, refusals, responses *prometheus.CounterVec
	openRequests                  prometheus.Gauge
	loggingDelay                  prometheus.Histogram
	spoolErrors                   prometheus.Counter
}

func newMetrics() *metrics {
	m := &metrics{registry: prometheus.NewRegistry()}
	m.factory = promauto.With(prometheus.WrapRegistererWithPrefix("rollcall_guard_", m.registry))
	counters := func(name, help, label string) *prometheus.CounterVec {
		return m.factory.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{label})
	}
	m.outcomes = counters("records_total", "Tickets that have ended.", "outcome")
	m.refusals = counters("refusals_total", "Requests that were refused a ticket.", "reason")
	m.responses = counters("responses_total", "Responses on the public listener, with a ticket or without.", "code")
	m.openRequests = m.factory.NewGauge(prometheus.GaugeOpts{Name: "open_requests", Help: "Requests in progress on the public listener."})
	m.spoolErrors = m.factory.NewCounter(prometheus.CounterOpts{Name: "spool_errors_total", Help: "Failed writes to the spool, and removals from it."})
	m.loggingDelay = m.factory.NewHistogram(prometheus.HistogramOpts{Name: "logging_delay_seconds",
		Help:    "For each batch with records, the time from the end of its first ticket until it is verified under a head.",
		Buckets: []float64{.1, .25, .5, 1, 1.5, 2, 3, 5, 10, 30, 60, 300}})
	// An alert on a rate misses the first event of a series that did not exist before.
	for _, outcome := range []entry.Outcome{entry.Served, entry.Flagged, entry.Blocked, entry.Failed, entry.Aborted} {
		m.outcomes.WithLabelValues(outcome.String())
	}
	for _, reason := range refusalLabels {
		m.refusals.WithLabelValues(reason)
	}
	return m
}

// watch adds the gauges that are read from g.
func (m *metrics) watch(g *Guard) {
	gauge := func(name, help string, value func() float64) {
		m.factory.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, value)
	}
	truth := map[bool]float64{true: 1}
	gauge("ready", "1 if /readyz answers 200.", func() float64 { return truth[g.unready() == nil] })
	gauge("window_size", "The declared window.", func() float64 { return float64(g.declared.Window) })
	gauge("window_in_use", "Tickets without a verified record, in the instance that has most.", func() float64 { return float64(g.roll.Status().InUse) })
	gauge("window_demand", "An estimate of the window in use, had none been refused.", func() float64 { return float64(g.roll.Status().Demand) })
	gauge("open_tickets", "Tickets that have not ended.", func() float64 { return float64(g.roll.Status().Open) })
	gauge("unverified_entries", "Signed entries that are not verified under a head.", func() float64 { return float64(g.roll.Status().Unverified) })
	gauge("log_connected", "1 if a stream to the log's ingest service is open.", func() float64 { return truth[g.link.connected.Load()] })
	gauge("declaration_expiry_timestamp_seconds", "When the declaration expires, after which no successor can enrol.",
		func() float64 { return float64(g.declared.Expiry.Unix()) })
	gauge("collateral_expiry_timestamp_seconds", "When the collateral for the next enrolment expires.", g.config.collateralExpiry)
	if tasks := g.handler.tasks; tasks != nil {
		gauge("open_tasks", "Agents' tasks that have not ended.", func() float64 { return float64(tasks.Open()) })
	}
	if g.spooler != nil {
		gauge("unspooled_batches", "Unverified batches that the spool has not taken.", func() float64 { return float64(len(g.spooler.unspooled())) })
	}
	if g.identity != nil {
		gauge("tls_certificate_expiry_timestamp_seconds", "When the TLS certificate expires.",
			func() float64 { return float64(g.identity.certificate.Load().Leaf.NotAfter.Unix()) })
	}
}

func (m *metrics) counting(serve http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		m.openRequests.Inc()
		defer m.openRequests.Dec()
		noted := &statusWriter{w, http.StatusOK}
		serve(noted, r)
		m.responses.WithLabelValues(strconv.Itoa(noted.status)).Inc()
	}
}

// A statusWriter leaves flushing and deadlines to [http.ResponseController]. The wrapper in promhttp would hide
// that a flush has failed.
type statusWriter struct {
	http.ResponseWriter
	status int
}

func (w *statusWriter) WriteHeader(status int) {
	w.status = status
	w.ResponseWriter.WriteHeader(status)
}

func (w *statusWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
