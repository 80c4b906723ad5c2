package monitor

import (
	"context"
	"fmt"
	"slices"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/log"
	"github.com/rollcall-log/rollcall/monitor/audit"
	"github.com/rollcall-log/rollcall/policy"
)

// A Reading is an audit at one moment.
type Reading struct {
	Auditor *audit.Auditor
	// View is what to report on. If that is a proper prefix of the log, its checkpoint has only a head, and no note.
	View audit.View
	// Checkpoint is signed by the log and covers all that was audited, and Tree is the log at that checkpoint.
	// Both may be kept after the reading. They are nil if the log has shown no checkpoint with its signature.
	Checkpoint *policy.Checkpoint
	Tree       *log.Tree
	// Obstacle is why the checkpoint fails the policy, or the [*log.TileError] at which the audit stopped, or nil.
	Obstacle error
}

func (r Reading) obstructed(cause error, format string, args ...any) Reading {
	r.Obstacle = cause
	r.View.Obstacles = append(slices.Clip(r.View.Obstacles), fmt.Sprintf(format, args...))
	return r
}

// prefix narrows the view to the first entries. Their root is proved against the checkpoint.
func (r Reading) prefix(ctx context.Context, size uint64) (Reading, error) {
	if size == r.Checkpoint.Size {
		return r, nil
	}
	root, err := r.Tree.RootAt(ctx, size)
	r.View.Checkpoint = &policy.Checkpoint{Origin: r.Checkpoint.Origin, Head: entry.Head{Size: size, Root: root}}
	return r, err
}

// comparedWith adds checkpoints seen elsewhere to the view. The rules cannot judge one that lies beyond the prefix,
// so it is held against the whole log here.
func (r Reading) comparedWith(ctx context.Context, elsewhere []*policy.Checkpoint) Reading {
	for _, c := range elsewhere {
		if r.Checkpoint == nil || c.Size <= r.View.Checkpoint.Size || c.Size > r.Checkpoint.Size {
			r.View.Elsewhere = append(r.View.Elsewhere, c)
			continue
		}
		if root, err := r.Tree.RootAt(ctx, c.Size); err != nil {
			r = r.obstructed(r.Obstacle, "The checkpoint of size %d seen elsewhere could not be compared with the log: %v.", c.Size, err)
		} else if root != c.Root {
			r = r.obstructed(r.Obstacle, "The log signed two histories: its checkpoint of size %d that was seen elsewhere "+
				"is not part of this one. That lies beyond this prefix, so audit the whole log for the finding.", c.Size)
		}
	}
	return r
}
