package ingest

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/kv"
)

// The index has these keys. Integers are big-endian, so that they sort.
//
//	a subject service index  who signed the approval at index, and from where it applies
//	c                        the cursor
//	e identity               where a well-signed entry first occurs, and what later entries need of it
//	f instance               the count in the instance's first final batch
//	k key service            present if a declaration of the service names this enrolment key
//	t instance block index   the tickets of one block that the batch at index records, as runs
const (
	// indexFolder carries the version. Another layout takes another folder, and is rebuilt there.
	indexFolder = "ingest-index.v1"
	cursorKey   = "c"
)

var errIndexDamaged = errors.New("the index is damaged; delete its folder, and it will be rebuilt from the log")

func entryKey(id entry.Hash) string       { return "e" + string(id[:]) }
func finalKey(instance entry.Hash) string { return "f" + string(instance[:]) }
func number(n uint64) []byte              { return binary.BigEndian.AppendUint64(nil, n) }

// A cursor says how far the index reaches. It is written together with what it covers.
type cursor struct {
	Head entry.Head
	// Nonce is the index of the newest nonce, if HasNonce.
	Nonce    uint64
	HasNonce bool
}

// A location is what the index knows of an entry.
type location struct {
	Index uint64
	// Role is the entry's type if others may refer to it: a declaration, a blob, or an enrolment that one authorised.
	Role entry.Type
	// Key must sign what refers to the entry: it is the enrolment key, or the instance key.
	Key entry.PublicKey
	// Declaration is the index of an enrolment's declaration.
	Declaration uint64
	// Service is the [serviceID] of a declaration or an enrolment.
	Service entry.Hash
}

func (l location) marshal() []byte {
	if l.Role == 0 {
		return number(l.Index)
	}
	return fixed(l)
}

// fixed encodes a struct of fixed size.
func fixed[T cursor | location | approved](v T) []byte {
	data, _ := binary.Append(nil, binary.BigEndian, v) // It fails only for a type without a fixed size.
	return data
}

func parseFixed[T cursor | location | approved | uint64](data []byte) (v T, err error) {
	if n, err := binary.Decode(data, binary.BigEndian, &v); err != nil || n != len(data) {
		return v, errIndexDamaged
	}
	return v, nil
}

func parseLocation(data []byte) (*location, error) {
	if len(data) == 8 {
		return &location{Index: binary.BigEndian.Uint64(data)}, nil
	}
	l, err := parseFixed[location](data)
	return &l, err
}

// An index is a store that may be closed while streams still use it.
type index struct {
	dir string
	// parents has entries that others refer to. Each batch asks for its enrolment, and a location never changes.
	parents *lru.Cache[entry.Hash, *location]

	mu    sync.RWMutex
	store *kv.Store // nil once closed
}

func openIndex(parent string) (*index, error) {
	dir := filepath.Join(parent, indexFolder)
	store, err := kv.Open(dir)
	if err != nil {
		return nil, fmt.Errorf("%w; if it is damaged, delete it, and it will be rebuilt from the log", err)
	}
	parents, _ := lru.New[entry.Hash, *location](cachedInstances) // It fails only for a size below 1.
	return &index{dir: dir, store: store, parents: parents}, nil
}

func (x *index) use(f func(*kv.Store) error) error {
	x.mu.RLock()
	defer x.mu.RUnlock()
	if x.store == nil {
		return errClosed
	}
	return f(x.store)
}

func (x *index) get(key string) (value []byte, err error) {
	err = x.use(func(store *kv.Store) error {
		value, err = store.Get(key)
		return err
	})
	return value, err
}

// locate returns nil if the index does not have the entry.
func (x *index) locate(id entry.Hash) (*location, error) {
	if l, cached := x.parents.Get(id); cached {
		return l, nil
	}
	data, err := x.get(entryKey(id))
	if data == nil {
		return nil, err
	}
	l, err := parseLocation(data)
	if err == nil && l.Role != 0 {
		x.parents.Add(id, l)
	}
	return l, err
}

func (x *index) write(values map[string][]byte) error {
	return x.use(func(store *kv.Store) error { return store.Write(values) })
}

// clear empties the index. The folder is renamed first, so that a crash cannot leave half of it in use.
func (x *index) clear() error {
	old := x.dir + ".old"
	if err := errors.Join(x.close(), os.RemoveAll(old), os.Rename(x.dir, old), os.RemoveAll(old)); err != nil {
		return fmt.Errorf("clear the index: %w", err)
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	x.parents.Purge()
	var err error
	x.store, err = kv.Open(x.dir)
	return err
}

func (x *index) close() error {
	x.mu.Lock()
	defer x.mu.Unlock()
	store := x.store
	if x.store = nil; store == nil {
		return nil
	}
	return store.Close()
}
