package mirror

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strconv"

	"github.com/transparency-dev/tessera/api/layout"

	"github.com/rollcall-log/rollcall/internal/logstate"
	"github.com/rollcall-log/rollcall/policy"
)

// maxRecordSize has room for a line with a count, and a checkpoint.
const maxRecordSize = 32 + policy.MaxCheckpointSize

// A state is what a copy holds. A new copy has neither checkpoint, and one that was made by hand has no target.
type state struct {
	// published is what readers see. target is what the last round set out to copy, and extends it.
	published, target *policy.Checkpoint
	// done counts the entries whose full tiles and bundles are durable. At the target's size, all its files are.
	done uint64
}

// checkpoints returns the different ones, the smaller first.
func (s state) checkpoints() (all []*policy.Checkpoint) {
	if s.published != nil {
		all = append(all, s.published)
	}
	if s.target != nil && (s.published == nil || s.target.Head != s.published.Head) {
		all = append(all, s.target)
	}
	return all
}

func (j Job) record(ctx context.Context, target *policy.Checkpoint, done uint64) error {
	return j.To.Put(ctx, logstate.Mirror, fmt.Appendf(nil, "%d\n%s", done, target.Note))
}

func (j Job) readState(ctx context.Context) (s state, err error) {
	signed, err := j.To.ReadFile(ctx, layout.CheckpointPath, policy.MaxCheckpointSize)
	if err == nil {
		s.published, err = j.openStored(layout.CheckpointPath, signed)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return s, err
	}
	record, err := j.To.ReadFile(ctx, logstate.Mirror, maxRecordSize)
	if errors.Is(err, fs.ErrNotExist) {
		return s, nil
	} else if err != nil {
		return s, err
	}
	count, signed, _ := bytes.Cut(record, []byte("\n"))
	if s.target, err = j.openStored(logstate.Mirror, signed); err != nil {
		return s, err
	}
	if s.done, err = strconv.ParseUint(string(count), 10, 64); err != nil || s.done > s.target.Size || string(count) != strconv.FormatUint(s.done, 10) {
		return s, fmt.Errorf("the destination's file %s is damaged; restore it, or copy into an empty destination", logstate.Mirror)
	}
	return s, nil
}

// openStored asks for no quorum, since the policy's may have changed since the checkpoint was accepted.
func (j Job) openStored(path string, signed []byte) (*policy.Checkpoint, error) {
	c, err := j.Trust.OpenSigned(signed)
	if err != nil {
		// The cause is not wrapped: it is the destination that is wrong, and no check of the log has failed.
		return nil, fmt.Errorf("the destination holds another log, or its file %s is damaged (%s); name an empty one or, "+
			"after a change of key, keep the old key in the policy", path, err.Error())
	}
	return c, nil
}
