package roll

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/rollcall-log/rollcall/entry"
)

// The reasons why [Roll.Admit] issues no ticket. Clients may see their text.
var (
	ErrNotEnrolled = errors.New("the guard's enrolment is not in the log yet")
	ErrWindowFull  = errors.New("the guard's window is full: too many requests are waiting for the log to record them")
	ErrClosed      = errors.New("the guard is shutting down")
)

// A Ticket is one admitted request. Its holder must call [Ticket.Finish].
type Ticket struct {
	roll     *Roll
	instance *instance
	record   entry.Record
	observed observation // its holder's, until Finish
	finished atomic.Bool
	logged   chan struct{}
	// turnedAway counts the requests that met a full window while this was the newest ticket.
	turnedAway uint64
}

// Admit is [Roll.AdmitAs] for a request to a model.
func (r *Roll) Admit() (*Ticket, error) { return r.AdmitAs(entry.Inference) }

// AdmitAs issues the next ticket, unless that would leave more than the window without a verified record. All kinds
// share the numbers and the window.
func (r *Roll) AdmitAs(kind entry.Kind) (*Ticket, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.windingDown {
		return nil, ErrClosed
	}
	if err := r.refusal(); err != nil {
		if inst := r.serving; errors.Is(err, ErrWindowFull) {
			inst.turnAway()
			r.peakDemand = max(r.peakDemand, inst.demand())
		}
		return nil, err
	}
	return r.issue(kind), nil
}

// AdmitEnd issues the ticket of a task's end. Nobody would ask again, so it waits for room in the window, and fails only
// once the roll is closed.
func (r *Roll) AdmitEnd() (*Ticket, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.refusal() != nil {
		if r.closed {
			return nil, ErrClosed
		}
		r.advanced.Wait()
	}
	return r.issue(entry.TaskEnd), nil
}

func (r *Roll) issue(kind entry.Kind) *Ticket {
	inst := r.serving
	t := &Ticket{roll: r, instance: inst, record: entry.Record{Ticket: inst.issued, Kind: kind}, logged: make(chan struct{})}
	inst.issued++
	inst.newest, r.peakDemand = t, max(r.peakDemand, inst.demand())
	return t
}

func (r *Roll) refusal() error {
	switch inst := r.serving; {
	case r.closed:
		return ErrClosed
	case inst == nil:
		return ErrNotEnrolled
	case inst.issued-inst.verified >= uint64(r.declared.Window):
		return ErrWindowFull
	}
	return nil
}

// Instance returns the identity of the instance that issued the ticket.
func (t *Ticket) Instance() entry.Hash { return t.instance.id }

// Aborted is closed when the request must end at once, as [entry.Aborted].
func (t *Ticket) Aborted() <-chan struct{} { return t.roll.aborted }

// Finish makes the ticket's one record, and returns its receipt. If the parts do not fit a receipt, the ticket
// is recorded as failed, without them, and nothing may be released.
func (t *Ticket) Finish(outcome entry.Outcome, parts []entry.Part) (*entry.Receipt, error) {
	if t.finished.Swap(true) {
		return nil, errors.New("the ticket already has its record")
	}
	r, inst := t.roll, t.instance
	r.mu.Lock()
	head := r.newest.Head
	r.mu.Unlock()

	// The key outlives this call: there is no final batch while a ticket is open.
	record := t.record
	record.Outcome = outcome
	receipt, err := entry.SignReceipt(inst.key, inst.id, record, head, parts)
	if err == nil {
		record = receipt.Record
	} else {
		record.Outcome = entry.Failed
	}
	if r.config.OnRecord != nil {
		r.config.OnRecord(record.Outcome)
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	t.record = record
	if plan := r.declared.Plan; plan != nil {
		inst.tallier.add(plan, record.Ticket, t.observed)
		t.observed = observation{}
	}
	inst.ended++
	inst.waiting = append(inst.waiting, t)
	if n := len(inst.waiting); n == 1 || n >= r.batchSize() || inst.closing {
		r.signal()
	}
	return receipt, err
}

// Logged waits until the ticket's record is verified under a head.
func (t *Ticket) Logged(ctx context.Context) error {
	select {
	case <-t.logged:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
