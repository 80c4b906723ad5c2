package server

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// A peer is what the publisher knows of a witness.
type peer struct {
	client *witnessClient
	// asked is the round of the latest request, which is still out if busy.
	asked  *round
	busy   bool
	timely bool
	// failure is the outcome of the latest request that has ended.
	failure error
	backoff time.Duration
	retryAt time.Time
}

type answer struct {
	from *peer
	line string
	err  error
}

// ask sends the round's checkpoint to each free witness: once, or until there is a quorum.
func (p *publisher) ask(ctx context.Context) {
	r := p.round
	if r.adopted || r.overtaken || !p.reached(r.askAt) {
		return
	}
	for _, w := range p.peers {
		settled := w.asked == r && (w.failure == nil || !r.quorumAt.IsZero())
		if w.busy || settled || !p.reached(w.retryAt) {
			continue
		}
		w.asked, w.busy = r, true
		p.requests.Go(func() {
			line, err := w.client.cosign(ctx, r.candidate)
			p.answers <- answer{w, line, err}
		})
	}
}

func (p *publisher) record(a answer) error {
	w, r, now := a.from, a.from.asked, time.Now()
	if isClosed(p.ctx.Done()) {
		return nil // The request was cut off, through no fault of the witness.
	}
	if a.err != nil && w.failure == nil {
		p.cfg.Logger.Warn("a witness does not cosign", "witness", w.client.Name, "error", a.err)
	} else if a.err == nil && w.failure != nil {
		p.cfg.Logger.Info("a witness cosigns again", "witness", w.client.Name)
	}
	w.busy, w.failure = false, a.err
	if a.err != nil {
		w.backoff = min(max(2*w.backoff, firstRetry), lastRetry)
		w.timely, w.retryAt = false, now.Add(w.backoff)
		return p.checkObjections()
	}
	r.lines[w.client.Name] = a.line
	if r.quorumAt.IsZero() && p.cfg.Policy.Satisfied(slices.Collect(maps.Keys(r.lines))) {
		r.quorumAt = now
	}
	w.backoff, w.timely = 0, r.quorumAt.IsZero() || now.Sub(r.quorumAt) < linger
	return nil
}

// checkObjections fails if every quorum has a witness that objects. Fewer objectors may be lying.
func (p *publisher) checkObjections() error {
	var others, objections []string
	for _, w := range p.peers {
		if o, ok := errors.AsType[objection](w.failure); ok {
			objections = append(objections, fmt.Sprintf("witness %q says that %s", w.client.Name, o))
		} else {
			others = append(others, w.client.Name)
		}
	}
	if p.cfg.Policy.Satisfied(others) {
		return nil
	}
	return fmt.Errorf("it is behind its witnesses, as after a start from an old backup or with a second log on the same key, "+
		"and going on would fork it (%s); restore the newest copy of its storage, or start a log with a new name", strings.Join(objections, "; "))
}
