// Package mirror copies a log, and stores nothing that it has not verified against a witnessed checkpoint.
//
// A round records its checkpoint before it writes a tile, and every later round must extend that. So even the
// files of a round that was killed belong to the one history. The checkpoint is published last.
package mirror

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/transparency-dev/tessera/api/layout"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/log"
	"github.com/rollcall-log/rollcall/policy"
)

// A Destination holds a copy. Whoever opens one has made sure that nobody else writes to it, and that no log has
// been served from it. Put and ReadFile must be safe for concurrent use.
type Destination interface {
	log.Source
	// Put durably creates or replaces a file, all at once.
	Put(ctx context.Context, path string, data []byte) error
	// RemoveAll removes the files in a folder that has no folders.
	RemoveAll(ctx context.Context, dir string) error
	// Fence keeps a log from starting on the copy, also after a crash, until Settle.
	Fence(ctx context.Context) error
	// Settle lets a log go on from a head whose files are all there.
	Settle(ctx context.Context, head entry.Head) error
	// Close releases the destination, and lifts no fence.
	Close() error
}

// Trust is a policy, or a log policy alone.
type Trust interface {
	Open(signed []byte) (*policy.Checkpoint, error)
	OpenSigned(signed []byte) (*policy.Checkpoint, error)
}

// A Job says what to copy, and where to.
type Job struct {
	From  log.Source
	To    Destination
	Trust Trust
	// Repair compares every file that the copy has with the source's, and replaces those that differ.
	Repair bool
	// Progress, if set, is told how many entries are durable.
	Progress func(done, total uint64)
}

// A Result is the state of a copy after a round.
type Result struct {
	Checkpoint *policy.Checkpoint
	// Copied counts the entries that the copy lacked, and Files the tiles and bundles that were written.
	Copied, Files uint64
}

// A SourceError means that the source gave no answer, or a bad one that proves nothing against the log.
type SourceError struct{ error }

func (e SourceError) Unwrap() error { return e.error }

// Run brings the copy up to the source's checkpoint. After an error the copy's checkpoint is as it was.
func (j Job) Run(ctx context.Context) (*Result, error) {
	has, err := j.readState(ctx)
	if err != nil {
		return nil, err
	}
	target, err := j.accept(ctx, has)
	if err != nil {
		return nil, err
	}
	if has.published != nil && has.published.Head == target.Head {
		// A cache may serve older cosignatures on the same tree.
		if ours, err := j.Trust.Open(has.published.Note); err == nil && ours.Time.After(target.Time) {
			target = ours
		}
	}
	if has.target == nil || has.target.Head != target.Head {
		if err := j.record(ctx, target, has.done); err != nil {
			return nil, err
		}
	}
	if has.published == nil || has.published.Head != target.Head {
		if err := j.To.Fence(ctx); err != nil {
			return nil, err
		}
	}
	files, err := j.copy(ctx, target, has.done)
	if err != nil {
		return nil, err
	}
	if err := j.publish(ctx, target, has); err != nil {
		return nil, err
	}
	return &Result{Checkpoint: target, Copied: target.Size - has.done, Files: files}, nil
}

// accept returns the source's checkpoint if it is witnessed, and extends all that the copy has.
func (j Job) accept(ctx context.Context, has state) (*policy.Checkpoint, error) {
	signed, err := log.ReadCheckpoint(ctx, j.From)
	if err != nil {
		return nil, SourceError{err}
	}
	// Honest witnesses refuse a fork, so it is looked for before their cosignatures are.
	offered, err := j.Trust.OpenSigned(signed)
	if err != nil {
		return nil, SourceError{err}
	}
	if err := j.refuseFork(ctx, offered, has); err != nil {
		return nil, err
	}
	if offered, err = j.Trust.Open(signed); err != nil {
		return nil, SourceError{err}
	}
	return offered, j.refuseRollback(ctx, offered, has)
}

func (j Job) publish(ctx context.Context, target *policy.Checkpoint, has state) error {
	// A log would build on the right edge, part of which may be from long ago.
	if target.Size > 0 {
		if _, err := log.NewTree(j.To, target.Head).Bundle(ctx, (target.Size-1)/layout.EntryBundleWidth); err != nil {
			return inCopy(err)
		}
	}
	if err := j.To.Settle(ctx, target.Head); err != nil {
		return err
	}
	if has.published != nil && bytes.Equal(has.published.Note, target.Note) {
		return nil
	}
	if err := j.To.Put(ctx, layout.CheckpointPath, target.Note); err != nil {
		return err
	}
	for _, earlier := range has.checkpoints() {
		if err := j.prune(ctx, earlier.Size, target.Size); err != nil {
			return err
		}
	}
	return nil
}

// inCopy keeps damage to the copy from being taken for the source's.
func inCopy(err error) error {
	if damage, ok := errors.AsType[*log.TileError](err); ok {
		return fmt.Errorf("the copy's own file %s is missing or damaged; run again with --repair", damage.Path)
	}
	return err
}
