package watch

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/anchor"
	"github.com/rollcall-log/rollcall/log"
)

// An anchorBatch is one reading of a folder.
type anchorBatch struct {
	at    time.Time
	tally anchorTally
	// checkpoints bear the log's signature.
	checkpoints []undecided
	// obstacle is why the reading stopped short of the folder's end.
	obstacle error
}

func (l *Log) runAnchors(ctx context.Context) error {
	return repeat(ctx, func() (time.Duration, error) {
		l.fetchAnchors(ctx)
		return l.config.Poll, nil
	})
}

// fetchAnchors reads what is new in each folder. It runs apart from the polls, so that a slow one delays no alert.
func (l *Log) fetchAnchors(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	var wg sync.WaitGroup
	for _, f := range l.anchors {
		l.mu.Lock()
		progress, pending := f.progress, f.fetched != nil
		l.mu.Unlock()
		if pending {
			continue
		}
		batch := &anchorBatch{at: l.now(), tally: progress.anchorTally}
		wg.Go(func() {
			batch.obstacle = l.readAnchors(ctx, f.location, batch, maxWaitingAnchors-len(progress.Waiting))
			if ctx.Err() != nil && batch.tally.Read > progress.Read {
				batch.obstacle = nil // The folder is only longer than the time allowed.
			}
			l.setStatus(func(*Snapshot) { f.fetched = batch })
		})
	}
	wg.Wait()
}

// readAnchors stops at a file that is no anchor, and does not pass it: it may have been damaged only on the way.
func (l *Log) readAnchors(ctx context.Context, location string, batch *anchorBatch, room int) error {
	folder, err := l.reach(location)
	if err != nil {
		if _, missing := os.Stat(location); missing != nil {
			return missing
		}
		return errors.New("it is a file; name the folder that holds the anchors")
	}
	t := &batch.tally
	if t.Read > 0 {
		last, err := readAnchor(ctx, folder, t.Read)
		if errors.Is(err, fs.ErrNotExist) || (err == nil && anchorID(last) != t.Last) {
			*t = anchorTally{}
		} else if err != nil {
			return err
		}
	}
	for range room {
		a, err := readAnchor(ctx, folder, t.Read+1)
		if errors.Is(err, fs.ErrNotExist) {
			break
		} else if err != nil {
			return err
		}
		t.Read, t.Last = t.Read+1, anchorID(a)
		if _, err := a.Verify(l.policy, l.config.Anchors.Keys); err == nil {
			t.Anchored = a.Time()
		} else {
			t.Unverified, t.Flaw = t.Unverified+1, fmt.Sprintf("%s: %v", anchor.FileName(t.Read), err)
		}
		// The log's signature binds it, whatever Rekor's record is worth. Nothing else does.
		if c, err := l.policy.OpenSigned([]byte(a.Checkpoint)); err == nil {
			t.Signed, t.Size = true, c.Size
			batch.checkpoints = append(batch.checkpoints, undecided{c.Note, c.Size, batch.at})
		}
	}
	return nil
}

func readAnchor(ctx context.Context, folder log.Source, n uint64) (*anchor.Anchor, error) {
	name := anchor.FileName(n)
	data, err := folder.ReadFile(ctx, name, anchor.MaxSize)
	if errors.Is(err, log.ErrUnreachable) {
		return nil, noAnswer(err)
	} else if err != nil {
		return nil, err
	}
	a, err := anchor.Parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return a, nil
}

func anchorID(a *anchor.Anchor) entry.Hash { return sha256.Sum256([]byte(a.Checkpoint)) }
