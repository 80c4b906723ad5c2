package exhibit

import (
	"context"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/log"
	"github.com/rollcall-log/rollcall/monitor/audit"
	"github.com/rollcall-log/rollcall/policy"
)

// OfFork returns the exhibit of two checkpoints that cannot both be true, or nil if the larger extends the smaller.
// The source has the tiles of the larger, and is not read if their sizes are equal.
func OfFork(ctx context.Context, source log.Source, larger, smaller *policy.Checkpoint) (*Exhibit, error) {
	x := &Exhibit{Format: format, Code: audit.SplitView, Checkpoint: string(larger.Note), Other: string(smaller.Note)}
	root := larger.Root
	if smaller.Size != larger.Size {
		tree := log.NewTree(source, larger.Head)
		var err error
		if root, err = tree.RootAt(ctx, smaller.Size); err != nil {
			return nil, err
		}
		path, err := tree.ConsistencyProof(ctx, smaller.Size)
		if err != nil {
			return nil, err
		}
		x.Prefixes = []Prefix{{entry.Head{Size: smaller.Size, Root: root}, path}}
	}
	if root == smaller.Root {
		return nil, nil
	}
	return x, nil
}
