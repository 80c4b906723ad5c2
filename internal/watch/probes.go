package watch

import (
	"context"

	"github.com/rollcall-log/rollcall/internal/yamlfile"
	"github.com/rollcall-log/rollcall/policy"
)

// ProbeConfig is the "probes" block of a log.
type ProbeConfig struct{}

// ProbeFigures sums up a log's probes.
type ProbeFigures struct{}

// probeState is the field l.probes.
type probeState struct{}

// loadProbes returns nil if the block is absent.
func loadProbes(v yamlfile.Value, _ *policy.Policy) *ProbeConfig {
	if v.Present() {
		v.Fail("is not supported by this release")
	}
	return nil
}

// openProbes runs once, before the others. It may read its state with l.alerts.Load, and register with l.metrics.
func (l *Log) openProbes() error { return nil }

// runProbes runs until ctx ends, and an error stops the monitor. In one l.alerts.Update it can save its state and
// raise or resolve incidents of the class alert.Observation. It has l.config, l.source, l.now, l.logger and l.Snapshot.
func (l *Log) runProbes(context.Context) error { return nil }

// probeFigures is called from any goroutine.
func (l *Log) probeFigures() *ProbeFigures { return nil }
