package watch

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/ingest/client"
	"github.com/rollcall-log/rollcall/internal/alert"
	"github.com/rollcall-log/rollcall/internal/explain"
	"github.com/rollcall-log/rollcall/log"
	"github.com/rollcall-log/rollcall/monitor"
	"github.com/rollcall-log/rollcall/policy"
)

const (
	missedState   = "missed"
	censoredNonce = "censored-nonce"
	nonceTimeout  = 30 * time.Second
	// leastMissed keeps two unlucky attempts, at either end of an outage, from being an incident.
	leastMissed = 3
)

// missed is a run of nonces that were not included though the log went on. It is timed by the log's checkpoints,
// so an outage of the log, its witnesses or the monitor adds nothing to Count.
type missed struct {
	Count       int
	First, Last time.Time `json:",omitzero"`
}

func (l *Log) runNonces(ctx context.Context) error {
	if l.config.Key == nil {
		return nil
	}
	return repeat(ctx, func() (time.Duration, error) {
		started := time.Now()
		err := l.callRoll(ctx)
		return jittered(l.config.Every) - time.Since(started), err
	})
}

// jittered keeps a provider from knowing when the next nonce comes.
func jittered(mean time.Duration) time.Duration { return mean/2 + mathrand.N(mean) }

// callRoll publishes one nonce. It returns an error only if the monitor itself has failed.
func (l *Log) callRoll(ctx context.Context) error {
	attempt, cancel := context.WithTimeout(ctx, min(nonceTimeout, max(l.config.Hold, 5*l.policy.LoggingDelay)))
	defer cancel()
	var epoch uint64
	basis, failure := l.basis(attempt)
	if failure == nil {
		epoch, failure = l.publishNonce(attempt, basis)
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	l.setStatus(func(s *Snapshot) {
		if n := &s.Nonces; failure == nil {
			n.Published, n.Epoch, n.Last, n.Problem = n.Published+1, epoch, l.now(), ""
		} else {
			if n.Problem == "" {
				l.logger.Warn("a nonce was not published; trying again", "error", failure)
			}
			n.Failed, n.Problem = n.Failed+1, failure.Error()
		}
	})
	return l.alerts.Update(func(c *alert.Change) {
		switch m := &l.missed; {
		case failure == nil && m.Count > 0:
			*m = missed{}
			c.Resolve(censoredNonce, fmt.Sprintf("The log has included a nonce of this monitor again, at entry %d.", epoch))
		case failure != nil && basis != nil && basis.Time.After(m.Last):
			if m.Count, m.Last = m.Count+1, basis.Time; m.Count == 1 {
				m.First = basis.Time
			}
			if m.Count >= leastMissed && m.Last.Sub(m.First) >= l.config.Hold {
				c.Raise(censoredNonce, alert.Incident{Code: censoredNonce, Class: alert.Observation, Message: m.describe(failure)})
			}
		default:
			return
		}
		c.Save(missedState, l.missed)
	})
}

func (m *missed) describe(failure error) string {
	advice := "It is leaving them out, or its ingest service cannot be reached from here."
	if _, refused := errors.AsType[*client.RefusedError](failure); refused {
		advice = "It refuses them; ask its operator to admit this verifier's key."
	}
	return fmt.Sprintf("The log goes on publishing checkpoints, but has included none of this monitor's nonces since %s. %s The last attempt: %v.",
		explain.Moment(m.First), advice, failure)
}

// basis returns the checkpoint for a nonce to hold.
func (l *Log) basis(ctx context.Context) (*policy.Checkpoint, error) {
	signed, err := log.ReadCheckpoint(ctx, l.source.log)
	if err != nil {
		return nil, err
	}
	c, err := l.policy.Open(signed)
	if err != nil {
		return nil, err
	}
	if !l.policy.HasVerifier(entry.PublicKeyOf(l.config.Key.Private), c.Size) {
		return nil, monitor.ErrNotVerifier
	}
	return c, nil
}

func (l *Log) publishNonce(ctx context.Context, basis *policy.Checkpoint) (epoch uint64, err error) {
	nonce := &entry.Nonce{Checkpoint: basis.Note}
	rand.Read(nonce.Random[:])
	e, err := entry.Sign(l.policy.Origin, nonce, l.config.Key.Private)
	if err != nil {
		return 0, err
	}
	inclusion, err := l.submit(ctx, e.Leaf)
	if err != nil {
		return 0, err
	}
	under, err := l.policy.Open(inclusion.Checkpoint)
	if err == nil {
		// The proof is worth something only if its checkpoint is part of the log that is audited.
		l.show(fromIngest, under)
		err = inclusion.Verify(under.Head)
	}
	if err != nil {
		return 0, fmt.Errorf("%w: %w", client.ErrFalseProof, err)
	}
	return inclusion.Index, nil
}
