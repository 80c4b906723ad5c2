package watch

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/alert"
	"github.com/rollcall-log/rollcall/internal/exhibit"
	"github.com/rollcall-log/rollcall/monitor/audit"
	"github.com/rollcall-log/rollcall/policy"
)

const (
	// A report has a row for every instance there ever was, so making them gets a tenth of the time at most,
	// unless that would put alerts off by over half the hold time.
	restPerReport = 9
	// forkKey is one incident however many checkpoints show it.
	forkKey = string(audit.SplitView)
)

// A report is encoded only if someone asks for it.
type report struct {
	*audit.Report
	// under is a signed checkpoint that covers it.
	under   *policy.Checkpoint
	encoded func() ([]byte, error)
}

func newReport(r *audit.Report, under *policy.Checkpoint) *report {
	return &report{r, under, sync.OnceValues(func() ([]byte, error) { return encode(r) })}
}

// encode gives the bytes that a command prints with --json.
func encode(value any) ([]byte, error) {
	data, err := json.Marshal(value, json.Deterministic(true), jsontext.WithIndent("  "), jsontext.AllowInvalidUTF8(true))
	return append(data, '\n'), err
}

// reporting decides when a new report is worth making.
type reporting struct {
	inputs reportInputs
	made   time.Time
	rest   time.Duration
}

type reportInputs struct {
	head      entry.Head
	audited   uint64
	obstacles string
	forks     int
	whole     bool
	// readable matters with forks, which a report can compare only while the log answers.
	readable bool
}

// refreshReport makes a report if it would differ from the last, and raises its proof findings. It returns whether
// the newest report is of this round.
func (l *Log) refreshReport(ctx context.Context, r *round) (current bool, err error) {
	view := r.reading.View
	if view.Checkpoint == nil || (r.trouble == Unreachable && l.report != nil && r.audited == l.reporting.inputs.audited) {
		return false, nil
	}
	inputs := reportInputs{view.Checkpoint.Head, r.audited, fmt.Sprint(view.Obstacles), len(l.views.Forks), r.whole(), r.trouble == ""}
	started := l.now()
	if l.report != nil && inputs == l.reporting.inputs {
		return true, nil
	} else if started.Sub(l.reporting.made).Abs() < l.reporting.rest {
		return false, nil
	}
	made, err := l.follower.Report(ctx)
	if err != nil {
		return false, err
	}
	l.reporting = reporting{inputs, l.now(), min(restPerReport*l.now().Sub(started), l.config.Hold/2)}
	if err := l.raiseProofs(made, r); err != nil {
		return false, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.report = newReport(made, r.reading.Checkpoint)
	return true, nil
}

func findingKey(f audit.Finding) string {
	switch {
	case f.Instance != entry.Hash{}:
		return fmt.Sprintf("%s/%v", f.Code, f.Instance)
	case f.Code == audit.SplitView:
		return forkKey
	}
	return fmt.Sprintf("%s/%d", f.Code, f.Entries)
}

func (l *Log) raiseProofs(made *audit.Report, r *round) error {
	fresh, unapproved := map[string]alert.Incident{}, map[entry.Hash]bool{}
	var order []string
	for _, f := range made.Findings {
		if f.Class != audit.Proof || (f.Code == audit.Unapproved && !r.whole()) {
			continue
		}
		unapproved[f.Instance] = unapproved[f.Instance] || f.Code == audit.Unapproved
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
	anyUnapproved := l.alerts.Counts().Open[string(audit.Unapproved)] > 0
	return l.alerts.Update(func(c *alert.Change) {
		for _, key := range order {
			if c.Raise(key, fresh[key]); key == forkKey {
				l.views.Lied = true
				c.Save(viewsState, l.views)
			}
		}
		if !anyUnapproved || !r.whole() {
			return
		}
		// No other proof can be undone.
		for _, s := range made.Services {
			for _, inst := range s.Instances {
				if !unapproved[inst.ID] {
					c.Resolve(findingKey(audit.Finding{Code: audit.Unapproved, Instance: inst.ID}),
						fmt.Sprintf("A ruling or a change of policy has approved instance %s.", inst.ID.Short()))
				}
			}
		}
	})
}

// newestReport may be called from any goroutine. It returns nil before the first.
func (l *Log) newestReport() *report {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.report
}
