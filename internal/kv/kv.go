// Package kv is an ordered key-value store on disk.
package kv

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"slices"
	"syscall"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// A Store is safe for concurrent use. Once its disk has been full, writing and closing fail with [syscall.ENOSPC],
// and its folder stays locked until the process ends.
type Store struct {
	db  *pebble.DB
	dir string
	// full is closed when the disk is.
	full chan struct{}
}

// Open opens or creates the store in dir. A second process is refused.
func Open(dir string) (*Store, error) { return open(dir, vfs.Default) }

func open(dir string, disk vfs.FS) (*Store, error) {
	// Pebble deletes files whose names look like its own, and LOCK is the first that it makes.
	if files, _ := os.ReadDir(dir); len(files) > 0 && !slices.ContainsFunc(files, func(f os.DirEntry) bool { return f.Name() == "LOCK" }) {
		return nil, fmt.Errorf("%s holds other files than an index; name a new or empty folder", dir)
	}
	s := &Store{dir: dir, full: make(chan struct{})}
	// Pebble must not learn of a full disk: it would panic, end the process or retry for ever. It is left waiting.
	disk = vfs.OnDiskFull(disk, func() {
		close(s.full)
		select {}
	})
	options := &pebble.Options{FS: disk, Logger: logger{}}
	// Most keys that are asked for are absent. The other levels inherit this.
	options.Levels[0].FilterPolicy = bloom.FilterPolicy(10)
	if err := s.unlessFull(func() (err error) {
		if s.db, err = pebble.Open(dir, options); err != nil {
			return fmt.Errorf("open the index in %s (is another process using it?): %w", dir, err)
		}
		return nil
	}); err != nil {
		return nil, err
	}
	return s, nil
}

// unlessFull waits for work that writes, and abandons it if the disk fills.
func (s *Store) unlessFull(work func() error) error {
	done := make(chan error, 1)
	select {
	case <-s.full:
	default:
		go func() { done <- work() }()
	}
	select {
	case err := <-done:
		return err
	case <-s.full:
		return fmt.Errorf("write the index in %s: %w; make room, and start again", s.dir, syscall.ENOSPC)
	}
}

// Close flushes and closes the store.
func (s *Store) Close() error { return s.unlessFull(s.db.Close) }

// Get returns the value of a key, or nil if it has none.
func (s *Store) Get(key string) ([]byte, error) {
	value, closer, err := s.db.Get([]byte(key))
	if errors.Is(err, pebble.ErrNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer closer.Close()
	return bytes.Clone(value), nil
}

// Scan visits, in order, the keys with a prefix that are not below from, until visit returns false.
// The value is valid only during the call.
func (s *Store) Scan(prefix, from string, visit func(key string, value []byte) bool) error {
	it, err := s.db.NewIter(nil)
	if err != nil {
		return err
	}
	// Pebble's checks under the race detector cannot seek to an empty key, and there is none.
	for ok := it.SeekGE([]byte(max(prefix, from, "\x00"))); ok && bytes.HasPrefix(it.Key(), []byte(prefix)); ok = it.Next() {
		if !visit(string(it.Key()), it.Value()) {
			break
		}
	}
	return it.Close()
}

// Write stores all the values or none. A crash may lose the latest writes, but only whole and in order.
func (s *Store) Write(values map[string][]byte) error { return s.write(values, nil, pebble.NoSync) }

// Commit stores the values and removes the other keys, all or none. When it returns nil, that survives a power cut.
func (s *Store) Commit(values map[string][]byte, remove ...string) error {
	return s.write(values, remove, pebble.Sync)
}

func (s *Store) write(values map[string][]byte, remove []string, options *pebble.WriteOptions) error {
	batch := s.db.NewBatch()
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if err := batch.Set([]byte(key), values[key], nil); err != nil {
			return err
		}
	}
	for _, key := range remove {
		if err := batch.Delete([]byte(key), nil); err != nil {
			return err
		}
	}
	return s.unlessFull(func() error {
		defer batch.Close()
		return batch.Commit(options)
	})
}

// logger drops Pebble's routine messages.
type logger struct{}

func (logger) Infof(string, ...any) {}

func (logger) Errorf(format string, args ...any) {
	slog.Error("index", "error", fmt.Sprintf(format, args...))
}

func (logger) Fatalf(format string, args ...any) { pebble.DefaultLogger.Fatalf(format, args...) }
