package server

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"slices"

	flog "github.com/transparency-dev/formats/log"
	"github.com/transparency-dev/tessera/api/layout"
	"golang.org/x/mod/sumdb/note"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/logstate"
	"github.com/rollcall-log/rollcall/log"
	"github.com/rollcall-log/rollcall/log/internal/tile"
	"github.com/rollcall-log/rollcall/policy"
)

// signedPath holds the last checkpoint that the log signed, whether or not anyone cosigned it.
const signedPath = logstate.Signed

const restoreAdvice = "restore its storage from a complete, newest copy"

// A candidate is a checkpoint with the log's signature alone.
type candidate struct {
	note []byte
	tree *log.Tree
}

func (c candidate) size() uint64 { return c.tree.Head().Size }

func signHead(signer note.Signer, head entry.Head, others ...note.Signer) ([]byte, error) {
	text := flog.Checkpoint{Origin: signer.Name(), Size: head.Size, Hash: head.Root[:]}.Marshal()
	return note.Sign(&note.Note{Text: string(text)}, append([]note.Signer{signer}, others...)...)
}

func (cfg Config) otherSigners() []note.Signer {
	if cfg.SecondSigner == nil {
		return nil
	}
	return []note.Signer{cfg.SecondSigner}
}

// checkKey tries each key on the empty tree, which every log extends.
func checkKey(cfg Config) error {
	if _, err := cfg.Policy.Origin(); err != nil {
		return err
	}
	for _, signer := range append(cfg.otherSigners(), cfg.Signer) {
		signed, err := signHead(signer, entry.Head{Root: tile.Fold(nil)})
		if err != nil {
			return fmt.Errorf("sign with the log's key: %w", err)
		}
		if _, err := cfg.Policy.OpenSigned(signed); err != nil {
			return fmt.Errorf("the log policy does not list the key %s+%08x; put its verifier key on a log line, or use the key that is there",
				signer.Name(), signer.KeyHash())
		}
	}
	return nil
}

// readNote returns a stored checkpoint, or nil if there is none.
func (l *Log) readNote(ctx context.Context, path string) ([]byte, error) {
	signed, err := l.store.ReadFile(ctx, path, policy.MaxCheckpointSize)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return signed, err
}

// openStored checks the log's signature on a stored checkpoint, if there is one.
func (l *Log) openStored(path string, signed []byte) (*policy.Checkpoint, error) {
	if signed == nil {
		return nil, nil
	}
	c, err := l.cfg.Policy.OpenSigned(signed)
	if err != nil {
		return nil, fmt.Errorf("its file %s is another log's or is damaged; name other storage or, "+
			"after a change of key, keep the old key in the log policy: %w", path, err)
	}
	return c, nil
}

// resume holds what is stored to the checkpoints of earlier runs, and signs it.
func (l *Log) resume(ctx context.Context) (candidate, error) {
	signed, err := l.readNote(ctx, layout.CheckpointPath)
	if err != nil {
		return candidate{}, err
	}
	served, err := l.openStored(layout.CheckpointPath, signed)
	if err != nil {
		return candidate{}, err
	}
	var earlier []entry.Head
	if l.served.Store(served); served != nil {
		earlier = append(earlier, served.Head)
	}
	atStart := uint64(math.MaxUint64)
	c, err := l.sign(ctx, earlier, func(recorded uint64) (uint64, error) {
		// The size is read last, since other front ends may be moving everything forward.
		size, err := l.store.Size(ctx)
		// Once one of them has signed enough, that will do: a newcomer could lose the race to sign again and again.
		if atStart = min(atStart, size); recorded >= atStart {
			size = min(size, recorded)
		}
		return size, err
	})
	if err == nil {
		l.size.Store(c.size())
	}
	return c, err
}

// sign makes the checkpoint of the size that choose picks, given that of the last one signed. It is on record
// before anyone sees it, so that the log never signs two that no proof can link, however many front ends it has.
func (l *Log) sign(ctx context.Context, earlier []entry.Head, choose func(recorded uint64) (uint64, error)) (c candidate, err error) {
	var refusal error
	attempt := func(old []byte) error {
		recorded, err := l.openStored(signedPath, old)
		if err != nil {
			return err
		}
		heads, last := slices.Clone(earlier), uint64(0)
		if recorded != nil {
			heads, last = append(heads, recorded.Head), recorded.Size
		}
		size, err := choose(last)
		if err != nil {
			return err
		}
		if c.tree, err = l.checkedTree(ctx, size, slices.Compact(heads)); temporary(err) {
			return err
		} else if err != nil {
			return fmt.Errorf("what is stored cannot be signed; %s: %w", restoreAdvice, err)
		}
		if c.note, err = signHead(l.cfg.Signer, c.tree.Head(), l.cfg.otherSigners()...); err != nil {
			return fmt.Errorf("sign a checkpoint: %w", err)
		}
		return nil
	}
	err = l.store.Update(ctx, signedPath, func(old []byte) ([]byte, error) {
		if refusal = attempt(old); refusal != nil || bytes.Equal(old, c.note) {
			return nil, refusal
		}
		return c.note, nil
	})
	if err != nil {
		return candidate{}, cmp.Or(refusal, fmt.Errorf("record a signed checkpoint: %w", err))
	}
	return c, nil
}

// checkedTree returns the stored tree if it extends the earlier heads, and its new leaves match its hashes.
// The back end builds on what it reads from disk, so a flipped bit would otherwise be signed for good.
func (l *Log) checkedTree(ctx context.Context, size uint64, earlier []entry.Head) (*log.Tree, error) {
	for _, head := range earlier {
		if head.Size > size {
			return nil, fmt.Errorf("it has %d entries, but the log has signed a checkpoint of %d", size, head.Size)
		}
	}
	root, err := l.storedRoot(ctx, size)
	if err != nil {
		return nil, err
	}
	tree := log.NewTree(l.store, entry.Head{Size: size, Root: root})
	var checked uint64
	for _, head := range earlier {
		if root, err := tree.RootAt(ctx, head.Size); temporary(err) {
			return nil, err
		} else if err != nil || root != head.Root {
			// Only a root that was signed can tell which file has changed.
			if _, named := log.NewTree(l.store, head).RootAt(ctx, head.Size); named != nil {
				err = named
			}
			return nil, errors.Join(fmt.Errorf("it does not extend the checkpoint of size %d that the log has signed", head.Size), err)
		}
		checked = max(checked, head.Size)
	}
	for n := checked / tile.Width; n*tile.Width < size; n++ {
		if _, err := tree.Bundle(ctx, n); err != nil {
			return nil, err
		}
	}
	return tree, nil
}

func (l *Log) storedRoot(ctx context.Context, size uint64) (entry.Hash, error) {
	var edge tile.Edge
	for level := range edge {
		id := tile.Last(uint64(level), size)
		if id.Width == 0 {
			continue
		}
		file := id
		data, err := l.store.ReadFile(ctx, file.Path(), file.MaxSize())
		if errors.Is(err, fs.ErrNotExist) && l.shared {
			// Other front ends may have filled the tile since, and removed its parts.
			file.Width = tile.Width
			data, err = l.store.ReadFile(ctx, file.Path(), file.MaxSize())
		}
		if errors.Is(err, fs.ErrNotExist) {
			return entry.Hash{}, &log.TileError{Path: id.Path(), Missing: true}
		} else if err != nil {
			return entry.Hash{}, err
		}
		hashes, ok := file.Split(data)
		if !ok {
			return entry.Hash{}, &log.TileError{Path: file.Path()}
		}
		edge[level] = tile.New(hashes[:id.Width])
	}
	return edge.Root(), nil
}
