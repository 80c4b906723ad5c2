package audit

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/rollcall-log/rollcall/entry"
)

// A Store is an ordered key-value store that holds one audit's state. The audit's keys start with "audit/".
type Store interface {
	// Get returns nil for a key without a value.
	Get(key string) ([]byte, error)
	// Scan visits, in order, the keys with a prefix that are not below from, until visit returns false.
	Scan(prefix, from string, visit func(key string, value []byte) bool) error
	// Write stores all the values or none. A crash may lose the latest writes, but only whole and in order.
	Write(values map[string][]byte) error
}

const (
	stateKey          = "audit/state"
	declarationPrefix = "audit/d/"
	instancePrefix    = "audit/i/"
	rulingPrefix      = "audit/r/"
	epochPrefix       = "audit/e/"
	timePrefix        = "audit/t/"
	countPrefix       = "audit/c/"
	invalidPrefix     = "audit/x/"
)

func declarationKey(id entry.Hash) string     { return declarationPrefix + string(id[:]) }
func instanceKey(id entry.Hash) string        { return instancePrefix + string(id[:]) }
func blobKey(id entry.Hash) string            { return "audit/f/" + string(id[:]) }
func seenKey(id entry.Hash) string            { return "audit/s/" + string(id[:]) }
func batchPrefix(instance entry.Hash) string  { return "audit/b/" + string(instance[:]) }
func latePrefix(instance uint64) string       { return "audit/l/" + ordered(instance) }
func volumeKey(declaration entry.Hash) string { return "audit/v/" + string(declaration[:]) }
func ordered(n uint64) string                 { return string(binary.BigEndian.AppendUint64(nil, n)) }

// storeLayout changes whenever a saved audit would be misread.
const storeLayout = 2

// state is all that is not kept under a key of its own.
type state struct {
	Rules   int
	Layout  int
	Policy  entry.Hash
	Entries Entries
	Clock   clock
	// Invalid and Forks are the findings against the log.
	Invalid, Forks findingList
	// Unknown has, by service or "" for all, the first entry that could not be judged.
	Unknown    map[string]string
	Standalone map[string]uint64
}

// A ledger holds writes back until commit, so that the store always shows the state after a whole Append.
type ledger struct {
	store   Store
	pending map[string][]byte
	err     error // the first failure to encode
}

func (l *ledger) get(key string) ([]byte, error) {
	if value, ok := l.pending[key]; ok {
		return value, nil
	}
	return l.store.Get(key)
}

func (l *ledger) load(key string, into any) (found bool, err error) {
	value, err := l.get(key)
	if value == nil || err != nil {
		return false, err
	}
	return true, decode(value, into)
}

func (l *ledger) save(key string, value any) {
	data, err := json.Marshal(value)
	if l.err == nil {
		l.err = err
	}
	l.pending[key] = data
}

func (l *ledger) commit() error {
	if l.err != nil {
		return l.err
	}
	defer clear(l.pending)
	return l.store.Write(l.pending)
}

// each visits the values under a prefix: the committed ones in order of key, then the pending ones in any order.
func each[T any](l *ledger, prefix string, visit func(*T)) error {
	return eachFrom(l, prefix, prefix, visit)
}

// eachFrom is like each, for the keys that are not below from.
func eachFrom[T any](l *ledger, prefix, from string, visit func(*T)) error {
	var failure error
	decodeAndVisit := func(_ string, value []byte) bool {
		var v T
		if failure = decode(value, &v); failure == nil {
			visit(&v)
		}
		return failure == nil
	}
	if err := l.store.Scan(prefix, from, decodeAndVisit); err != nil {
		return err
	}
	for key, value := range l.pending {
		if failure == nil && strings.HasPrefix(key, prefix) && key >= from {
			decodeAndVisit(key, value)
		}
	}
	return failure
}

// seek returns the first committed value under a prefix whose key, after the prefix, is not below from.
func (l *ledger) seek(prefix, from string) (value []byte, err error) {
	err = l.store.Scan(prefix, prefix+from, func(_ string, v []byte) bool {
		value = bytes.Clone(v)
		return false
	})
	return value, err
}

var errDamaged = errors.New("the saved audit is damaged; delete it to start again")

func decode(value []byte, into any) error {
	if err := json.Unmarshal(value, into); err != nil {
		return fmt.Errorf("%w: %w", errDamaged, err)
	}
	return nil
}
