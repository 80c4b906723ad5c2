package mirror

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/go-json-experiment/json"

	"github.com/rollcall-log/rollcall/internal/logstate"
	"github.com/rollcall-log/rollcall/log"
	"github.com/rollcall-log/rollcall/policy"
)

// A Stopped is the folder of a log that has published all that it stored. The log cannot start until Close.
type Stopped struct {
	folder *folder
	last   *policy.Checkpoint
	moved  bool
}

// HoldStopped refuses a log that is running, or whose checkpoint leaves out entries that it has acknowledged.
func HoldStopped(ctx context.Context, dir string, trust Trust) (_ *Stopped, err error) {
	var moved bool
	f, err := lockFolder(dir, func(has logstate.Contents) error {
		if moved = has.Moved; has.Signed {
			return nil
		}
		return errors.New("--move needs --log with the very folder that the log was served from, since nothing else shows that it has stopped; " +
			"for a log in shared storage, see docs/mirrors.md")
	})
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, f.Close())
		}
	}()
	signed, err := log.ReadCheckpoint(ctx, f)
	if err != nil {
		return nil, err
	}
	last, err := trust.Open(signed)
	if err != nil {
		return nil, err
	}
	var stored treeState
	data, err := f.ReadFile(ctx, logstate.Tree, maxTreeStateSize)
	if err == nil {
		err = json.Unmarshal(data, &stored)
	}
	if err != nil {
		return nil, fmt.Errorf("read how many entries the log in %s has stored: %w", dir, err)
	}
	if stored.Size != last.Size {
		return nil, fmt.Errorf("the log in %s has stored %d entries and published %d, so a move would lose some; "+
			"start it while its witnesses answer, stop it with SIGTERM, and try again", dir, stored.Size, last.Size)
	}
	return &Stopped{f, last, moved}, nil
}

// CheckDestination refuses to move a log a second time, unless to a copy that is complete already. Each of two
// copies would acknowledge entries, and the witnesses would follow only one.
func (s *Stopped) CheckDestination(ctx context.Context, to log.Source) error {
	if !s.moved {
		return nil
	}
	signed, err := log.ReadCheckpoint(ctx, to)
	if (err != nil && !errors.Is(err, fs.ErrNotExist)) || bytes.Equal(signed, s.last.Note) {
		return err
	}
	return fmt.Errorf("the log in %s has moved to another copy; move it on from there or, if that has never been served and never will be, delete %s",
		s.folder.dir, logstate.Moved)
}

// Retire keeps the log from ever starting in this folder again, where it would compete with its copy.
func (s *Stopped) Retire(ctx context.Context) error {
	return s.folder.Put(ctx, logstate.Moved, s.last.Note)
}

// Close releases the folder.
func (s *Stopped) Close() error { return s.folder.Close() }
