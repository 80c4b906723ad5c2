package server

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	flog "github.com/transparency-dev/formats/log"
	"github.com/transparency-dev/tessera/api/layout"
	"golang.org/x/mod/sumdb/note"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/log"
	"github.com/rollcall-log/rollcall/log/internal/tile"
	"github.com/rollcall-log/rollcall/policy"
)

// signedPath holds the last checkpoint that the log signed, whether or not anyone cosigned it.
const signedPath = stateDir + "/rollcall-signed.v1"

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

// resume holds what is stored to the checkpoints of earlier runs, and signs it.
func (l *Log) resume(ctx context.Context) (candidate, error) {
	var earlier []entry.Head
	for _, path := range []string{layout.CheckpointPath, signedPath} {
		signed, err := l.store.ReadFile(ctx, path, policy.MaxCheckpointSize)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return candidate{}, err
		}
		c, err := l.cfg.Policy.OpenSigned(signed)
		if err != nil {
			return candidate{}, fmt.Errorf("its file %s is another log's or is damaged; name another folder or, "+
				"after a change of key, keep the old key in the log policy: %w", path, err)
		}
		if earlier = append(earlier, c.Head); path == layout.CheckpointPath {
			l.served.Store(c)
		}
	}
	size, err := l.store.Size(ctx)
	if err != nil {
		return candidate{}, err
	}
	l.size.Store(size)
	return l.sign(ctx, size, earlier...)
}

// sign makes the checkpoint of the first size leaves. It is on record before anyone sees it, so that the log
// never signs two that no proof can link.
func (l *Log) sign(ctx context.Context, size uint64, earlier ...entry.Head) (candidate, error) {
	tree, err := l.checkedTree(ctx, size, earlier)
	if err != nil {
		return candidate{}, fmt.Errorf("what is stored cannot be signed; restore the folder from a complete copy: %w", err)
	}
	signed, err := signHead(l.cfg.Signer, tree.Head(), l.cfg.otherSigners()...)
	if err != nil {
		return candidate{}, fmt.Errorf("sign a checkpoint: %w", err)
	}
	if err := l.store.Save(ctx, signedPath, signed); err != nil {
		return candidate{}, fmt.Errorf("record a signed checkpoint: %w", err)
	}
	return candidate{signed, tree}, nil
}

// checkedTree returns the stored tree if it extends the earlier heads, and its new leaves match its hashes.
// The back end builds on what it reads from disk, so a flipped bit would otherwise be signed for good.
func (l *Log) checkedTree(ctx context.Context, size uint64, earlier []entry.Head) (*log.Tree, error) {
	root, err := l.storedRoot(ctx, size)
	if err != nil {
		return nil, err
	}
	tree := log.NewTree(l.store, entry.Head{Size: size, Root: root})
	var checked uint64
	for _, head := range earlier {
		if head.Size > size {
			return nil, fmt.Errorf("it has %d entries, but the log has signed a checkpoint of %d", size, head.Size)
		}
		if root, err := tree.RootAt(ctx, head.Size); err != nil || root != head.Root {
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
		data, err := l.store.ReadFile(ctx, id.Path(), id.MaxSize())
		if err != nil {
			return entry.Hash{}, err
		}
		hashes, ok := id.Split(data)
		if !ok {
			return entry.Hash{}, &log.TileError{Path: id.Path()}
		}
		edge[level] = tile.New(hashes)
	}
	return edge.Root(), nil
}
