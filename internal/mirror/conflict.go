package mirror

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"path"

	"github.com/rollcall-log/rollcall/internal/exhibit"
	"github.com/rollcall-log/rollcall/policy"
)

// The files in a folder of evidence.
const (
	HeldFile    = "held.checkpoint"
	OfferedFile = "offered.checkpoint"
	ExhibitFile = "split-view.exhibit.json"
)

// A Conflict is a checkpoint of the source that does not extend one of the copy.
type Conflict struct {
	Held, Offered *policy.Checkpoint
	// Fork is set if they cannot both be true. Otherwise the source is behind, which proves nothing against the log.
	Fork bool
	// Evidence is the folder of the destination that keeps both, or "" if it could not be written.
	Evidence string
}

func (c *Conflict) Error() string {
	text := fmt.Sprintf("the source has only %d entries, and the copy has seen %d: it was rolled back, or is a stale cache or mirror",
		c.Offered.Size, c.Held.Size)
	if c.Fork {
		text = fmt.Sprintf("the log has signed two histories: the copy's, of %d entries (root %s), and the source's, of %d (root %s)",
			c.Held.Size, c.Held.Root.Short(), c.Offered.Size, c.Offered.Root.Short())
	}
	if c.Evidence == "" {
		return text + "; nothing was copied"
	}
	return text + "; nothing was copied, and the destination keeps the evidence in " + c.Evidence
}

func (j Job) refuseFork(ctx context.Context, offered *policy.Checkpoint, has state) error {
	for _, held := range has.checkpoints() {
		var fork *exhibit.Exhibit
		var err error
		switch {
		case offered.Size >= held.Size:
			if fork, err = exhibit.OfFork(ctx, j.From, offered, held); err != nil {
				return SourceError{err}
			}
		case held == has.published: // The other's tiles may not be there yet.
			if fork, err = exhibit.OfFork(ctx, j.To, held, offered); err != nil {
				return inCopy(err)
			}
		}
		if fork == nil {
			continue
		}
		proof, err := fork.Marshal()
		if err != nil {
			return err
		}
		name := sha256.Sum256(fmt.Append(nil, held.Head, offered.Head))
		return j.keep(ctx, &Conflict{Held: held, Offered: offered, Fork: true}, fmt.Sprintf("fork-%d-%x", held.Size, name[:8]), proof)
	}
	return nil
}

func (j Job) refuseRollback(ctx context.Context, offered *policy.Checkpoint, has state) error {
	for _, held := range has.checkpoints() {
		if offered.Size < held.Size {
			// One pair for each size of the copy, so that a source cannot fill the disk with old checkpoints.
			return j.keep(ctx, &Conflict{Held: held, Offered: offered}, fmt.Sprintf("rollback-%d", held.Size), nil)
		}
	}
	return nil
}

// keep stores a conflict, unless its folder is complete already, and returns it.
func (j Job) keep(ctx context.Context, c *Conflict, name string, proof []byte) error {
	dir := path.Join("evidence", name)
	_, err := j.To.ReadFile(ctx, path.Join(dir, OfferedFile), policy.MaxCheckpointSize)
	if errors.Is(err, fs.ErrNotExist) {
		if err = j.To.Put(ctx, path.Join(dir, HeldFile), c.Held.Note); err == nil && proof != nil {
			err = j.To.Put(ctx, path.Join(dir, ExhibitFile), proof)
		}
		if err == nil {
			err = j.To.Put(ctx, path.Join(dir, OfferedFile), c.Offered.Note)
		}
	}
	if err != nil {
		return fmt.Errorf("%w, and the evidence could not be stored: %w\nheld:\n%s\noffered:\n%s", c, err, c.Held.Note, c.Offered.Note)
	}
	c.Evidence = dir
	return c
}
