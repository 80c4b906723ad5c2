package verify

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/approval"
	"github.com/rollcall-log/rollcall/internal/scan"
	"github.com/rollcall-log/rollcall/log"
	"github.com/rollcall-log/rollcall/policy"
)

// Recent is what only a log can tell, up to one checkpoint: that nothing was revoked, and that an enrolment was
// not stale when it was logged. A log need not put either into its proofs.
type Recent struct {
	policy     *policy.Policy
	checker    *Checker
	checkpoint *policy.Checkpoint
	tree       *log.Tree
	cursor     scan.Cursor
	rulings    approval.Rulings
	// logTime is as the audit reckons it, at the entry being read.
	logTime    time.Time
	enrolments *enrolments
}

// ReadRecent reads the whole log at a URL or in a folder. The result can check many proofs.
func ReadRecent(ctx context.Context, p *policy.Policy, location string) (*Recent, error) {
	r := newRecent(p)
	if err := r.advance(ctx, location); err != nil {
		return nil, err
	}
	return r, nil
}

func newRecent(p *policy.Policy) *Recent {
	return &Recent{policy: p, checker: NewChecker(p), rulings: approval.Rulings{}, enrolments: newEnrolments()}
}

// advance reads what the log has gained. After a failure, r is fit only to advance again.
func (r *Recent) advance(ctx context.Context, location string) error {
	s, err := openLog(ctx, r.policy, location)
	if err != nil {
		return err
	}
	if before := r.checkpoint; before != nil {
		if s.checkpoint.Size < before.Size {
			return fmt.Errorf("%w: it serves a checkpoint of size %d, after one of size %d", log.ErrUnreachable, s.checkpoint.Size, before.Size)
		}
		if err := checkHead(ctx, s.tree, before.Head); isEvidence(err) {
			return failed(SplitView, "the log's checkpoint of size %d does not extend its earlier one; keep both as evidence: %q and %q",
				s.checkpoint.Size, before.Note, s.checkpoint.Note)
		} else if err != nil {
			return aboutTiles(err)
		}
	}
	r.checkpoint, r.tree = s.checkpoint, s.tree
	err = r.cursor.Advance(ctx, r.policy.Origin, r.tree, r.add, entry.TypeRuling, entry.TypeNonce, entry.TypeEnrolment)
	return aboutTiles(cmp.Or(err, r.cursor.Unreadable))
}

// clone returns a copy that says the same of the entries so far while r advances.
func (r *Recent) clone() *Recent {
	c := *r
	c.rulings = maps.Clone(r.rulings)
	return &c
}

func (r *Recent) add(e approval.Logged) error {
	switch body := e.Body.(type) {
	case *entry.Nonce:
		if !r.policy.HasVerifier(e.Signers[0], e.Index) {
			break
		}
		if c, err := r.policy.OpenAt(body.Checkpoint, e.Index); err == nil && c.Time.After(r.logTime) {
			r.logTime = c.Time
		}
	case *entry.Enrolment:
		if !r.enrolments.wants(e.ID) {
			break
		}
		first := firstLogged{index: e.Index}
		if c, err := r.policy.OpenAt(body.Checkpoint, e.Index); err == nil && approval.Stale(c, r.logTime) != nil {
			first.staleAt = r.logTime.Unix()
		}
		r.enrolments.add(e.ID, first)
	case *entry.Ruling:
		if !approval.Counts(r.policy, e) {
			break
		}
		// One that cannot be read might revoke anything.
		if err := e.Understood(); err != nil {
			return fmt.Errorf("the ruling at entry %d: %w", e.Index, err)
		}
		r.rulings.Add(e)
	}
	return nil
}

// Time returns when witnesses cosigned the log as it was read. Later revocations are not known.
func (r *Recent) Time() time.Time { return r.checkpoint.Time }

// Check is like the function [Check], with the log's rulings applied. It reads a few tiles, to make sure that the
// proof and the log are one history. A log that is older than the proof gives [ErrPending].
func (r *Recent) Check(ctx context.Context, proof *entry.Proof, bodies Bodies) (*Result, error) {
	result, checkpoint, err := r.checker.check(proof, bodies, maps.Clone(r.rulings))
	if err := r.confirm(ctx, checkpoint, err); err != nil {
		return nil, err
	}
	if result.Record != nil {
		if err := r.enrolments.check(result.Record.Instance, proof.Enrolment.Index); err != nil {
			return nil, err
		}
	}
	result.RulingsThrough = r.Time()
	return result, nil
}

// confirm holds a proof's checkpoint against the log, and otherwise passes on the verdict on that proof.
func (r *Recent) confirm(ctx context.Context, checkpoint *policy.Checkpoint, verdict error) error {
	// A fork comes first, or a ruling in the other history could hide it.
	if checkpoint != nil && checkpoint.Size <= r.checkpoint.Size {
		if root, err := r.tree.RootAt(ctx, checkpoint.Size); err != nil {
			return aboutTiles(err)
		} else if root != checkpoint.Root {
			return failed(SplitView, "the proof's checkpoint of size %d is not part of this log; keep both as evidence", checkpoint.Size)
		}
	}
	if verdict != nil {
		return verdict
	}
	if checkpoint.Size > r.checkpoint.Size {
		return olderLogError{r.checkpoint.Size, checkpoint.Size}
	}
	return nil
}

type olderLogError struct{ log, proof uint64 }

func (olderLogError) Unwrap() error { return ErrPending }
func (e olderLogError) Error() string {
	return fmt.Sprintf("the log is older than the proof: it has %d entries, and the proof is from when it had %d; get a newer copy", e.log, e.proof)
}
