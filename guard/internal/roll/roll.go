// Package roll keeps a guard's side of the roll call: enrolments, tickets, the window, and batches.
//
// It knows nothing of HTTP, starts no goroutine itself and reads no clock. A driver calls [Roll.Outgoing] for the
// entries to send, and passes in what the log answers. The driver's clock only paces sending: every decision
// that the audit relies on rests on verified heads.
package roll

import (
	"bytes"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/policy"
)

// An Attester obtains evidence from the TEE that the guard runs in.
type Attester interface {
	Platform() string
	Attest(userData entry.Hash) ([]byte, error)
}

// Config is what a [Roll] is made from.
type Config struct {
	// Declaration gives the window, the log key, the quorum and the time limits.
	Declaration  *entry.Entry
	EnrolmentKey ed25519.PrivateKey
	TEE          Attester
	// Attachments, if not nil, returns the collateral that is valid at a time, and GPU evidence for a nonce.
	Attachments func(at time.Time, gpuNonce entry.Hash) (collateral, gpus [][]byte, err error)
	// Go runs the making of an enrolment aside, since hardware may take minutes and batches must go on.
	// If it is nil, [Roll.Outgoing] waits for it.
	Go func(func())
	// Entropy seeds instance keys.
	Entropy io.Reader
	Logger  *slog.Logger
	// OnRecord and OnVerified, if not nil, are told of each record, and of each verified batch that has records, with
	// the driver's time when its first one began to wait. They must not call the roll.
	OnRecord   func(entry.Outcome)
	OnVerified func(waitingSince time.Time)
}

// A Roll runs one instance after another under a declaration. It is safe for concurrent use, except that
// only one goroutine may call [Roll.Outgoing].
type Roll struct {
	config   Config
	declared *entry.Declaration
	log      *policy.Log
	origin   string

	wake                 chan struct{}
	ready, aborted, done chan struct{}

	mu sync.Mutex // guards the rest, and every instance
	// newest is the largest verified checkpoint, and now the latest time of any.
	newest *policy.Checkpoint
	now    time.Time
	// declarationLogged is set once newest is known to cover the declaration.
	declarationLogged bool
	// approvers have yet to approve the declaration.
	approvers []entry.PublicKey
	// candidate is on its way in, serving admits requests, and closing are winding up.
	candidate *candidate
	serving   *instance
	closing   []*instance
	// attesting is set while a candidate is being made. After attemptFailed, a successor waits for retryAt.
	attesting, attemptFailed bool
	retryAt                  time.Time
	// nonce is the least head size that covers the newest nonce hinted at.
	nonce   uint64
	outbox  outbox
	closed  bool
	failure error
	// windingDown leaves tickets to the ends of tasks, which wait on advanced.
	windingDown bool
	advanced    sync.Cond

	peakDemand uint64
}

// New returns a roll that has yet to enrol.
func New(config Config) (*Roll, error) {
	r := &Roll{
		config: config, declared: config.Declaration.Body.(*entry.Declaration),
		wake: make(chan struct{}, 1), ready: make(chan struct{}), aborted: make(chan struct{}), done: make(chan struct{}),
	}
	r.advanced.L = &r.mu
	r.approvers = slices.Clone(r.declared.Approvers)
	var err error
	if r.log, err = policy.ParseLog(r.declared.LogPolicy); err == nil {
		r.origin, err = r.log.Origin()
	}
	if err != nil {
		return nil, fmt.Errorf("the declaration's log policy: %w", err)
	}
	// The log answers a resent entry with a proof under its newest checkpoint, which is what an enrolment needs.
	r.outbox.add(&parcel{entry: config.Declaration})
	return r, nil
}

// Wake receives a value when [Roll.Outgoing] may have something new.
func (r *Roll) Wake() <-chan struct{} { return r.wake }

// Ready is closed once the first enrolment is verified under a head.
func (r *Roll) Ready() <-chan struct{} { return r.ready }

// Done is closed once the roll has stopped admitting for good, and all that it signed is verified under a head.
func (r *Roll) Done() <-chan struct{} { return r.done }

// Err returns why the roll cannot enrol any more, if it cannot.
func (r *Roll) Err() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.failure
}

// Unlogged returns how many tickets have no verified record, and how many signed entries are not verified.
func (r *Roll) Unlogged() (tickets uint64, entries int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, inst := range r.enrolled() {
		tickets += inst.issued - inst.verified
	}
	return tickets, len(r.outbox.parcels)
}

// WindDown stops admitting all but the ends of tasks.
func (r *Roll) WindDown() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.windingDown = true
}

// Close stops admitting. Each instance sends its final batch once its open tickets have ended.
func (r *Roll) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = true
	r.advance()
}

// Abort tells the holders of open tickets to end them now.
func (r *Roll) Abort() {
	r.mu.Lock()
	defer r.mu.Unlock()
	closeOnce(r.aborted)
}

// Hint takes an untrusted checkpoint, and the index of a nonce said to be under it, if any.
func (r *Roll) Hint(checkpoint []byte, nonceIndex *uint64) error {
	c, err := r.open(checkpoint)
	if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.adopt(c); err != nil {
		return err
	}
	if nonceIndex != nil && c.Covers(*nonceIndex) {
		r.nonce = max(r.nonce, *nonceIndex+1)
	}
	r.advance()
	return nil
}

// open verifies a checkpoint under the declared log key and quorum.
func (r *Roll) open(checkpoint []byte) (*policy.Checkpoint, error) {
	r.mu.Lock()
	newest := r.newest
	r.mu.Unlock()
	if newest != nil && bytes.Equal(newest.Note, checkpoint) {
		return newest, nil
	}
	return r.log.Open(checkpoint)
}

// adopt takes in a verified checkpoint. That it extends the earlier ones is what its witnesses vouch for.
func (r *Roll) adopt(c *policy.Checkpoint) error {
	switch newest := r.newest; {
	case newest != nil && c.Size == newest.Size && c.Root != newest.Root:
		return fmt.Errorf("the log and its witnesses signed two histories of size %d", c.Size)
	case newest == nil || c.Size > newest.Size || (c.Size == newest.Size && c.Time.After(newest.Time)):
		r.newest = c
	}
	if c.Time.After(r.now) {
		r.now = c.Time
	}
	return nil
}

// advance makes the changes of state that an event has made due, and wakes the driver.
func (r *Roll) advance() {
	if inst := r.serving; inst != nil && (r.closed || r.now.After(inst.enrolled.Add(r.declared.Lifetime))) {
		r.retire()
	}
	r.closing = slices.DeleteFunc(r.closing, func(inst *instance) bool { return inst.final && inst.unverifiedBatches == 0 })
	if r.failure != nil && r.serving == nil {
		r.closed = true
	}
	if r.closed && r.candidate != nil && len(r.candidate.blobs) > 0 {
		r.abandon() // Its enrolment was never sent.
	}
	// A candidate may be in the log already, and would then be lost unless it stays to send a final batch.
	if r.closed && r.candidate == nil && len(r.closing) == 0 {
		closeOnce(r.done)
	}
	r.advanced.Broadcast()
	r.signal()
}

func (r *Roll) retire() {
	r.serving.closing = true
	r.closing, r.serving = append(r.closing, r.serving), nil
}

func (r *Roll) enrolled() []*instance {
	if r.serving == nil {
		return r.closing
	}
	return append(slices.Clip(r.closing), r.serving)
}

func (r *Roll) fail(err error) {
	r.config.Logger.Error("the guard cannot enrol", "error", err)
	r.failure = errors.Join(r.failure, err)
	r.advance()
}

func (r *Roll) signal() {
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

// closeOnce needs the lock that every closer of c holds.
func closeOnce(c chan struct{}) {
	select {
	case <-c:
	default:
		close(c)
	}
}
