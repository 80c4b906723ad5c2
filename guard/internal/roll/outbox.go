package roll

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/rollcall-log/rollcall/entry"
)

const (
	// An entry without an answer is resent after firstResend, then at doubling intervals up to lastResend.
	firstResend = time.Second
	lastResend  = 16 * time.Second
	// retryDelay follows an answer that asks to try again.
	retryDelay = 250 * time.Millisecond
)

// A parcel is a signed entry that is not verified under a head yet. Its bytes never change.
type parcel struct {
	tag      uint64
	entry    *entry.Entry
	instance *instance // nil for the declaration
	tickets  []*Ticket
	sendAt   time.Time
	patience time.Duration

	waitingSince time.Time // of the first of tickets
}

type outbox struct {
	parcels []*parcel // in ascending order of tag
	tags    uint64
}

func (o *outbox) add(p *parcel) {
	o.tags++
	p.tag = o.tags
	o.parcels = append(o.parcels, p)
}

func (o *outbox) find(tag uint64) *parcel {
	if i, ok := slices.BinarySearchFunc(o.parcels, tag, func(p *parcel, tag uint64) int { return cmp.Compare(p.tag, tag) }); ok {
		return o.parcels[i]
	}
	return nil
}

func (o *outbox) remove(p *parcel) {
	o.parcels = slices.DeleteFunc(o.parcels, func(other *parcel) bool { return other == p })
}

// A Submission is an entry to send to the log. Answers name it by its tag.
type Submission struct {
	Tag  uint64
	Leaf []byte
}

// Outgoing signs what is due, and returns the entries to send or resend now. Call it again at next, unless
// that is zero, and whenever [Roll.Wake] says so.
func (r *Roll) Outgoing(now time.Time) (send []Submission, next time.Time) {
	r.enrolIfDue(now)
	r.mu.Lock()
	defer r.mu.Unlock()
	next = r.nextAttempt(now)
	for _, inst := range r.enrolled() {
		next = earliest(next, r.seal(inst, now))
	}
	for _, p := range r.outbox.parcels {
		if !now.Before(p.sendAt) {
			send = append(send, Submission{p.tag, p.entry.Leaf})
			p.patience = min(max(2*p.patience, firstResend), lastResend)
			p.sendAt = now.Add(p.patience)
		}
		next = earliest(next, p.sendAt)
	}
	return send, next
}

// Reconnected makes every unverified entry due, since what was sent before may not have arrived.
func (r *Roll) Reconnected() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, p := range r.outbox.parcels {
		p.sendAt, p.patience = time.Time{}, 0
	}
	r.signal()
}

// Included takes the log's proof for a submission. Only a proof that verifies opens the window.
func (r *Roll) Included(tag, index uint64, path []entry.Hash, checkpoint []byte) error {
	c, err := r.open(checkpoint)
	if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	p := r.outbox.find(tag)
	if p == nil {
		return nil // A second answer to a resent entry.
	}
	if err := (&entry.Inclusion{Leaf: p.entry.Leaf, Index: index, Path: path}).Verify(c.Head); err != nil {
		return err
	}
	if err := r.adopt(c); err != nil {
		return err
	}
	r.outbox.remove(p)
	switch p.entry.Body.(type) {
	case *entry.Declaration:
		r.declarationLogged = true
	case *entry.Blob:
		r.blobLogged(p.entry)
	case *entry.Enrolment:
		r.promote()
	case *entry.Batch:
		p.instance.unverifiedBatches--
		p.instance.verified += uint64(len(p.tickets))
		for _, t := range p.tickets {
			p.instance.turnedAway -= t.turnedAway
			close(t.logged)
		}
		if len(p.tickets) > 0 && r.config.OnVerified != nil {
			r.config.OnVerified(p.waitingSince)
		}
	}
	r.advance()
	return nil
}

// A Refusal is what the log wants done about an entry that it did not take.
type Refusal int

// The refusals.
const (
	TryAgain Refusal = iota
	Stale
	Never
)

// Refused takes the log's refusal of a submission. A batch is never given up, whatever the log says.
func (r *Roll) Refused(tag uint64, why Refusal, message string, now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	p := r.outbox.find(tag)
	if p == nil {
		return
	}
	kind := p.entry.Body.Type()
	switch {
	case why == TryAgain:
		p.sendAt, p.patience = now.Add(retryDelay), 0
	case why == Stale && kind == entry.TypeEnrolment:
		r.abandon()
		r.declarationLogged = false
		r.outbox.add(&parcel{entry: r.config.Declaration, sendAt: now.Add(retryDelay)})
	case why == Never && kind != entry.TypeBatch && r.serving == nil:
		r.outbox.remove(p)
		r.abandon()
		r.fail(fmt.Errorf("the log refused the %v: %.500q", kind, message))
	default:
		r.config.Logger.Warn("the log refused an entry, which will be resent", "type", kind, "message", fmt.Sprintf("%.500s", message))
	}
	r.advance()
}
