package watch

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/alert"
	"github.com/rollcall-log/rollcall/internal/exhibit"
	"github.com/rollcall-log/rollcall/monitor/audit"
)

const (
	// forkKey is one incident however many checkpoints show it.
	forkKey = string(audit.SplitView)

	incompleteAudit = "incomplete-audit"
)

func findingKey(f audit.Finding) string {
	switch {
	case f.Instance != entry.Hash{}:
		return fmt.Sprintf("%s/%v", f.Code, f.Instance)
	case f.Code == audit.SplitView:
		return forkKey
	}
	return fmt.Sprintf("%s/%d", f.Code, f.Entries)
}

// marked ends a message of the monitor's own as the audit ends a finding's.
func marked(message string, simulated bool) string {
	if simulated {
		return message + " (SIMULATED evidence)"
	}
	return message
}

func (l *Log) raiseProofs(made *audit.Report, r *round) error {
	fresh := map[string]alert.Incident{}
	var order []string
	for _, f := range made.Findings {
		if f.Class != audit.Proof || (f.Code == audit.Unapproved && !r.whole()) {
			continue
		}
		key := findingKey(f)
		if open, err := l.alerts.IsOpen(key); err != nil {
			return err
		} else if _, repeated := fresh[key]; open || repeated {
			continue
		}
		incident := alert.Incident{Code: string(f.Code), Class: f.Class, Service: f.Service, Message: f.Message,
			Entries: slices.Clone(f.Entries), Simulated: f.Simulated, Exhibit: exhibit.FileName(f)}
		if f.Instance != (entry.Hash{}) {
			incident.Instances = []entry.Hash{f.Instance}
		}
		fresh[key], order = incident, append(order, key)
	}
	return l.alerts.Update(func(c *alert.Change) {
		for _, key := range order {
			if c.Raise(key, fresh[key]); key == forkKey {
				l.views.Lied = true
				c.Save(viewsState, l.views)
			}
		}
	})
}

// resolveUnapproved takes a report on the whole log. No other proof can be undone.
func (l *Log) resolveUnapproved(made *audit.Report) error {
	open, err := l.alerts.OpenKeys(string(audit.Unapproved) + "/")
	if len(open) == 0 || err != nil {
		return err
	}
	// An instance that stays unapproved has "".
	resolutions := map[string]string{}
	for _, s := range made.Services {
		for _, inst := range s.Instances {
			resolutions[findingKey(audit.Finding{Code: audit.Unapproved, Instance: inst.ID})] =
				fmt.Sprintf("A ruling or a change of policy has approved instance %s.", inst.ID.Short())
		}
	}
	for _, f := range made.Findings {
		resolutions[findingKey(f)] = ""
	}
	return l.alerts.Update(func(c *alert.Change) {
		for _, key := range open {
			switch resolution, audited := resolutions[key]; {
			case resolution != "":
				c.Resolve(key, resolution)
			// A log that has rewritten its past may have dropped the instance itself.
			case !audited && !l.views.Lied:
				c.Resolve(key, "The policy no longer names this instance's service or provider. It was not approved.")
			}
		}
	})
}

// judgeUnknown raises what the audit cannot judge. Otherwise one such entry would let all that rests on it pass in silence.
func (l *Log) judgeUnknown(made *audit.Report, r *round) error {
	// Until then, every service is incomplete for other reasons.
	if r.trouble != "" || made.Through == nil {
		return nil
	}
	open, err := l.alerts.OpenKeys(incompleteAudit + "/")
	if err != nil {
		return err
	}
	return l.alerts.Update(func(c *alert.Change) {
		for _, s := range made.Services {
			if made.Entries.Unknown == 0 || len(s.Incomplete) == 0 {
				continue
			}
			key := incompleteAudit + "/" + s.Name
			open = slices.DeleteFunc(open, func(k string) bool { return k == key })
			c.Raise(key, alert.Incident{Code: incompleteAudit, Class: alert.Observation, Service: s.Name, Message: fmt.Sprintf(
				"The coverage of %s is not established, and findings against it may be missed. %.1000s", s.Name, strings.Join(s.Incomplete, " "))})
		}
		for _, key := range open {
			c.Resolve(key, "Under this release and policy, no entry that cannot be judged concerns the service.")
		}
	})
}
