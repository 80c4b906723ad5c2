package anchor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/gofrs/flock"

	"github.com/rollcall-log/rollcall/internal/durable"
	"github.com/rollcall-log/rollcall/internal/userfile"
	"github.com/rollcall-log/rollcall/policy"
)

const (
	lockFile = ".lock"
	// pendingFile holds a checkpoint from before Rekor sees it until its anchor is stored. So whatever fails in
	// between, each of our entries in Rekor comes to have a file that explains it.
	pendingFile = ".pending"
)

// ErrBehind means that the log shows less than is anchored, as a stale cache or a log that was rolled back does.
var ErrBehind = errors.New("the log is behind its last anchor")

// A Stored anchor is one in a recorder's folder.
type Stored struct {
	*Anchor
	Path       string
	Checkpoint *policy.Checkpoint
}

// A Recorder is the one writer of a folder of anchors. It is not safe for concurrent use.
type Recorder struct {
	dir    string
	policy *policy.Policy
	rekor  *Rekor
	// read returns the log's newest checkpoint, unverified.
	read func(context.Context) ([]byte, error)
	lock *flock.Flock

	number  uint64
	last    *Stored
	pending *policy.Checkpoint
}

// Open resumes the folder, or makes it. It contacts nobody.
func Open(dir string, p *policy.Policy, rekor *Rekor, read func(context.Context) ([]byte, error)) (*Recorder, error) {
	if err := durable.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	r := &Recorder{dir: dir, policy: p, rekor: rekor, read: read, lock: flock.New(filepath.Join(dir, lockFile))}
	if locked, err := r.lock.TryLock(); err != nil {
		return nil, err
	} else if !locked {
		return nil, fmt.Errorf(`another "rollcall anchor" is writing to %s; stop it, or name another folder`, dir)
	}
	if err := errors.Join(r.loadLast(), r.loadPending()); err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

func (r *Recorder) loadLast() error {
	numbers, err := Numbers(r.dir)
	if err != nil || len(numbers) == 0 {
		return err
	}
	for i, n := range numbers {
		if want := uint64(i + 1); n != want {
			return fmt.Errorf("%s lacks %s, and monitors stop at a gap; put the file back, or name a new folder", r.dir, FileName(want))
		}
	}
	r.number = uint64(len(numbers))
	last := &Stored{Path: filepath.Join(r.dir, FileName(r.number))}
	if last.Anchor, err = Load(last.Path); err != nil {
		return fmt.Errorf("%w; restore the file, or name a new folder", err)
	}
	if last.Checkpoint, err = last.Verify(r.policy, r.rekor.keys); err != nil {
		return fmt.Errorf("%s: %w; a folder is for one log, so name another or, after a change of keys, keep the old ones listed", last.Path, err)
	}
	r.last = last
	return nil
}

func (r *Recorder) loadPending() error {
	path := filepath.Join(r.dir, pendingFile)
	signed, err := userfile.Read(path, policy.MaxCheckpointSize)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	if r.last != nil && r.last.Anchor.Checkpoint == string(signed) {
		return durable.Remove(r.dir, pendingFile)
	}
	if r.pending, err = r.policy.Open(signed); err != nil {
		return fmt.Errorf("%s was waiting to be anchored: %w; delete the file to give it up", path, err)
	}
	return nil
}

// Close releases the folder.
func (r *Recorder) Close() error { return r.lock.Close() }

// Last returns the folder's newest anchor, or nil.
func (r *Recorder) Last() *Stored { return r.last }

// CatchUp anchors the checkpoint that an earlier attempt left, and then the log's newest unless its tree is that
// of the last anchor. It returns what it stored, even with an error.
func (r *Recorder) CatchUp(ctx context.Context) (stored []*Stored, err error) {
	if r.pending != nil {
		if stored, err = r.finish(ctx, stored); err != nil {
			return stored, err
		}
	}
	signed, err := r.read(ctx)
	if err != nil {
		return stored, fmt.Errorf("%w: %w", errUnread, err)
	}
	c, err := r.policy.Open(signed)
	switch {
	case err != nil:
		return stored, fmt.Errorf("the log's checkpoint is not fit to be anchored: %w", err)
	case r.last != nil && c.Head == r.last.Checkpoint.Head:
		return stored, nil
	case r.last != nil && c.Size < r.last.Checkpoint.Size:
		return stored, fmt.Errorf("%w: it shows %d entries, and %s has %d", ErrBehind, c.Size, r.last.Path, r.last.Checkpoint.Size)
	}
	// A checkpoint that conflicts with the last is anchored like any other: that keeps the evidence.
	if err := durable.WriteFile(filepath.Join(r.dir, pendingFile), signed, 0o644); err != nil {
		return stored, err
	}
	r.pending = c
	return r.finish(ctx, stored)
}

// finish anchors the pending checkpoint, and appends the result to stored.
func (r *Recorder) finish(ctx context.Context, stored []*Stored) ([]*Stored, error) {
	a, err := r.rekor.Record(ctx, r.pending.Note)
	if err != nil {
		return stored, err
	}
	data, err := a.Marshal()
	if err != nil {
		return stored, err
	}
	path := filepath.Join(r.dir, FileName(r.number+1))
	if err := durable.CreateFile(path, data, 0o644); err != nil {
		return stored, err
	}
	r.number, r.last, r.pending = r.number+1, &Stored{a, path, r.pending}, nil
	return append(stored, r.last), durable.Remove(r.dir, pendingFile)
}
