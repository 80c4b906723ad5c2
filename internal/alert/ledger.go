package alert

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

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

// Incidents returns up to limit open incidents and then up to limit resolved ones, each newest first.
func (l *Ledger) Incidents(limit int) ([]Incident, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.store == nil {
		return nil, errClosed
	}
	incidents := []Incident{}
	for _, prefix := range []string{openPrefix, pastPrefix} {
		var failure error
		end := len(incidents) + limit
		err := l.store.Scan(prefix, "", func(_ string, value []byte) bool {
			incidents = append(incidents, Incident{})
			failure = json.Unmarshal(value, &incidents[len(incidents)-1])
			return failure == nil && len(incidents) < end
		})
		if err := cmp.Or(err, failure); err != nil {
			return nil, err
		}
	}
	return incidents, nil
}

// Update stores all that edit does, or none of it. When it returns nil, that survives a power cut.
// Edit must not call the ledger.
func (l *Ledger) Update(edit func(*Change)) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.store == nil {
		return errClosed
	}
	c := &Change{ledger: l, now: l.now().UTC().Truncate(time.Millisecond), summary: l.summary.clone(), values: map[string][]byte{}}
	if edit(c); len(c.values) == 0 || c.err != nil {
		return c.err
	}
	c.put(summaryKey, c.summary)
	var removed []string
	for key, value := range c.values {
		if value == nil {
			removed = append(removed, key)
			delete(c.values, key)
		}
	}
	if err := l.store.Commit(c.values, removed...); err != nil {
		return fmt.Errorf("store the monitor's state: %w", err)
	}
	l.summary = c.summary
	for _, a := range c.alerts {
		if a.Type == Opened {
			l.logger.Warn("incident", "code", a.Data.Code, "id", a.Data.ID, "message", a.Data.Message)
		} else {
			l.logger.Info("resolved", "code", a.Data.Code, "id", a.Data.ID, "message", a.Data.Resolution)
		}
		select {
		case l.queued <- struct{}{}:
		default:
		}
	}
	return nil
}

// A Change is one step of a ledger.
type Change struct {
	ledger  *Ledger
	now     time.Time
	summary summary
	// values has nil for a key to remove.
	values map[string][]byte
	alerts []Alert
	err    error
}

func (c *Change) put(key string, value any) {
	// Messages quote what an adversary sent, which must not keep an alert from being stored.
	data, err := json.Marshal(value, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	c.values[key], c.err = data, cmp.Or(c.err, err)
}

func (c *Change) get(key string, into any) (found bool) {
	var err error
	if value, changed := c.values[key]; !changed {
		found, err = c.ledger.load(key, into)
	} else if found = value != nil; found {
		err = json.Unmarshal(value, into)
	}
	c.err = cmp.Or(c.err, err)
	return found
}

// Save stores a value as JSON, for [Ledger.Load].
func (c *Change) Save(name string, value any) { c.put(statePrefix+name, value) }

// Raise opens an incident and queues its alert, unless one is open under the same key. It reports whether it did.
func (c *Change) Raise(key string, incident Incident) bool {
	if c.get(keyPrefix+key, new(uint64)) {
		return false
	}
	incident.ID, incident.Log, incident.Opened = strings.ToLower(rand.Text()), c.ledger.origin, c.now
	serial := c.queue(Opened, incident)
	c.put(keyPrefix+key, serial)
	c.put(openPrefix+newestFirst(serial), incident)
	c.summary.Counts.Open[incident.Code]++
	c.summary.Counts.Raised[incident.Code]++
	return true
}

// Resolve ends the incident that is open under a key, if there is one, and queues its alert. It reports whether it
// did. The key is then free for a new incident.
func (c *Change) Resolve(key, resolution string) bool {
	var serial uint64
	var incident Incident
	if !c.get(keyPrefix+key, &serial) || !c.get(openPrefix+newestFirst(serial), &incident) {
		return false
	}
	incident.Resolved, incident.Resolution = c.now, resolution
	c.values[keyPrefix+key], c.values[openPrefix+newestFirst(serial)] = nil, nil
	c.put(pastPrefix+newestFirst(c.queue(Resolved, incident)), incident)
	c.summary.Counts.Open[incident.Code]--
	return true
}

func (c *Change) queue(kind string, incident Incident) (serial uint64) {
	a := Alert{Version: version, Type: kind, Timestamp: c.now, Data: incident}
	c.summary.Serial++
	c.summary.Counts.Waiting++
	c.alerts = append(c.alerts, a)
	c.put(outboxPrefix+oldestFirst(c.summary.Serial), a)
	return c.summary.Serial
}
