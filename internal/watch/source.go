package watch

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync/atomic"

	"github.com/transparency-dev/tessera/api/layout"

	"github.com/rollcall-log/rollcall/log"
	"github.com/rollcall-log/rollcall/policy"
)

// A source reads the log, or its mirror while the log cannot be reached. Every failure but a missing file wraps
// [log.ErrUnreachable], which tells it from a failure of the monitor's own disk.
type source struct {
	log, mirror log.Source
	// down is why the log's own checkpoint could not be read at the last attempt, or nil.
	down atomic.Pointer[error]
}

func newSource(p *policy.Policy) (s *source, err error) {
	s = &source{}
	if s.log, err = log.NewSource(p.URL); err == nil && p.Mirror != "" {
		s.mirror, _ = log.NewSource(p.Mirror) // A mirror that is not there is no reason not to watch the log.
	}
	return s, err
}

func (s *source) ReadFile(ctx context.Context, path string, limit int) ([]byte, error) {
	// Each tile would otherwise wait for the log to time out.
	if path != layout.CheckpointPath && s.mirror != nil && s.down.Load() != nil {
		return readFrom(ctx, s.mirror, path, limit)
	}
	data, err := readFrom(ctx, s.log, path, limit)
	if path != layout.CheckpointPath || ctx.Err() != nil {
		return data, err
	}
	if !errors.Is(err, log.ErrUnreachable) {
		s.down.Store(nil)
		return data, err
	}
	if s.down.Store(&err); s.mirror != nil {
		if data, err := s.mirror.ReadFile(ctx, path, limit); err == nil {
			return data, nil
		}
	}
	return nil, err
}

func readFrom(ctx context.Context, from log.Source, path string, limit int) ([]byte, error) {
	data, err := from.ReadFile(ctx, path, limit)
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, log.ErrUnreachable) {
		return nil, fmt.Errorf("%w: %w", log.ErrUnreachable, err)
	}
	return data, err
}
