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

	"github.com/cockroachdb/pebble/v2"
)

// A Store is safe for concurrent use.
type Store struct{ db *pebble.DB }

// Open opens or creates the store in dir. A second process is refused.
func Open(dir string) (*Store, error) {
	// Pebble deletes files whose names look like its own, and LOCK is the first that it makes.
	if files, _ := os.ReadDir(dir); len(files) > 0 && !slices.ContainsFunc(files, func(f os.DirEntry) bool { return f.Name() == "LOCK" }) {
		return nil, fmt.Errorf("%s holds other files than an index; name a new or empty folder", dir)
	}
	db, err := pebble.Open(dir, &pebble.Options{Logger: logger{}})
	if err != nil {
		return nil, fmt.Errorf("open the index in %s (is another process using it?): %w", dir, err)
	}
	return &Store{db}, nil
}

// Close flushes and closes the store.
func (s *Store) Close() error { return s.db.Close() }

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
	defer batch.Close()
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
	return batch.Commit(options)
}

// logger drops Pebble's routine messages.
type logger struct{}

func (logger) Infof(string, ...any) {}

func (logger) Errorf(format string, args ...any) {
	slog.Error("index", "error", fmt.Sprintf(format, args...))
}

func (logger) Fatalf(format string, args ...any) { pebble.DefaultLogger.Fatalf(format, args...) }
