package testkit

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"strings"
	"sync"

	"github.com/rollcall-log/rollcall/log"
	"github.com/rollcall-log/rollcall/log/storage"
)

// Shared is a back end in memory, for tests of several front ends that need no outside program.
type Shared struct {
	mu    sync.Mutex
	tree  *Log
	files Files
}

// NewShared returns empty storage.
func NewShared() *Shared { return &Shared{tree: NewLog(1), files: Files{}} }

// Backup returns a function that puts the storage back as it is now.
func (s *Shared) Backup() (restore func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	leaves, files := s.tree.Leaves[:len(s.tree.Leaves):len(s.tree.Leaves)], maps.Clone(s.files)
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.tree, s.files = NewLog(1), files
		for _, leaf := range leaves {
			s.tree.Append(leaf)
		}
	}
}

// Connect returns one front end's way to the storage.
func (s *Shared) Connect() *Connection { return &Connection{shared: s} }

// A Connection to shared storage can be cut.
type Connection struct {
	shared *Shared
	cut    bool // guarded by the mutex of shared
}

var _ storage.Backend = (*Connection)(nil)

// Cut makes every call fail, or no longer.
func (c *Connection) Cut(cut bool) {
	c.shared.mu.Lock()
	defer c.shared.mu.Unlock()
	c.cut = cut
}

func (c *Connection) do(ctx context.Context, action func(*Shared) error) error {
	c.shared.mu.Lock()
	defer c.shared.mu.Unlock()
	if c.cut || ctx.Err() != nil {
		return fmt.Errorf("%w: the storage is cut off", log.ErrUnreachable)
	}
	return action(c.shared)
}

// ReadFile ignores the limit.
func (c *Connection) ReadFile(ctx context.Context, path string, _ int) (data []byte, err error) {
	err = c.do(ctx, func(s *Shared) error {
		if data = s.files[path]; data == nil {
			return fs.ErrNotExist
		}
		return nil
	})
	return data, err
}

// Open returns a file that cannot seek, like one in a bucket.
func (c *Connection) Open(ctx context.Context, path string) (io.ReadCloser, int64, error) {
	data, err := c.ReadFile(ctx, path, 0)
	return io.NopCloser(bytes.NewReader(data)), int64(len(data)), err
}

// Size counts every leaf.
func (c *Connection) Size(ctx context.Context) (size uint64, err error) {
	err = c.do(ctx, func(s *Shared) error {
		size = s.tree.Head().Size
		return nil
	})
	return size, err
}

// Append gives the leaves their tiles at once.
func (c *Connection) Append(ctx context.Context, leaves [][]byte) ([][]byte, error) {
	if err := c.do(ctx, func(s *Shared) error {
		for _, leaf := range leaves {
			s.tree.Append(leaf)
		}
		for path, data := range s.tree.Files() {
			if strings.HasPrefix(path, "tile/") {
				s.files[path] = data
			}
		}
		return nil
	}); err != nil {
		return leaves, err
	}
	return nil, nil
}

// Update lets others in between its read and its write.
func (c *Connection) Update(ctx context.Context, path string, change func([]byte) ([]byte, error)) error {
	for swapped := false; !swapped; {
		var old []byte
		if err := c.do(ctx, func(s *Shared) error { old = s.files[path]; return nil }); err != nil {
			return err
		}
		data, err := change(old)
		if err != nil || data == nil {
			return err
		}
		if err := c.do(ctx, func(s *Shared) error {
			if swapped = bytes.Equal(s.files[path], old); swapped {
				s.files[path] = data
			}
			return nil
		}); err != nil {
			return err
		}
	}
	return nil
}

// Drain has nothing to wait for.
func (*Connection) Drain(context.Context) error { return nil }

// Close does nothing.
func (*Connection) Close() error { return nil }
