package alert

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/rollcall-log/rollcall/internal/kv"
)

// version covers the ledger's keys and values, and the body of an alert.
const version = 1

const (
	summaryKey = "summary"
	// Under keyPrefix, each open incident's key has its serial.
	keyPrefix    = "key/"
	openPrefix   = "open/"
	pastPrefix   = "past/"
	outboxPrefix = "outbox/"
	statePrefix  = "state/"
)

func newestFirst(serial uint64) string { return fmt.Sprintf("%016x", ^serial) }
func oldestFirst(serial uint64) string { return fmt.Sprintf("%016x", serial) }

// Counts sums up a ledger.
type Counts struct {
	// Open and Raised count incidents by code: those that are open now, and all that ever were.
	Open   map[string]uint64 `json:"open"`
	Raised map[string]uint64 `json:"raised"`
	// Waiting alerts are in the outbox, and Delivered ones were taken by a webhook.
	Waiting   uint64 `json:"waiting"`
	Delivered uint64 `json:"delivered"`
}

type summary struct {
	Version int
	// Serial numbers the alerts. An incident has the serial of its first.
	Serial uint64
	Counts Counts
}

func (s summary) clone() summary {
	s.Counts.Open, s.Counts.Raised = maps.Clone(s.Counts.Open), maps.Clone(s.Counts.Raised)
	return s
}

// A Ledger holds the incidents of one log. Its memory does not grow with them. It is safe for concurrent use.
type Ledger struct {
	origin string
	now    func() time.Time
	logger *slog.Logger
	// queued wakes the sender.
	queued chan struct{}

	mu      sync.Mutex
	store   *kv.Store // nil once closed
	summary summary
	listed  listing
}

// A listing is the last answer of [Ledger.Incidents]. It holds until the next alert. Making one reads every open
// incident, and readers of the status must not keep alerts waiting for that.
type listing struct {
	serial    uint64
	limit     int
	incidents []Incident
}

var errClosed = errors.New("the monitor has stopped")

// Open opens or creates the ledger in dir. A second process is refused.
func Open(dir, origin string, now func() time.Time, logger *slog.Logger) (*Ledger, error) {
	store, err := kv.Open(dir)
	if err != nil {
		return nil, err
	}
	l := &Ledger{origin: origin, now: now, logger: logger, queued: make(chan struct{}, 1), store: store,
		summary: summary{Version: version, Counts: Counts{Open: map[string]uint64{}, Raised: map[string]uint64{}}}}
	if _, err = l.load(summaryKey, &l.summary); l.summary.Version != version {
		err = fmt.Errorf("it has version %d, and this release reads version %d; upgrade Rollcall", l.summary.Version, version)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("the monitor's state in %s: %w", dir, err), store.Close())
	}
	return l, nil
}

// Close releases the folder.
func (l *Ledger) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	store := l.store
	if l.store = nil; store == nil {
		return nil
	}
	return store.Close()
}

func (l *Ledger) load(key string, into any) (found bool, err error) {
	if l.store == nil {
		return false, errClosed
	}
	value, err := l.store.Get(key)
	if value == nil || err != nil {
		return false, err
	}
	return true, json.Unmarshal(value, into)
}

// Load reads what [Change.Save] stored under a name. If there is nothing, it leaves into as it is.
func (l *Ledger) Load(name string, into any) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, err := l.load(statePrefix+name, into)
	return err
}

// IsOpen reports whether an incident is open under a key.
func (l *Ledger) IsOpen(key string) (bool, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.load(keyPrefix+key, new(uint64))
}

// OpenKeys returns the keys of the open incidents that start with a prefix, in order.
func (l *Ledger) OpenKeys(prefix string) (keys []string, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.store == nil {
		return nil, errClosed
	}
	err = l.store.Scan(keyPrefix+prefix, "", func(key string, _ []byte) bool {
		keys = append(keys, strings.TrimPrefix(key, keyPrefix))
		return true
	})
	return keys, err
}

// Counts sums up the ledger.
func (l *Ledger) Counts() Counts {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.summary.clone().Counts
}

// Incidents returns the open incidents and then up to limit resolved ones, each newest first. Of the open ones it
// returns up to limit for each service and code, so that a flood of one kind hides no other.
func (l *Ledger) Incidents(limit int) ([]Incident, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.store == nil {
		return nil, errClosed
	}
	if last := l.listed; last.incidents == nil || last.serial != l.summary.Serial || last.limit != limit {
		incidents, err := l.list(limit)
		if err != nil {
			return nil, err
		}
		l.listed = listing{l.summary.Serial, limit, incidents}
	}
	return slices.Clone(l.listed.incidents), nil
}

func (l *Ledger) list(limit int) ([]Incident, error) {
	incidents, open, resolved := []Incident{}, map[[2]string]int{}, 0
	openErr := l.scan(openPrefix, func(i Incident) bool {
		if kind := [2]string{i.Service, i.Code}; open[kind] < limit {
			open[kind]++
			incidents = append(incidents, i)
		}
		return true
	})
	pastErr := l.scan(pastPrefix, func(i Incident) bool {
		incidents, resolved = append(incidents, i), resolved+1
		return resolved < limit
	})
	return incidents, cmp.Or(openErr, pastErr)
}

func (l *Ledger) scan(prefix string, yield func(Incident) bool) (failure error) {
	err := l.store.Scan(prefix, "", func(_ string, value []byte) bool {
		var i Incident
		failure = json.Unmarshal(value, &i)
		return failure == nil && yield(i)
	})
	return cmp.Or(err, failure)
}
