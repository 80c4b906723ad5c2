package dashboard

import (
	"io/fs"
	"slices"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/alert"
	"github.com/rollcall-log/rollcall/internal/exhibit"
	"github.com/rollcall-log/rollcall/internal/watch"
	"github.com/rollcall-log/rollcall/monitor/audit"
)

const findingsPerPage = 20

// A finding is one of the report's, with the name of its exhibit if the monitor has saved that.
type finding struct {
	audit.Finding
	Exhibit string
}

func (f finding) Tone() tone { return toneOf(f.Class) }

func toneOf(class audit.Class) tone {
	switch class {
	case audit.Proof:
		return bad
	case audit.Absence:
		return warn
	}
	return note
}

func (s *service) about(instance entry.Hash) (found []audit.Finding) {
	for _, f := range s.Findings {
		if f.Instance == instance {
			found = append(found, f)
		}
	}
	return found
}

func (s *service) withEvidence(findings []audit.Finding) (shown []finding) {
	for _, f := range findings {
		next := finding{Finding: f}
		if name := exhibit.FileName(f); f.Class == audit.Proof && s.saved(name) {
			next.Exhibit = name
		}
		shown = append(shown, next)
	}
	return shown
}

func (s *service) saved(name string) bool {
	_, err := fs.Stat(s.source.Evidence(), name)
	return name != "" && err == nil
}

// An incident is one of the monitor's, with those of its files that are there.
type incident struct {
	alert.Incident
	Files []string
}

func (i incident) Tone() tone { return toneOf(i.Class) }

type findingsBody struct {
	Findings []finding
	Pager    pager
	// Late counts the instances whose absences were cured.
	Late         int
	Observations []alert.Incident
	Probes       []watch.TargetFigures
	Incidents    []incident
}

func findings(v *visit) (any, error) {
	s := v.Service
	shown, pager, err := paged(v, s.Findings, findingsPerPage)
	body := findingsBody{Findings: s.withEvidence(shown), Pager: pager, Observations: s.open(alert.Observation), Probes: s.Probes()}
	if r := s.Log.Report; r != nil {
		late := map[entry.Hash]bool{}
		for _, l := range r.Late {
			if l.Service == s.Name {
				late[l.Instance] = true
			}
		}
		body.Late = len(late)
	}
	for _, i := range s.Incidents {
		files := slices.DeleteFunc(append([]string{i.Exhibit}, i.Evidence...), func(name string) bool { return !s.saved(name) })
		body.Incidents = append(body.Incidents, incident{i, files})
	}
	return body, err
}

// Probes returns the figures of each of the service's endpoints that the monitor probes.
func (s *service) Probes() (targets []watch.TargetFigures) {
	if s.Log.Probes == nil {
		return nil
	}
	for _, t := range s.Log.Probes.Targets {
		if t.Service == s.Name {
			targets = append(targets, t)
		}
	}
	return targets
}
