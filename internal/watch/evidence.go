package watch

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/rollcall-log/rollcall/internal/durable"
	"github.com/rollcall-log/rollcall/internal/exhibit"
	"github.com/rollcall-log/rollcall/log"
	"github.com/rollcall-log/rollcall/monitor/audit"
	"github.com/rollcall-log/rollcall/policy"
)

func forkFinding(seen *policy.Checkpoint) audit.Finding {
	return audit.Finding{Code: audit.SplitView, Class: audit.Proof, Checkpoints: []string{string(seen.Note)}}
}

// keepCheckpoints writes the two sides of a fork and returns the files' names. It adds the exhibit at once, since
// checkpoints of different sizes prove nothing without tiles that the log may soon withdraw.
func (l *Log) keepCheckpoints(ctx context.Context, seen, against *policy.Checkpoint) (files []string, err error) {
	for _, c := range []*policy.Checkpoint{seen, against} {
		name := fmt.Sprintf("fork-%d-%s.checkpoint", c.Size, c.Root.String()[:32])
		if err := durable.WriteFile(filepath.Join(l.evidenceDir(), name), c.Note, 0o644); err != nil {
			return nil, err
		}
		files = append(files, name)
	}
	_, err = l.keepExhibit(ctx, exhibit.NewExporter(l.policy, l.source, against, nil), forkFinding(seen))
	return files, err
}

// keepExhibit saves a finding's exhibit, unless it is there already. Its error is the monitor's own, and failure is
// why there is no exhibit.
func (l *Log) keepExhibit(ctx context.Context, exporter *exhibit.Exporter, f audit.Finding) (failure, err error) {
	path := filepath.Join(l.evidenceDir(), exhibit.FileName(f))
	if _, err := os.Stat(path); err == nil {
		return nil, nil
	}
	var data []byte
	x, failure := exporter.Export(ctx, f)
	if failure == nil {
		data, failure = x.Marshal()
	}
	if failure == nil {
		return nil, durable.WriteFile(path, data, 0o644)
	}
	if ctx.Err() == nil {
		l.logger.Warn("an exhibit was not saved", "file", filepath.Base(path), "error", failure)
	}
	return failure, ctx.Err()
}

// exhibits remembers which findings need no further attempt.
type exhibits struct {
	done map[string]bool
	// retry is when to go on after the log withheld a file.
	retry time.Time
}

// runExhibits saves the exhibit of each proof finding, before the log can withdraw the entries that show it.
func (l *Log) runExhibits(ctx context.Context) error {
	return repeat(ctx, func() (time.Duration, error) { return l.config.Poll, l.keepExhibits(ctx) })
}

func (l *Log) keepExhibits(ctx context.Context) error {
	r, e := l.newestReport(), &l.exhibits
	if r == nil || l.now().Before(e.retry) {
		return nil
	}
	if e.done == nil {
		e.done = map[string]bool{}
	}
	exporter := exhibit.NewExporter(l.policy, l.source, r.under, r.Report)
	for _, f := range r.Findings {
		if f.Class != audit.Proof || e.done[exhibit.FileName(f)] {
			continue
		}
		// While the audit catches up, a finding may be one that later entries undo.
		if open, err := l.alerts.IsOpen(findingKey(f)); err != nil {
			return err
		} else if !open {
			continue
		}
		failure, err := l.keepExhibit(ctx, exporter, f)
		if err != nil {
			return err
		}
		if _, damaged := errors.AsType[*log.TileError](failure); damaged || errors.Is(failure, log.ErrUnreachable) {
			if e.retry = l.now().Add(l.config.Hold); !damaged {
				return nil
			}
			continue
		}
		e.done[exhibit.FileName(f)] = true
	}
	return nil
}
