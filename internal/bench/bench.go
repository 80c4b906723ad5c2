// Package bench measures Rollcall beside the least that could do each job. docs/performance.md gives the method.
package bench

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"time"
)

// A Plan says how much work each measurement gets.
type Plan struct {
	Rounds int
	// FullBatches, SmallBatches and Leaves are for one round of ingest, and AuditBatches for the log that is audited.
	FullBatches, SmallBatches, Leaves, AuditBatches int
	// Guards send full batches, and SmallGuards small ones.
	Guards, SmallGuards int
	// Traffic is how long one round of requests lasts, at Rate a second.
	Traffic time.Duration
	Rate    int
	// Requests are sent one by one through the guard and through the plain proxy in each round.
	Requests int
}

// The plans of "rollcall bench".
var (
	Full = Plan{Rounds: 7, FullBatches: 16384, SmallBatches: 50_000, Leaves: 50_000, AuditBatches: 25_000,
		Guards: 64, SmallGuards: 1000, Traffic: 10 * time.Second, Rate: 1000, Requests: 2000}
	Quick = Plan{Rounds: 3, FullBatches: 8192, SmallBatches: 10_000, Leaves: 10_000, AuditBatches: 8192,
		Guards: 64, SmallGuards: 1000, Traffic: 2 * time.Second, Rate: 1000, Requests: 300}
)

// A Figure is one quantity over all rounds.
type Figure struct {
	Key string
	// AtLeast or AtMost is its target, if it has one.
	AtLeast, AtMost float64
	Samples         []float64
}

// Median takes the mean of the middle two of an even number.
func (f Figure) Median() float64 { return median(f.Samples) }

// Missed reports whether the median is on the wrong side of a target.
func (f Figure) Missed() bool {
	return (f.AtLeast > 0 && f.Median() < f.AtLeast) || (f.AtMost > 0 && f.Median() > f.AtMost)
}

func median(samples []float64) float64 {
	sorted := slices.Sorted(slices.Values(samples))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

var targets = []Figure{
	{Key: "ingest_vs_leaf_per_response", AtLeast: 50},
	{Key: "ingest_small_vs_leaf_per_response", AtLeast: 15},
	{Key: "ingest_vs_bare_engine", AtLeast: 0.6},
	{Key: "audit_vs_floor", AtLeast: 0.6},
	{Key: "bytes_per_record", AtMost: 50},
	{Key: "proof_p99_ms", AtMost: 1000},
	{Key: "guard_added_ms", AtMost: 1},
	{Key: "verify_ms", AtMost: 1},
}

type run struct {
	Plan
	dir      string
	figures  []Figure
	progress func(string)
}

// Run works in a new folder under parent, or the temporary one, and removes it. The figures with targets come first.
func Run(ctx context.Context, plan Plan, parent string, progress func(step string)) (figures []Figure, err error) {
	r := &run{Plan: plan, figures: slices.Clone(targets), progress: progress}
	if r.dir, err = os.MkdirTemp(parent, "rollcall-bench-"); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(r.dir)) }()
	for _, part := range []func(context.Context) error{r.ingest, r.audit, r.guard} {
		if err := part(ctx); err != nil {
			return nil, err
		}
	}
	return r.figures, nil
}

func (r *run) note(key string, value float64) {
	i := slices.IndexFunc(r.figures, func(f Figure) bool { return f.Key == key })
	if i < 0 {
		i, r.figures = len(r.figures), append(r.figures, Figure{Key: key})
	}
	r.figures[i].Samples = append(r.figures[i].Samples, value)
}

// A trial does some work, and returns how many records a second that came to.
type trial struct {
	key string
	run func() (float64, error)
}

// round runs the trials forwards and backwards by turns, so that a machine that drifts favours none.
func (r *run) round(name string, n int, trials ...trial) (rates []float64, err error) {
	r.progress(fmt.Sprintf("%s, round %d of %d", name, n+1, r.Rounds))
	rates = make([]float64, len(trials))
	for i := range trials {
		if n%2 == 1 {
			i = len(trials) - 1 - i
		}
		if rates[i], err = trials[i].run(); err != nil {
			return nil, fmt.Errorf("%s: %w", trials[i].key, err)
		}
	}
	for i, t := range trials {
		r.note(t.key, rates[i])
	}
	return rates, nil
}

// inFolder lends a trial a folder of its own.
func (r *run) inFolder(use func(dir string) (float64, error)) (float64, error) {
	dir, err := os.MkdirTemp(r.dir, "")
	if err != nil {
		return 0, err
	}
	result, err := use(dir)
	return result, errors.Join(err, os.RemoveAll(dir))
}

// perSecond times work on so many records. It first clears away the garbage of whatever ran before.
func perSecond(records int, work func() error) (float64, error) {
	runtime.GC()
	start := time.Now()
	err := work()
	return float64(records) / time.Since(start).Seconds(), err
}

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
