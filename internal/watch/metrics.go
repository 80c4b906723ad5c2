package watch

import (
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/rollcall-log/rollcall/internal/probe"
	"github.com/rollcall-log/rollcall/monitor/audit"
)

const metricPrefix = "rollcall_monitor_"

// knownCodes have series from the start: an alert on a rate misses the first event of one that did not exist.
var knownCodes = []string{string(audit.Equivocation), string(audit.SplitView), string(audit.InvalidEntry), string(audit.Unapproved),
	string(audit.FalseTally), string(audit.Gap), string(audit.Lost), troubleCode(Unreachable), troubleCode(Damaged),
	troubleCode(Unwitnessed), staleLog, censoredNonce, incompleteAudit, string(probe.Bypass), string(probe.UnloggedReceipt),
	string(probe.RescreenDiffers), string(probe.Unclear), failingProbes}

func newRegistry(m *Monitor) *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), collector{m})
	return registry
}

// A collector reads the logs' snapshots at each scrape.
type collector struct{ monitor *Monitor }

// Describe names nothing, which tells the registry that the series vary.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	for _, l := range c.monitor.logs {
		s := l.summary()
		m := series{out, s.Name}
		m.log(s)
		m.anchors(s.Anchors)
		m.probes(l.probeFigures())
		m.incidents(s, c.monitor.hook != nil)
		if s.Report != nil {
			m.report(s.Report)
		}
	}
}

type series struct {
	out  chan<- prometheus.Metric
	name string
}

// add takes labels as pairs of name and value.
func (m series) add(kind prometheus.ValueType, name, help string, value float64, pairs []string) {
	labels := prometheus.Labels{"log": m.name}
	for pair := range slices.Chunk(pairs, 2) {
		labels[pair[0]] = pair[1]
	}
	// It fails only for a witness's name that is not UTF-8, which is no reason to lose the other series.
	if metric, err := prometheus.NewConstMetric(prometheus.NewDesc(metricPrefix+name, help, nil, labels), kind, value); err == nil {
		m.out <- metric
	}
}

func (m series) gauge(name, help string, value uint64, labels ...string) {
	m.add(prometheus.GaugeValue, name, help, float64(value), labels)
}

func (m series) counter(name, help string, value uint64, labels ...string) {
	m.add(prometheus.CounterValue, name, help, float64(value), labels)
}

func (m series) truth(name, help string, value bool, labels ...string) {
	m.gauge(name, help, map[bool]uint64{true: 1}[value], labels...)
}

func (m series) time(name, help string, t time.Time, labels ...string) {
	m.gauge(name+"_timestamp_seconds", help+" It is 0 if there is none.", uint64(max(t.Unix(), 0)), labels...)
}

func (m series) log(s Snapshot) {
	for _, c := range conditions {
		m.truth("condition", "1 for the log's present condition.", s.Condition == c, "condition", string(c))
	}
	m.time("poll", "When the last poll ended.", s.Polled)
	m.gauge("log_entries", "The size of the log's newest checkpoint.", s.Size)
	m.gauge("audited_entries", "Entries that have been audited.", s.Audited)
	m.counter("nonces_total", "Attempts to publish a nonce.", s.Nonces.Published, "result", "included")
	m.counter("nonces_total", "Attempts to publish a nonce.", s.Nonces.Failed, "result", "failed")
	for role, others := range map[string][]Other{"witness": s.Witnesses, "monitor": s.Peers} {
		for _, o := range others {
			m.view(role, o)
		}
	}
	for _, w := range s.Witnesses {
		if w.Retired {
			continue
		}
		m.truth("witness_cosigning", "1 if the witness has cosigned the log's newest checkpoint.", w.Cosigning, "name", w.Name)
	}
}

func (m series) view(role string, o Other) {
	for _, a := range agreements {
		m.truth("view", "1 for how another party's checkpoint compares with the log.", o.Agreement == a, "role", role, "name", o.Name, "agreement", string(a))
	}
}

func (m series) incidents(s Snapshot, delivering bool) {
	codes := slices.Clone(knownCodes)
	for code := range s.Counts.Raised {
		if !slices.Contains(codes, code) {
			codes = append(codes, code)
		}
	}
	for _, code := range codes {
		m.gauge("open_incidents", "Incidents that are not resolved.", s.Counts.Open[code], "code", code)
		m.counter("incidents_total", "Incidents that were ever opened.", s.Counts.Raised[code], "code", code)
	}
	if delivering {
		m.gauge("waiting_alerts", "Alerts that the webhook has not taken yet.", s.Counts.Waiting)
		m.counter("delivered_alerts_total", "Alerts that the webhook has taken.", s.Counts.Delivered)
	}
}

func (m series) report(r *audit.Report) {
	var through time.Time
	if r.Through != nil {
		through = *r.Through
	}
	m.time("through", "The audit's T.", through)
	for _, s := range r.Services {
		for _, v := range []audit.Verdict{audit.Violated, audit.Incomplete, audit.Unaccounted, audit.Complete} {
			m.truth("verdict", "1 for the service's present verdict.", s.Verdict == v, "service", s.Name, "verdict", string(v))
		}
		m.gauge("unaccounted_requests", "The audit's U.", s.Unaccounted, "service", s.Name)
		m.gauge("loss_budget_requests", "The policy's loss budget.", s.LossBudget, "service", s.Name)
		m.gauge("records", "Records of approved instances.", s.Records, "service", s.Name)
		m.truth("simulated", "1 if the verdict rests on SIMULATED evidence.", s.Simulated, "service", s.Name)
	}
}

func (m series) anchors(folders []Anchors) {
	for _, f := range folders {
		m.view("anchors", f.Other)
		m.time("anchor", "Rekor's time for the folder's last anchor that verified.", f.Anchored, "name", f.Name)
		m.gauge("unverified_anchors", "Anchors that lack a quorum or a true record from Rekor.", f.Unverified, "name", f.Name)
	}
}

func (m series) probes(figures *ProbeFigures) {
	if figures == nil {
		return
	}
	for _, f := range figures.Targets {
		of := func(more ...string) []string { return append([]string{"service", f.Service, "url", f.URL}, more...) }
		m.counter("probes_sent_total", "Probes that were sent.", f.Sent, of()...)
		for result, count := range map[string]uint64{"covered": f.Covered, "refused": f.Refused, "error": f.Errors,
			"pending": f.Pending, "interrupted": f.Interrupted, "unscreened": f.Unscreened} {
			m.gauge("probes", "Probes by what has become of them.", count, of("result", result)...)
		}
		for _, code := range probe.Codes {
			m.gauge("probe_observations", "Probes by what they observed.", f.Count(code), of("code", string(code))...)
		}
		m.gauge("probe_samples", "Probes that had a reply, or may yet.", f.Samples, of()...)
		m.add(prometheus.GaugeValue, "bypass_upper_bound", "The share of replies that may not be covered, at 95% confidence whenever it is read.", f.Bound, of())
	}
}
