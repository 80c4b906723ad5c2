package bench

import (
	"context"
	"errors"
	"math"
	"os"
	"path/filepath"
	"testing"
	"time"

	flog "github.com/transparency-dev/formats/log"

	"github.com/rollcall-log/rollcall/internal/testkit"
)

// No speed is asserted: this shows that every measurement runs, and that its own checks pass.
func TestEveryFigureIsMeasured(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	figures, err := Run(t.Context(), Plan{Rounds: 2, FullBatches: 20, SmallBatches: 30, Leaves: 10, AuditBatches: 20,
		Guards: 3, SmallGuards: 9, Traffic: 200 * time.Millisecond, Rate: 100, Requests: 3}, dir, func(string) {})
	if err != nil {
		t.Fatal(err)
	}
	for _, f := range figures {
		if want := map[bool]int{false: 2, true: 1}[f.Key == "bytes_per_record"]; len(f.Samples) != want || f.Median() == 0 || math.IsInf(f.Median(), 0) {
			t.Errorf("%s has the samples %v", f.Key, f.Samples)
		}
	}
	if left := testkit.Must(os.ReadDir(dir)); len(left) > 0 {
		t.Errorf("it left %v", left)
	}
}

func TestTargets(t *testing.T) {
	for _, c := range []struct {
		Figure
		missed bool
	}{
		{Figure{AtLeast: 2, Samples: []float64{9, 1, 2}}, false},
		{Figure{AtLeast: 2, Samples: []float64{9, 1, 1.9}}, true},
		{Figure{AtMost: 2, Samples: []float64{0, 1, 3, 9}}, false},
		{Figure{AtMost: 2, Samples: []float64{0, 1, 3.1, 9}}, true},
		{Figure{Samples: []float64{-1}}, false},
	} {
		if c.Missed() != c.missed {
			t.Errorf("%+v", c)
		}
	}
}

func TestBaselinesCheckWhatTheyClaim(t *testing.T) {
	t.Parallel()
	var batches signed
	dir := t.TempDir()
	testkit.Must(ingestRate(t.Context(), options(dir), 1, 2, 3, &batches))
	if err := auditFloor(filepath.Join(dir, "log"), "another.example", testkit.Must(logSize(dir))); !errors.Is(err, errSignature) {
		t.Errorf("the floor took another log's batches: %v", err)
	}
	batches.leaves[1][100] ^= 1
	if _, err := bareEngine(t.Context(), t.TempDir(), batches); !errors.Is(err, errSignature) {
		t.Errorf("the bare engine took a changed batch: %v", err)
	}
}

func logSize(dir string) (uint64, error) {
	var c flog.Checkpoint
	_, err := c.Unmarshal(testkit.Must(os.ReadFile(filepath.Join(dir, "log", "checkpoint"))))
	return c.Size, err
}

// BenchmarkPart runs one part of "rollcall bench" alone, for a profile.
func BenchmarkPart(b *testing.B) {
	r := &run{Plan: Quick, dir: b.TempDir(), progress: func(string) {}}
	for name, part := range map[string]func(context.Context) error{"ingest": r.ingest, "audit": r.audit, "guard": r.guard} {
		b.Run(name, func(b *testing.B) {
			r.figures = nil
			for b.Loop() {
				if err := part(b.Context()); err != nil {
					b.Fatal(err)
				}
			}
			for _, f := range r.figures {
				b.ReportMetric(f.Median(), f.Key)
			}
		})
	}
}
