package monitor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"sync"

	"github.com/rollcall-log/rollcall/internal/kv"
	"github.com/rollcall-log/rollcall/log"
	"github.com/rollcall-log/rollcall/monitor/audit"
	"github.com/rollcall-log/rollcall/policy"
)

// checkpointKey holds a checkpoint that covers all that the saved audit has read.
const checkpointKey = "monitor/checkpoint"

var (
	// ErrShortLog means that the log's checkpoint covers fewer entries than are needed.
	ErrShortLog = errors.New("the log is too short")
	// ErrPastSize means that an audit has already read more entries than were asked for. It cannot go back.
	ErrPastSize = errors.New("the saved audit has read past that size")
)

// A DivergedError says that the log cannot be shown to extend the one that an audit has read.
type DivergedError struct {
	// Shown is nil if the log showed no checkpoint with its signature.
	Saved, Shown *policy.Checkpoint
	// Cause says why the two could not be compared. It is nil if they were, and the log has signed two histories.
	Cause error
}

func (e *DivergedError) Error() string {
	if e.Cause != nil {
		return fmt.Sprintf("the log cannot be shown to extend its checkpoint of size %d: %v", e.Saved.Size, e.Cause)
	}
	return fmt.Sprintf("the log does not extend its checkpoint of size %d", e.Saved.Size)
}

func (e *DivergedError) Unwrap() error { return e.Cause }

// A Follower keeps an audit of one log in a folder, and advances it as the log grows. It is safe for concurrent use.
type Follower struct {
	policy    *policy.Policy
	later     *policy.Policy // may be nil
	source    log.Source
	store     *kv.Store
	temporary string

	// advancing is held for a whole Advance, and mu only for a bundle at a time, so that readers get a turn.
	// Changing now takes both.
	advancing, mu sync.Mutex
	now           Reading
	elsewhere     []*policy.Checkpoint
	closed        bool
}

// Follow starts an audit in an empty folder, or resumes the one that it holds. If dir is "", the audit lasts only
// until [Follower.Close]. It reads nothing from the log yet.
func Follow(p *policy.Policy, source log.Source, dir string) (*Follower, error) {
	return follow(p, nil, source, dir)
}

func follow(p, later *policy.Policy, source log.Source, dir string) (f *Follower, err error) {
	f = &Follower{policy: p, later: later, source: source}
	if dir == "" {
		if dir, err = os.MkdirTemp("", "rollcall-audit-"); err != nil {
			return nil, err
		}
		f.temporary = dir
	}
	if f.store, err = kv.Open(dir); err != nil {
		return nil, errors.Join(err, os.RemoveAll(f.temporary))
	}
	if err := f.resume(); err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w; use another folder, or delete this one", dir, err), f.Close())
	}
	return f, nil
}

func (f *Follower) resume() (err error) {
	if f.now.Auditor, err = audit.New(f.policy, f.store); err != nil {
		return err
	}
	signed, err := f.store.Get(checkpointKey)
	if signed == nil || err != nil {
		return err
	}
	saved := f.open(signed)
	if saved.Checkpoint == nil {
		return fmt.Errorf("%w: %w", audit.ErrOtherAudit, saved.Obstacle)
	}
	saved.Auditor = f.now.Auditor
	f.now = saved
	return nil
}

// Close waits for readers and for [Follower.Advance], and releases the folder.
func (f *Follower) Close() error {
	f.advancing.Lock()
	defer f.advancing.Unlock()
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed {
		return nil
	}
	f.closed = true
	return errors.Join(f.store.Close(), os.RemoveAll(f.temporary))
}

// Advance audits up to the log's newest checkpoint or, unless size is 0, the first size entries under it. It calls
// progress, which may be nil, before it starts and after each bundle.
//
// A checkpoint that fails the policy, or a tile that is wrong, is no error but a [Reading.Obstacle]. If the log
// does not extend what was audited, the error is a [*DivergedError] and the audit is left as it was. After any
// error, Advance may be called again.
func (f *Follower) Advance(ctx context.Context, size uint64, progress func(done, total uint64)) error {
	f.advancing.Lock()
	defer f.advancing.Unlock()
	if f.closed {
		return fs.ErrClosed
	}
	next, err := f.newest(ctx)
	if err != nil {
		return err
	}
	if err := f.checkExtends(ctx, next); err != nil {
		return err
	}
	next.Auditor = f.now.Auditor
	if next.Checkpoint == nil {
		f.publish(next)
		return nil
	}
	switch {
	case size == 0:
		size = next.Checkpoint.Size
	case size > next.Checkpoint.Size:
		return fmt.Errorf("%w: it shows %d entries, and %d were asked for", ErrShortLog, next.Checkpoint.Size, size)
	case size < next.Auditor.Size():
		return ErrPastSize
	}
	if f.now.Checkpoint == nil || !slices.Equal(f.now.Checkpoint.Note, next.Checkpoint.Note) {
		if err := f.store.Write(map[string][]byte{checkpointKey: next.Checkpoint.Note}); err != nil {
			return err
		}
	}
	err = f.readUpTo(ctx, next, size, progress)
	if tileErr, ok := errors.AsType[*log.TileError](err); ok {
		next.Auditor = f.now.Auditor
		f.publish(next.obstructed(tileErr, "The audit stopped after %d of %d entries: %v.", next.Auditor.Size(), size, tileErr))
		return nil
	}
	return err
}

// newest returns what the log's checkpoint shows.
func (f *Follower) newest(ctx context.Context) (Reading, error) {
	signed, err := log.ReadCheckpoint(ctx, f.source)
	if errors.Is(err, fs.ErrNotExist) {
		return Reading{}.obstructed(err, "The log has no checkpoint: check that the location is right."), nil
	} else if err != nil {
		return Reading{}, err
	}
	return f.open(signed), nil
}

func (f *Follower) open(signed []byte) (r Reading) {
	c, err := f.policy.Open(signed)
	if err != nil && f.later != nil {
		if vouched, laterErr := f.later.Open(signed); laterErr == nil && vouched.Origin == f.policy.Origin {
			c, err = vouched, nil
		}
	}
	if err != nil {
		r = r.obstructed(err, "The log's checkpoint fails the policy: %v.", err)
		// Without witnesses there is no claim, but the log can still be held to what it signed.
		if c, _ = f.policy.OpenSigned(signed); c == nil {
			return r
		}
	}
	if r.Tree = f.now.Tree; r.Tree == nil || r.Tree.Head() != c.Head {
		r.Tree = log.NewTree(f.source, c.Head)
	}
	r.Checkpoint, r.View.Checkpoint, r.View.Tree = c, c, r.Tree
	return r
}

func (f *Follower) checkExtends(ctx context.Context, next Reading) error {
	saved, shown := f.now.Checkpoint, next.Checkpoint
	diverged := &DivergedError{Saved: saved, Shown: shown}
	switch {
	case saved == nil:
		return nil
	case shown == nil:
		diverged.Cause = next.Obstacle
	case shown.Head == saved.Head:
		return nil
	case shown.Size < saved.Size:
		diverged.Cause = fmt.Errorf("%w: it now shows %d entries", ErrShortLog, shown.Size)
	case shown.Size > saved.Size:
		root, err := next.Tree.RootAt(ctx, saved.Size)
		if _, damaged := errors.AsType[*log.TileError](err); !damaged && (err != nil || root == saved.Root) {
			return err
		}
		diverged.Cause = err
	}
	return diverged
}

// readUpTo leaves readers a true reading of some prefix after every bundle.
func (f *Follower) readUpTo(ctx context.Context, next Reading, size uint64, progress func(done, total uint64)) error {
	take := func(leaves audit.Parsed) error {
		done := next.Auditor.Size() + uint64(leaves.Len())
		step, err := next.prefix(ctx, done)
		if err == nil {
			err = f.append(ctx, step, leaves)
		}
		if err == nil && progress != nil {
			progress(done, size)
		}
		return err
	}
	// This makes next's checkpoint the one that later ones must extend, as it is on disk.
	if err := take(audit.Parsed{}); err != nil {
		return err
	}
	for leaves, err := range leavesBetween(ctx, f.policy.Origin, next.Tree, next.Auditor.Size(), size) {
		if err == nil {
			err = take(leaves)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (f *Follower) append(ctx context.Context, step Reading, leaves audit.Parsed) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if leaves.Len() > 0 {
		if err := step.Auditor.AppendParsed(ctx, step.Tree, leaves); err != nil {
			// The auditor's memory is now ahead of its store.
			again, reopenErr := audit.New(f.policy, f.store)
			if reopenErr != nil {
				return reopenErr
			}
			f.now.Auditor = again
			return err
		}
	}
	f.now = step
	return nil
}

func (f *Follower) publish(r Reading) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.now = r
}

// Compare sets the checkpoints seen by other routes, which readings hold against the log from now on.
func (f *Follower) Compare(elsewhere []*policy.Checkpoint) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.elsewhere = slices.Clone(elsewhere)
}

// Read lends the audit to read, which must not append to it, keep the auditor, or call the follower. The audit
// stands still meanwhile. While it is being advanced, a reading is of the prefix audited so far.
func (f *Follower) Read(ctx context.Context, read func(Reading) error) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed {
		return fs.ErrClosed
	}
	return read(f.now.comparedWith(ctx, f.elsewhere))
}

// Report sums up what has been audited.
func (f *Follower) Report(ctx context.Context) (report *audit.Report, err error) {
	err = f.Read(ctx, func(r Reading) error {
		report, err = r.Auditor.Report(ctx, r.View)
		return err
	})
	return report, err
}
