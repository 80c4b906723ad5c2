package verify

import (
	"context"
	"errors"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/log"
	"github.com/rollcall-log/rollcall/policy"
)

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
	if err := guard.of(v.service); err != nil {
		return err
	}
	if !v.hasRulers() {
		return guard.approvedBy(nil, 0)
	}
	judge := func(recent *Recent) error {
		if !recent.checkpoint.Covers(guard.enrolment.Index) {
			return olderLogError{recent.checkpoint.Size, guard.enrolment.Index + 1}
		}
		if err := recent.enrolments.check(guard.enrolment.ID, guard.enrolment.Index); err != nil {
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
