package server

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/transparency-dev/tessera/api/layout"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/log"
	"github.com/rollcall-log/rollcall/policy"
)

const (
	// linger is how long a checkpoint that has its quorum waits for the other witnesses that were timely last time.
	linger = 100 * time.Millisecond
	// A witness that fails is asked again after firstRetry, doubling up to lastRetry.
	firstRetry = 25 * time.Millisecond
	lastRetry  = time.Second
	// roundTimeout ends a round without a quorum, so that an outage leaves no old cosignatures to be published.
	roundTimeout = 2 * witnessTimeout
)

// A round gathers cosignatures for one checkpoint.
type round struct {
	candidate
	began time.Time
	// lines has the cosignatures by witness name. The stored checkpoint has published of them.
	lines     map[string]string
	published int
	// quorumAt is zero until the lines meet the quorum.
	quorumAt time.Time

	// The rest concerns other front ends. Until askAt the round is left to the one that signed it. It is adopted if
	// one has published it, and overtaken if one has signed a larger checkpoint.
	askAt              time.Time
	adopted, overtaken bool
}

// A publisher's state belongs to one goroutine. Requests run beside it, and report on answers.
type publisher struct {
	*Log
	peers    []*peer
	round    *round
	answers  chan answer
	requests sync.WaitGroup
	// wakeAt is the earliest time that the current step has found itself waiting for.
	wakeAt time.Time
	// seen is the last stored checkpoint that the publisher has dealt with.
	seen []byte
	// resumeAt ends the pause after the storage has failed.
	resumeAt time.Time
}

func (l *Log) publish(witnesses []*witnessClient, first candidate, stored *policy.Checkpoint) {
	defer close(l.publisherDone)
	p := &publisher{Log: l, round: newRound(first), answers: make(chan answer, len(witnesses))}
	for _, w := range witnesses {
		if stored != nil {
			w.size, p.seen = stored.Size, stored.Note
		}
		p.peers = append(p.peers, &peer{client: w, timely: true})
	}
	ctx, cancel := context.WithCancel(l.ctx)
	if err := p.run(ctx); err != nil {
		l.stop(fmt.Errorf("the log has stopped: %w", err))
	}
	cancel()
	p.requests.Wait()
	for _, w := range witnesses {
		w.http.CloseIdleConnections()
	}
}

func newRound(c candidate) *round {
	return &round{candidate: c, began: time.Now(), lines: map[string]string{}}
}

func (p *publisher) run(ctx context.Context) error {
	writerDone := p.writerDone
	for {
		last := writerDone == nil
		p.wakeAt = time.Now().Add(p.cfg.Refresh)
		if err := p.try(ctx, p.commit, p.adopt); err != nil {
			return err
		}
		if served := p.served.Load(); last && (!isClosed(p.started) || served.Size >= p.size.Load()) {
			return nil
		}
		if err := p.try(ctx, func(ctx context.Context) error { return p.advance(ctx, last) }); err != nil {
			return err
		}
		p.ask(ctx)
		select {
		case a := <-p.answers:
			var excused bool
			if excused, a.err = p.excuse(ctx, a); excused {
				a.from.busy, a.from.asked.overtaken = false, true
			} else if err := p.record(a); err != nil {
				return err
			}
		case <-p.news:
		case <-time.After(time.Until(p.wakeAt)):
		case <-writerDone:
			writerDone = nil
		case <-ctx.Done():
			return nil
		}
	}
}

// try takes steps that use the storage. If that is down, they are left until a pause is over.
func (p *publisher) try(ctx context.Context, steps ...func(context.Context) error) error {
	for _, step := range steps {
		if !p.reached(p.resumeAt) {
			break
		}
		if err := step(ctx); temporary(err) {
			p.fail(err)
			p.resumeAt = time.Now().Add(slowestPoll)
			p.reached(p.resumeAt)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// reached reports whether a time has come. If not, the publisher will wake for it.
func (p *publisher) reached(at time.Time) bool {
	if !time.Now().Before(at) {
		return true
	}
	if at.Before(p.wakeAt) {
		p.wakeAt = at
	}
	return false
}

// commit publishes the round's checkpoint if it has a quorum, and again whenever it gains a cosignature.
func (p *publisher) commit(ctx context.Context) error {
	r := p.round
	if r.quorumAt.IsZero() || len(r.lines) == r.published {
		return nil
	}
	expected := func(w *peer) bool { return w.timely && w.busy }
	if slices.ContainsFunc(p.peers, expected) && !p.reached(r.quorumAt.Add(linger)) {
		return nil
	}
	signed := slices.Clone(r.note)
	for _, w := range p.peers {
		line, answered := r.lines[w.client.Name]
		signed, w.timely = append(signed, line...), w.timely && answered
	}
	checkpoint, err := p.cfg.Policy.Open(signed)
	if err != nil {
		return fmt.Errorf("its own checkpoint fails the log policy: %w", err)
	}
	var beaten bool
	if err := p.store.Update(ctx, layout.CheckpointPath, func(old []byte) ([]byte, error) {
		if beaten, err = p.beats(old, checkpoint); err != nil || beaten {
			return nil, err
		}
		return signed, nil
	}); err != nil {
		return fmt.Errorf("store the checkpoint: %w", err)
	}
	r.published = len(r.lines)
	if beaten {
		p.seen = nil // The stored one will do, even if it was there at the start.
		_, err := p.Current(ctx)
		return err
	}
	for served := p.served.Load(); served == nil || served.Size <= checkpoint.Size; served = p.served.Load() {
		if p.served.CompareAndSwap(served, checkpoint) {
			break
		}
	}
	p.announce(checkpoint, r.tree)
	return nil
}

// beats reports whether another front end has stored a checkpoint that is larger than ours, or later, or as late
// with more cosignatures.
func (p *publisher) beats(stored []byte, ours *policy.Checkpoint) (bool, error) {
	if !p.shared || stored == nil {
		return false, nil
	}
	theirs, err := p.openStored(layout.CheckpointPath, stored)
	switch {
	case err != nil:
		return false, err
	case theirs.Size != ours.Size:
		return theirs.Size > ours.Size, nil
	case theirs.Root != ours.Root:
		return false, fmt.Errorf("the stored one of size %d has another root; %s", ours.Size, restoreAdvice)
	}
	theirs, err = p.cfg.Policy.Open(stored)
	return err == nil && cmp.Or(theirs.Time.Compare(ours.Time), len(theirs.Cosigners)-len(ours.Cosigners)) > 0, nil
}

// announce hands a stored checkpoint to those who wait in Next.
func (p *publisher) announce(c *policy.Checkpoint, tree *log.Tree) {
	p.seen = c.Note
	p.reach(c.Size)
	if old := p.newest.Swap(&Published{c, tree, make(chan struct{})}); old != nil {
		close(old.superseded)
	} else {
		close(p.started)
	}
}

// advance starts the next round when it is due.
func (p *publisher) advance(ctx context.Context, hurry bool) error {
	r, size := p.round, p.size.Load()
	var wait time.Duration
	switch {
	case r.overtaken && r.quorumAt.IsZero():
	case r.quorumAt.IsZero():
		wait = roundTimeout
	case r.published < len(r.lines):
		return nil // commit is lingering.
	case size <= r.size():
		wait = max(p.cfg.Refresh, p.cfg.Interval)
	case !hurry:
		wait = p.cfg.Interval
	}
	if !p.reached(r.began.Add(wait)) {
		return nil
	}
	if r.quorumAt.IsZero() && !r.overtaken {
		p.cfg.Logger.Warn("no checkpoint can be published without a quorum of witnesses", "answered", slices.Sorted(maps.Keys(r.lines)))
	}
	next := newRound(r.candidate)
	if size > r.size() || r.overtaken {
		var foreign bool
		var err error
		next.candidate, err = p.sign(ctx, []entry.Head{r.tree.Head()}, func(recorded uint64) (uint64, error) {
			if foreign = recorded > r.size(); foreign {
				return recorded, nil
			}
			return size, nil
		})
		if err != nil {
			return err
		}
		if p.reach(next.size()); foreign {
			next.askAt = next.began.Add(takeover)
		}
	}
	p.round = next
	p.reached(next.began.Add(roundTimeout))
	return nil
}
