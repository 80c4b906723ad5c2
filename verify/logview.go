package verify

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/approval"
	"github.com/rollcall-log/rollcall/log"
	"github.com/rollcall-log/rollcall/policy"
)

const (
	followInterval  = 5 * time.Second
	cachedInstances = 1024
)

// A logView is what a [Transport] knows of the log. It follows the whole log only if the policy has rulers.
type logView struct {
	policy  *policy.Policy
	service string
	maxAge  time.Duration
	folder  folder
	logger  *slog.Logger
	now     func() time.Time

	// finding keeps the first responses of a new guard from all looking for it.
	finding   lock
	instances *lru.Cache[entry.Hash, *assessed]

	reading lock
	reader  *Recent                // held by reading
	recent  atomic.Pointer[Recent] // the last whole read, or nil
	fork    atomic.Pointer[Error]  // set for good once the log has shown two histories
	failing bool                   // only for follow
}

func newLogView(o TransportOptions, f folder, now func() time.Time) (*logView, error) {
	instances, _ := lru.New[entry.Hash, *assessed](cachedInstances) // It fails only for a size below 1.
	v := &logView{policy: o.Policy, service: o.Service, maxAge: o.MaxLogAge, folder: f, logger: o.Logger, now: now,
		finding: newLock(), instances: instances, reading: newLock(), reader: newRecent(o.Policy)}
	fork, err := f.readFork()
	v.fork.Store(fork)
	return v, err
}

func (v *logView) hasRulers() bool { return len(v.policy.Rulers) > 0 }

// readLog calls try with the log's location, and again with its mirror's if the log cannot be reached.
func readLog(p *policy.Policy, try func(location string) error) error {
	err := try(p.URL)
	if !errors.Is(err, log.ErrUnreachable) || p.Mirror == "" {
		return err
	}
	if _, missing := log.NewSource(p.Mirror); missing != nil {
		return err
	}
	return try(p.Mirror)
}

// follow is one step of keeping up with the log's rulings.
func (v *logView) follow(ctx context.Context) {
	if !v.hasRulers() {
		return
	}
	_, err := v.readUntil(ctx, func(*Recent) bool { return false })
	if err != nil && !v.failing && ctx.Err() == nil {
		v.logger.Warn("cannot read the log's rulings", "error", err)
	}
	v.failing = err != nil
}

// readUntil returns the last read if that is enough, and otherwise reads what the log has gained.
func (v *logView) readUntil(ctx context.Context, enough func(*Recent) bool) (*Recent, error) {
	if r := v.recent.Load(); r != nil && enough(r) {
		return r, nil
	}
	if err := v.reading.acquire(ctx); err != nil {
		return nil, fmt.Errorf("the log is still being read: %w", err)
	}
	defer v.reading.release()
	if r := v.recent.Load(); r != nil && enough(r) {
		return r, nil
	}
	err := readLog(v.policy, func(location string) error { return v.reader.advance(ctx, location) })
	if fork, ok := errors.AsType[*Error](err); ok && fork.Subject == SplitView && v.fork.CompareAndSwap(nil, fork) {
		v.logger.Error("finding", "code", SplitView, "detail", errors.Join(fork.Err, v.folder.writeFork(fork)))
	}
	if err != nil {
		return nil, err
	}
	r := v.reader.clone()
	v.recent.Store(r)
	return r, nil
}

func (v *logView) isFresh(r *Recent) bool { return v.now().Sub(r.Time()) <= v.maxAge }

// ready fails if a revocation could have gone unseen for too long.
func (v *logView) ready(ctx context.Context) error {
	if fork := v.fork.Load(); fork != nil {
		return failed(SplitView, "the log has shown two histories; see %s", v.folder.forkFile())
	}
	if !v.hasRulers() {
		return nil
	}
	r, err := v.readUntil(ctx, v.isFresh)
	if err != nil {
		return fmt.Errorf("revocations cannot be ruled out: %w", err)
	}
	if !v.isFresh(r) {
		return fmt.Errorf("revocations cannot be ruled out: the log's newest checkpoint, of %s, is over %v old by this machine's clock", stamp(r.Time()), v.maxAge)
	}
	return nil
}

// signer returns the instance that signed a receipt, if it is enrolled and approved. It waits for a log that is
// behind the guard.
func (v *logView) signer(ctx context.Context, r *entry.Receipt) (guard *assessed, err error) {
	err = persist(ctx, func() (again bool, err error) {
		if guard, err = v.instance(ctx, r); err == nil {
			err = v.approve(ctx, guard, r)
		}
		return errors.Is(err, ErrPending) || errors.Is(err, log.ErrUnreachable), err
	})
	return guard, err
}

func (v *logView) instance(ctx context.Context, r *entry.Receipt) (guard *assessed, err error) {
	if guard, ok := v.instances.Get(r.Instance); ok {
		return guard, nil
	}
	if err := v.finding.acquire(ctx); err != nil {
		return nil, err
	}
	defer v.finding.release()
	if guard, ok := v.instances.Get(r.Instance); ok {
		return guard, nil
	}
	err = readLog(v.policy, func(location string) (err error) {
		guard, err = findInstance(ctx, v.policy, location, r)
		return aboutTiles(err)
	})
	if err != nil {
		return nil, err
	}
	if guard.judged.Simulated {
		v.logger.Warn("the guard's evidence is SIMULATED: no hardware stands behind its receipts", "instance", r.Instance.Short())
	}
	v.instances.Add(r.Instance, guard)
	return guard, nil
}

// findInstance needs no batch: a guard signs nothing before its enrolment is under the head that it names.
func findInstance(ctx context.Context, p *policy.Policy, location string, r *entry.Receipt) (*assessed, error) {
	s, err := openLog(ctx, p, location)
	if err != nil {
		return nil, err
	}
	proof := new(entry.Proof)
	enrolment, err := s.named(ctx, r.Instance, entry.TypeEnrolment, min(r.Head.Size, s.checkpoint.Size), &proof.Enrolment)
	switch absent := errors.Is(err, ErrPending); {
	case absent && r.Head.Size > s.checkpoint.Size:
		return nil, olderLogError{s.checkpoint.Size, r.Head.Size}
	case absent:
		return nil, failed(Receipt, "it names instance %s, which is not enrolled in the log", r.Instance.Short())
	case err != nil:
		return nil, err
	}
	if _, _, err = s.attachInstance(ctx, p, proof, enrolment); errors.Is(err, ErrPending) {
		return nil, failed(Enrolment, "its declaration is not in the log before it")
	} else if err != nil {
		return nil, err
	}
	found := &instance{checkpoint: s.checkpoint}
	if err := found.read(p, proof); err != nil {
		return nil, err
	}
	return found.assess(p)
}

// approve checks the receipt's signature, and its instance against the policy and the newest rulings.
func (v *logView) approve(ctx context.Context, guard *assessed, r *entry.Receipt) error {
	if err := r.Verify(guard.enrolment.Signers[0]); err != nil {
		return &Error{Receipt, err}
	}
	if guard.service.Name != v.service {
		return failed(Unapproved, "the guard is one of the service %q, not %q", guard.service.Name, v.service)
	}
	if !v.hasRulers() {
		return guard.approvedBy(nil, 0)
	}
	judge := func(recent *Recent) error {
		if !recent.checkpoint.Covers(guard.enrolment.Index) {
			return olderLogError{recent.checkpoint.Size, guard.enrolment.Index + 1}
		}
		if err := recent.checkEnrolment(guard.enrolment.ID, guard.enrolment.Index); err != nil {
			return err
		}
		return guard.approvedBy(recent.rulings, max(recent.checkpoint.Size, r.Head.Size))
	}
	// Before a guard is refused, the log is read again: its approval may be new.
	recent, err := v.readUntil(ctx, func(recent *Recent) bool { return judge(recent) == nil })
	if err != nil {
		return err
	}
	return judge(recent)
}

// approvedBy judges an instance whose next batch will be at an index or later.
func (a *assessed) approvedBy(rulings approval.Rulings, next uint64) error {
	if _, err := rulings.Approve(a.service, &a.judged.Instance); err != nil {
		return &Error{Unapproved, err}
	}
	if r := rulings.Revocation(&a.judged.Instance); r != nil && r.From <= next {
		return failed(Revoked, "%s", r.Describe())
	}
	return nil
}

// isVerdict reports whether an error is one that asking the log again will not change.
func isVerdict(err error) bool { return isEvidence(err) || isAbout(err, Unapproved, Revoked) }

// An absence is the tiles' word that a checkpoint covers no record of a receipt.
type absence struct{ checkpoint *policy.Checkpoint }

func (absence) Unwrap() error { return ErrPending }
func (a absence) Error() string {
	return fmt.Sprintf("the log has no record of it in the %d entries that were witnessed at %s", a.checkpoint.Size, stamp(a.checkpoint.Time))
}

// prove returns a receipt's checked proof. With a verdict it returns the proof too, if there is one.
//
// The lookup is believed only if it gives a good proof or, unless thorough is set, says that there is none yet.
func (v *logView) prove(ctx context.Context, r *entry.Receipt, thorough bool) (proof *entry.Proof, err error) {
	err = readLog(v.policy, func(location string) (err error) {
		if proof, err = Fetch(ctx, v.policy, location, r); err == nil {
			err = v.check(ctx, proof)
		}
		if err == nil || isEvidence(err) || (!thorough && errors.Is(err, ErrPending)) {
			return err
		}
		proof = nil
		s, err := openLog(ctx, v.policy, location)
		if err != nil {
			return err
		}
		if proof, err = s.fetch(ctx, v.policy, r); errors.Is(err, ErrPending) {
			return absence{s.checkpoint}
		} else if err != nil {
			return err
		}
		return v.check(ctx, proof)
	})
	return proof, err
}

// check wants a proof to pass offline too, since that is how it is kept.
func (v *logView) check(ctx context.Context, proof *entry.Proof) error {
	if _, err := Check(v.policy, proof, Bodies{}); err != nil || !v.hasRulers() {
		return err
	}
	c, err := openCheckpoint(v.policy, proof.Batch.Checkpoint)
	if err != nil {
		return err
	}
	recent, err := v.readUntil(ctx, func(r *Recent) bool { return r.checkpoint.Size >= c.Size })
	if err == nil {
		_, err = recent.Check(ctx, proof, Bodies{})
	}
	return err
}

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }
