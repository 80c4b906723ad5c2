package watch

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/rollcall-log/rollcall/internal/alert"
	"github.com/rollcall-log/rollcall/internal/probe"
)

// ProbeFigures sums up a log's probes.
type ProbeFigures struct {
	Targets []TargetFigures `json:"targets"`
}

// TargetFigures sums up every probe that this monitor has sent to one endpoint, with a bound that holds whenever it
// is read.
type TargetFigures struct {
	Service       string `json:"service"`
	URL           string `json:"url"`
	probe.Summary `json:",inline"`
	// Dir is inside the monitor's folder. It is not served, since it shows what probes look like.
	Dir string `json:"dir"`
}

type probedTarget struct {
	ProbeTarget
	prober *probe.Prober
	dir    string
	// told belongs to the goroutine that watches this target.
	told probeIncidents
}

// id changes with the endpoint, whose counts must not be added to another's.
func (t ProbeTarget) id() string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q %s", t.Service, t.URL)))[:16]
}

func (t *probedTarget) key() string { return "probes/" + t.id() }

func (t *probedTarget) figures() TargetFigures {
	return TargetFigures{t.Service, t.URL.String(), t.prober.Summary(), t.dir}
}

func (l *Log) openProbes() (err error) {
	for _, config := range l.config.Probes {
		t := &probedTarget{ProbeTarget: config, dir: filepath.Join(filepath.Base(l.dir), "probes", config.id())}
		t.Policy, t.Dir = l.policy, filepath.Join(filepath.Dir(l.dir), t.dir)
		if t.prober, err = probe.Open(t.Options); err != nil {
			return err
		}
		if err := l.load(t.key(), &t.told); err != nil {
			return err
		}
		l.probes = append(l.probes, t)
	}
	return nil
}

func (l *Log) runProbes(ctx context.Context) (first error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	ended := make(chan error)
	for _, t := range l.probes {
		go func() {
			defer stop()
			ended <- t.prober.Watch(ctx, cmp.Or(t.Every, defaultProbeGap), func() error { return l.judgeProbes(t) })
		}()
	}
	for range l.probes {
		first = cmp.Or(first, <-ended)
	}
	return first
}

// judgeProbes works from the prober's durable counts, so whatever a kill interrupts, the next call finds again.
func (l *Log) judgeProbes(t *probedTarget) error {
	figures := t.figures()
	var told *probe.Observation
	// Only the newest has its evidence named, and one proof about an instance says as much as many.
	if at := slices.IndexFunc(figures.Observations, func(o probe.Observation) bool { return o.Code == probe.Equivocation }); at >= 0 {
		if proved, err := l.raiseContradiction(filepath.Join(t.Dir, figures.Observations[at].Evidence, probe.ProofFile)); err != nil {
			return err
		} else if proved {
			told = &figures.Observations[at]
		}
	}
	return l.alerts.Update(func(c *alert.Change) {
		if told != nil {
			t.told.skip(c, t.key(), *told)
		}
		t.told.judge(c, t.key(), figures, l.now(), l.config.Hold)
	})
}

func (l *Log) probeFigures() *ProbeFigures {
	if len(l.probes) == 0 {
		return nil
	}
	f := new(ProbeFigures)
	for _, t := range l.probes {
		f.Targets = append(f.Targets, t.figures())
	}
	return f
}
