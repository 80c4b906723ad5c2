package alert

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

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
