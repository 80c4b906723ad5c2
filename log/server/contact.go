package server

import (
	"sync"
	"time"
)

// CutOff returns a channel that is closed once shared storage has failed this front end for three seconds. It then
// learns of no nonce, so guards should go to another. When the storage is back, a new call gives a new channel.
func (l *Log) CutOff() <-chan struct{} {
	l.contact.mu.Lock()
	defer l.contact.mu.Unlock()
	return l.contact.lost
}

type contact struct {
	mu       sync.Mutex
	lost     chan struct{}
	warnedAt time.Time
}

func (c *contact) lose() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !isClosed(c.lost) {
		close(c.lost)
	}
}

// regain reports whether contact was lost.
func (c *contact) regain() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !isClosed(c.lost) {
		return false
	}
	c.lost = make(chan struct{})
	return true
}

func (c *contact) mayWarn() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.warnedAt) < warnEvery {
		return false
	}
	c.warnedAt = time.Now()
	return true
}
