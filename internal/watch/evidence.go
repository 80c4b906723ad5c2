package watch

import (
	"context"
	"fmt"
	"path/filepath"

	"github.com/rollcall-log/rollcall/internal/durable"
	"github.com/rollcall-log/rollcall/log"
	"github.com/rollcall-log/rollcall/monitor"
	"github.com/rollcall-log/rollcall/monitor/audit"
	"github.com/rollcall-log/rollcall/policy"
)

// keepCheckpoints writes the two sides of a fork, and returns the files' names.
func (l *Log) keepCheckpoints(_ context.Context, seen, against *policy.Checkpoint, _ *log.Tree) (files []string, err error) {
	for _, c := range []*policy.Checkpoint{seen, against} {
		name := fmt.Sprintf("fork-%d-%s.checkpoint", c.Size, c.Root.String()[:32])
		if err := durable.WriteFile(filepath.Join(l.evidenceDir(), name), c.Note, 0o644); err != nil {
			return nil, err
		}
		files = append(files, name)
	}
	return files, nil
}

func (l *Log) keepFinding(context.Context, audit.Finding, monitor.Reading) ([]string, error) {
	return nil, nil
}
