package dashboard

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/alert"
	"github.com/rollcall-log/rollcall/internal/watch"
	"github.com/rollcall-log/rollcall/monitor"
	"github.com/rollcall-log/rollcall/monitor/audit"
)

// A visit is one request, and all that its templates see.
type visit struct {
	Now      time.Time
	Services []*service
	// Service is the one that the page is about, or nil.
	Service *service
	// Body is what the page gathered.
	Body any
	// Live is false for an error page, which cannot keep itself current and so shows no standing.
	Live bool

	request *http.Request
	page    page
	here    link
	status  int
}

// A service is one of a log's, as the monitor knew it when the visit began.
type service struct {
	Name string
	Log  *watch.Snapshot
	// Audit is nil until the monitor has made a report.
	Audit *audit.Service
	// Findings and Incidents are those about the service or its log. Proofs come first, then the largest absences.
	Findings  []audit.Finding
	Incidents []alert.Incident
	Standing  standing

	source source
	// key stands for it in URLs, since a name may hold anything.
	key string
}

// newVisit returns a visit that is fit for an error page even if it fails.
func (d *dashboard) newVisit(r *http.Request, p page) (*visit, error) {
	v := &visit{Now: d.now().UTC(), Live: true, request: r, page: p, here: link{p.name, r.URL.Query()}, status: http.StatusOK}
	for _, l := range d.logs {
		snapshot, err := l.Snapshot()
		if err != nil {
			return v, err
		}
		for _, trusted := range l.Config().Policy.Services {
			v.Services = append(v.Services, newService(l, &snapshot, trusted.Name, v.Now))
		}
	}
	if p.tab == "" {
		return v, nil
	}
	key := v.here.query.Get("service")
	at := slices.IndexFunc(v.Services, func(s *service) bool { return key == "" || s.key == key })
	if at < 0 {
		return v, notFound("This monitor watches no such service. Its policy may have changed since the link was made.")
	}
	v.Service = v.Services[at]
	return v, nil
}

func newService(l source, snapshot *watch.Snapshot, name string, now time.Time) *service {
	key := sha256.Sum256([]byte(snapshot.Origin + "\n" + name))
	s := &service{Name: name, Log: snapshot, source: l, key: fmt.Sprintf("%x", key[:8])}
	concerns := func(service string) bool { return service == "" || service == name }
	if r := snapshot.Report; r != nil {
		if at := slices.IndexFunc(r.Services, func(s audit.Service) bool { return s.Name == name }); at >= 0 {
			s.Audit = &r.Services[at]
		}
		for _, f := range slices.Backward(r.Findings) {
			if concerns(f.Service) {
				s.Findings = append(s.Findings, f)
			}
		}
		// "proof" sorts after "absence".
		slices.SortStableFunc(s.Findings, func(a, b audit.Finding) int {
			return cmp.Or(cmp.Compare(b.Class, a.Class), cmp.Compare(b.Unaccounted, a.Unaccounted))
		})
	}
	for _, incident := range snapshot.Incidents {
		if concerns(incident.Service) {
			s.Incidents = append(s.Incidents, incident)
		}
	}
	s.Standing = s.judge(now)
	return s
}

// open returns the incidents of a class that have not been resolved.
func (s *service) open(class audit.Class) (open []alert.Incident) {
	for _, incident := range s.Incidents {
		if incident.Class == class && incident.Resolved.IsZero() {
			open = append(open, incident)
		}
	}
	return open
}

// URL leads to one of the service's pages.
func (s *service) URL(page string) string { return s.link(page).with() }

func (s *service) link(page string) link { return link{page, url.Values{"service": {s.key}}} }

// InstanceURL leads to the page of one of the service's instances.
func (s *service) InstanceURL(id entry.Hash) string {
	return s.link("instance").with("id", id.String())
}

// File leads to one of the monitor's own files about the log.
func (s *service) File(path string) string { return "logs/" + s.Log.Name + "/" + path }

// read lends the history. The monitor waits meanwhile, so nothing is rendered until it returns.
func (v *visit) read(s *service, read func(*audit.Auditor) error) error {
	return s.source.Read(v.request.Context(), func(r monitor.Reading) error { return read(r.Auditor) })
}

func (v *visit) Title() string { return v.page.title }

// Standing is that of the page's service, or the worst of all.
func (v *visit) Standing() standing {
	if v.Service != nil {
		return v.Service.Standing
	}
	return worstOf(v.Services)
}

type tab struct {
	choice
	Count badge
}

func (v *visit) Tabs() (tabs []tab) {
	s := v.Service
	for _, p := range pages {
		if p.tab != p.name {
			continue
		}
		t := tab{choice: choice{p.title, s.URL(p.name), p.name == v.page.tab}}
		if n := len(s.Findings) + len(s.open(alert.Observation)); p.name == "findings" && n > 0 {
			if t.Count = (badge{warn, count(n)}); s.Standing.Tone == bad {
				t.Count.Tone = bad
			}
		}
		tabs = append(tabs, t)
	}
	return tabs
}

// A field is a hidden input, which keeps a parameter that its form does not set.
type field struct{ Name, Value string }

// Keep returns those of the named parameters that the page has.
func (v *visit) Keep(names ...string) (fields []field) {
	for _, name := range names {
		if value := v.Param(name); value != "" {
			fields = append(fields, field{name, value})
		}
	}
	return fields
}

func (v *visit) Param(name string) string { return v.here.query.Get(name) }
