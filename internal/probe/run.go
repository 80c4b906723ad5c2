package probe

import (
	"cmp"
	"context"
	"errors"
	"math"
	"sync"
	"time"

	"github.com/rollcall-log/rollcall/internal/sleep"
)

const (
	maxInFlight  = 64
	lookInterval = 250 * time.Millisecond
	// idleCosigning is how seldom an idle log has its checkpoint cosigned.
	idleCosigning = time.Minute
)

// A Plan is a number of probes that was chosen beforehand.
type Plan struct {
	Probes uint64
	// Gap is the mean time between them.
	Gap time.Duration
	// Patience is how long to go on, after the last answer, with a log that cannot be read. One that can, and
	// stands still, gets a minute more.
	Patience time.Duration
	// Progress, if set, is called after each look at the log.
	Progress func(Counts)
}

// Run carries out a plan in a new folder, and waits until the log has decided each receipt. If ctx ends first, it
// returns the summary so far. An error is about the folder.
func (p *Prober) Run(ctx context.Context, plan Plan) (Summary, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var sendErr error
	sending := make(chan struct{})
	go func() {
		defer close(sending)
		sendErr = p.sendAll(ctx, plan.Probes, plan.Gap)
	}()
	err := p.lookUntilDecided(ctx, plan, sending)
	cancel()
	<-sending
	// Whoever stops a run may have chosen the moment, which a fixed bound does not allow for.
	method := Anytime
	if c := p.ledger.counts(); c.Sent == plan.Probes && c.Interrupted == 0 {
		method = Fixed
	}
	return p.summary(method), errors.Join(sendErr, err, p.ledger.layOutPending())
}

func (p *Prober) lookUntilDecided(ctx context.Context, plan Plan, sending <-chan struct{}) error {
	// Each look reads the newest entries again, so a long run looks less often.
	interval := max(lookInterval, min(plan.Gap, p.lookInterval()))
	for moved, reading := time.Now(), int64(0); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-sending:
			sending, interval, moved = nil, lookInterval, time.Now()
		case <-time.After(interval):
		}
		if err := p.Look(ctx); err != nil {
			return err
		}
		counts := p.ledger.counts()
		if plan.Progress != nil {
			plan.Progress(counts)
		}
		patience := plan.Patience
		if p.logProblem.Load() == nil {
			patience += idleCosigning
		}
		if now, _ := p.ledger.standing(); now != reading && p.logProblem.Load() == nil {
			moved, reading = time.Now(), now
		}
		if sending == nil && (counts.Pending == 0 || time.Since(moved) > patience) {
			return nil
		}
	}
}

// lookInterval is short enough for the clock to lose nothing between looks.
func (p *Prober) lookInterval() time.Duration {
	return max(lookInterval, min(longestStep(p.options.Policy.Grace)/2, time.Minute))
}

// Watch probes with the given mean gap until ctx ends, or until the folder or looked fails. It calls looked after each
// look at the log. Those keep their own time, which says little of when probes were sent.
func (p *Prober) Watch(ctx context.Context, gap time.Duration, looked func() error) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	sent := make(chan error, 1)
	go func() {
		defer cancel()
		sent <- p.sendAll(ctx, math.MaxUint64, gap)
	}()
	for again := true; again; again = err == nil && sleep.For(ctx, p.lookInterval()) {
		err = errors.Join(p.Look(ctx), looked())
	}
	cancel()
	return errors.Join(err, <-sent)
}

// sendAll waits for no answer before the next probe, so the provider has no say in when that comes.
func (p *Prober) sendAll(ctx context.Context, n uint64, gap time.Duration) (first error) {
	scheduling, stop := context.WithCancel(ctx)
	defer stop()
	var wg sync.WaitGroup
	var mu sync.Mutex
	slots := make(chan struct{}, maxInFlight)
	for ; n > 0 && sleep.For(scheduling, p.customer.gap(gap)); n-- {
		slots <- struct{}{}
		wg.Go(func() {
			defer func() { <-slots }()
			if err := p.Send(ctx); err != nil {
				mu.Lock()
				defer mu.Unlock()
				first = cmp.Or(first, err)
				stop()
			}
		})
	}
	wg.Wait()
	return first
}
