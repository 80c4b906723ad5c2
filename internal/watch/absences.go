package watch

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/rollcall-log/rollcall/internal/alert"
	"github.com/rollcall-log/rollcall/monitor/audit"
)

const (
	absencesState = "absences"
	// listedInstances keeps an alert small.
	listedInstances = 20
)

// absences decides which absences are incidents. A killed guard stays lost, so a service may be over its budget for
// ever, and that must not hide the next loss. So each instance has its own hold time, and an incident is about the
// requests that no earlier one was.
type absences struct {
	// Instances has those with an absence, by id.
	Instances map[string]*absence
	Open      []loss
	Serial    uint64
}

type absence struct {
	Service string
	// Told is how many of its unaccounted requests open incidents are about, and Since is when it came to have more.
	Told  uint64
	Since time.Time `json:",omitzero"`
}

// A loss is an open incident.
type loss struct {
	Key, Service string
	// Before has, for each of its instances, how many requests earlier incidents were about.
	Before map[string]uint64
}

func (a *absences) judge(c *alert.Change, r *audit.Report, now time.Time, hold time.Duration) {
	var findings []audit.Finding
	counts := map[string]uint64{}
	for _, f := range r.Findings {
		if f.Class == audit.Absence {
			findings, counts[f.Instance.String()] = append(findings, f), f.Unaccounted
		}
	}
	changed := a.resolve(c, r, counts)
	changed = a.track(findings, counts, now) || changed
	for _, s := range r.Services {
		changed = a.raise(c, s, findings, now.Add(-hold)) || changed
	}
	if changed {
		c.Save(absencesState, a)
	}
}

func (a *absences) resolve(c *alert.Change, r *audit.Report, counts map[string]uint64) (changed bool) {
	a.Open = slices.DeleteFunc(a.Open, func(l loss) bool {
		cured := true
		for id, before := range l.Before {
			cured = cured && counts[id] <= before
		}
		var resolution string
		switch i := slices.IndexFunc(r.Services, func(s audit.Service) bool { return s.Name == l.Service }); {
		case i < 0:
			resolution = "The policy no longer names this service. The requests were not accounted for."
		case cured:
			resolution = fmt.Sprintf("These requests no longer count as unaccounted. The service now has %d that do.", r.Services[i].Unaccounted)
		case r.Services[i].Unaccounted <= r.Services[i].LossBudget:
			resolution = fmt.Sprintf("The service is within its loss budget of %d again, with %d unaccounted.", r.Services[i].LossBudget, r.Services[i].Unaccounted)
		default:
			return false
		}
		for id, before := range l.Before {
			if known := a.Instances[id]; known != nil {
				known.Told = min(known.Told, before)
			}
		}
		c.Resolve(l.Key, resolution)
		changed = true
		return true
	})
	return changed
}

// track starts and stops each instance's hold time.
func (a *absences) track(findings []audit.Finding, counts map[string]uint64, now time.Time) (changed bool) {
	for id := range a.Instances {
		if counts[id] == 0 {
			delete(a.Instances, id)
			changed = true
		}
	}
	if a.Instances == nil {
		a.Instances = map[string]*absence{}
	}
	for _, f := range findings {
		known := a.Instances[f.Instance.String()]
		if known == nil {
			known = &absence{Service: f.Service}
			a.Instances[f.Instance.String()] = known
		}
		before := *known
		if f.Unaccounted <= known.Told {
			known.Told, known.Since = f.Unaccounted, time.Time{}
		} else if known.Since.IsZero() || known.Since.After(now) {
			known.Since = now
		}
		changed = changed || *known != before
	}
	return changed
}

// raise opens one incident for all of a service's new absences that began by the deadline, if the lasting ones are
// over its budget.
func (a *absences) raise(c *alert.Change, s audit.Service, findings []audit.Finding, deadline time.Time) bool {
	var lasting uint64
	var fresh []audit.Finding
	for _, f := range findings {
		known := a.Instances[f.Instance.String()]
		switch {
		case f.Service != s.Name:
		case known.Since.IsZero() || known.Since.After(deadline):
			lasting = sum(lasting, known.Told)
		default:
			lasting, fresh = sum(lasting, f.Unaccounted), append(fresh, f)
		}
	}
	if len(fresh) == 0 || lasting <= s.LossBudget {
		return false
	}
	a.Serial++
	l := loss{Key: fmt.Sprint("absence/", a.Serial), Service: s.Name, Before: map[string]uint64{}}
	incident := alert.Incident{Code: string(audit.Gap), Class: audit.Absence, Service: s.Name}
	for _, f := range fresh {
		known := a.Instances[f.Instance.String()]
		incident.Unaccounted = sum(incident.Unaccounted, f.Unaccounted-known.Told)
		l.Before[f.Instance.String()], known.Told, known.Since = known.Told, f.Unaccounted, time.Time{}
		if incident.Simulated = incident.Simulated || f.Simulated; f.Code == audit.Lost {
			incident.Code = string(audit.Lost)
		}
		if len(incident.Instances) < listedInstances {
			incident.Instances = append(incident.Instances, f.Instance)
		}
	}
	incident.Message = lossMessage(incident, s, fresh)
	a.Open = append(a.Open, l)
	return c.Raise(l.Key, incident)
}

func lossMessage(incident alert.Incident, s audit.Service, fresh []audit.Finding) string {
	message := fmt.Sprintf("Requests to %s that newly have no record in the log: at most %d, and the provider could choose which. "+
		"That makes %d in all, over the loss budget of %d. %.1000s", s.Name, incident.Unaccounted, s.Unaccounted, s.LossBudget, fresh[0].Message)
	if len(fresh) > 1 {
		message += fmt.Sprintf(" It is the first of %d instances concerned.", len(fresh))
	}
	return marked(message+" A crash looks the same as concealment.", incident.Simulated)
}

// sum adds without wrapping round.
func sum(a, b uint64) uint64 { return a + min(b, math.MaxUint64-a) }
