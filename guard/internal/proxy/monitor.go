package proxy

import (
	"context"
	"errors"
	"time"

	"github.com/rollcall-log/rollcall/entry"
)

// monitor puts the plan's questions to an exchange in its scope. Neither the answers nor a failure change the
// response, and a client cannot escape them by hanging up.
func (x *exchange) monitor(f found, outcome entry.Outcome, deadline time.Time) {
	plan := x.declared.Plan
	if plan == nil || x.upstream == nil || !plan.Covers(x.api.Name, x.upstream.model, outcome) {
		return
	}
	var answers []bool
	var err error
	if plan.Method == entry.MethodRules && (outcome == entry.Served || outcome == entry.Flagged) {
		// Auditors know that rules cannot fail on what was served, so these run to their end.
		answers, err = x.classifier.Answer(context.Background(), f.prompt, f.reply)
	} else {
		answers, err = x.classifyBy(deadline, f)
	}
	if err != nil {
		x.logger.Warn("the monitoring plan's classifier failed", "error", err)
	}
	if err != nil || answers != nil {
		x.ticket.Observe(answers)
	}
}

func (x *exchange) classifyBy(deadline time.Time, f found) ([]bool, error) {
	ctx, cancel := context.WithDeadline(context.Background(), deadline)
	defer cancel()
	var answers []bool
	done := make(chan error, 1)
	go func() {
		err := errors.New("it panicked")
		x.recovering(func() *response {
			answers, err = x.classifier.Answer(ctx, f.prompt, f.reply)
			return nil
		})
		done <- err
	}()
	select {
	case err := <-done:
		return answers, err
	case <-ctx.Done():
		return nil, errors.New("the longest request was over before it answered")
	case <-x.ticket.Aborted():
		return nil, errors.New("the guard shut down before it answered")
	}
}
