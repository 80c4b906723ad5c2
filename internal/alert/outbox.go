package alert

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/go-json-experiment/json"
)

const (
	firstRetry   = time.Second
	longestRetry = 10 * time.Minute
)

// Deliver sends the outbox to a webhook until ctx ends. It gives up on no alert. One that was sent just before a
// kill is sent again, with the same id. An error means that the ledger has failed.
func (l *Ledger) Deliver(ctx context.Context, hook *Webhook) error {
	for pause := firstRetry; ; {
		failed, err := l.deliverWaiting(ctx, hook)
		if err != nil {
			return err
		}
		queued := l.queued
		var retry <-chan time.Time
		switch {
		case failed == nil || ctx.Err() != nil:
			pause = firstRetry
		case failed.gone:
			l.logger.Error("the webhook wants no more alerts; they wait until the monitor is started again", "error", failed)
			queued = nil
		default:
			wait := max(pause+rand.N(pause/2), failed.retryAfter)
			l.logger.Warn("an alert was not delivered", "error", failed, "retry_in", wait.Round(time.Second))
			if retry, pause = hook.after(wait), min(2*pause, longestRetry); failed.busy {
				queued = nil
			}
		}
		select {
		case <-ctx.Done():
			return nil
		case <-queued:
		case <-retry:
		}
	}
}

// deliverWaiting tries the alerts in order, and returns the last failure. One that the receiver refuses holds up
// only the later alert of its own incident.
func (l *Ledger) deliverWaiting(ctx context.Context, hook *Webhook) (failed *deliveryError, err error) {
	refused := map[string]bool{}
	for from := ""; ; {
		key, body, err := l.nextWaiting(from)
		if key == "" || err != nil {
			return failed, err
		}
		from = key + "\x00"
		var a Alert
		if err := json.Unmarshal(body, &a); err != nil {
			return nil, err
		}
		if refused[a.Data.ID] {
			continue
		}
		err = hook.send(ctx, a.ID(), l.now(), body)
		if failure, ok := errors.AsType[*deliveryError](err); ok {
			if failed, refused[a.Data.ID] = failure, true; failed.busy || failed.gone {
				return failed, nil
			}
			continue
		} else if err != nil {
			return nil, err
		}
		if err := l.Update(func(c *Change) {
			c.values[key] = nil
			c.summary.Counts.Waiting--
			c.summary.Counts.Delivered++
		}); err != nil {
			return nil, err
		}
	}
}

func (l *Ledger) nextWaiting(from string) (key string, body []byte, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.store == nil {
		return "", nil, errClosed
	}
	err = l.store.Scan(outboxPrefix, from, func(k string, value []byte) bool {
		key, body = k, append(body, value...)
		return false
	})
	return key, body, err
}
