package verify

import (
	"context"
	"errors"
	"fmt"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/approval"
	"github.com/rollcall-log/rollcall/policy"
)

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
	_, c, err := v.checker.check(proof, Bodies{}, approval.Rulings{})
	if err != nil || !v.hasRulers() {
		return err
	}
	recent, err := v.readUntil(ctx, func(r *Recent) bool { return r.checkpoint.Size >= c.Size })
	if err == nil {
		_, err = recent.Check(ctx, proof, Bodies{})
	}
	return err
}
