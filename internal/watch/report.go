package watch

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/monitor/audit"
	"github.com/rollcall-log/rollcall/policy"
)

// A report has a row for every instance there ever was, so making them gets a tenth of the time at most,
// unless that would put alerts off by over half the hold time.
const restPerReport = 9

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
	if r.whole() {
		if err := errors.Join(l.resolveUnapproved(made), l.judgeUnknown(made, r)); err != nil {
			return false, err
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.report = newReport(made, r.reading.Checkpoint)
	return true, nil
}

// newestReport may be called from any goroutine. It returns nil before the first.
func (l *Log) newestReport() *report {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.report
}
