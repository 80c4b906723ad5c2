package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/approval"
	"github.com/rollcall-log/rollcall/internal/scan"
	"github.com/rollcall-log/rollcall/policy"
)

// search builds a proof from the tiles alone. The receipt's head says where to start: the enrolment and the
// declaration are before it, and the batch soon after.
func (s *searcher) search(ctx context.Context, p *policy.Policy, r *entry.Receipt) (*entry.Proof, error) {
	start, proof := min(r.Head.Size, s.checkpoint.Size), new(entry.Proof)
	enrolment, err := s.named(ctx, r.Instance, entry.TypeEnrolment, start, &proof.Enrolment)
	if err != nil {
		return nil, fmt.Errorf("look for instance %s: %w", r.Instance.Short(), err)
	}
	if err := r.Verify(enrolment.Signers[0]); err != nil {
		return nil, &Error{Receipt, err}
	}
	_, err = s.find(ctx, start, forwards, &proof.Batch, func(e *entry.Entry) bool { return records(e, r) && e.Signers[0] == enrolment.Signers[0] })
	if errors.Is(err, ErrPending) {
		err = cmp.Or(checkHead(ctx, s.tree, r.Head), err)
	}
	if err != nil {
		return nil, err
	}
	declaration, blobs, err := s.attachInstance(ctx, p, proof, enrolment)
	if err != nil {
		return nil, err
	}
	service, subjects := approval.Approvable(declaration, enrolment.Body.(*entry.Enrolment), blobs)
	return proof, s.attachApprovals(ctx, p, proof, service, subjects)
}

// attachInstance adds the declaration and the blobs to a proof that has some copy of the enrolment.
func (s *searcher) attachInstance(ctx context.Context, p *policy.Policy, proof *entry.Proof, enrolment *entry.Entry) (*entry.Entry, approval.Blobs, error) {
	// Later copies of either entry do not count. The enrolment's checkpoint lies between the two.
	body, end := enrolment.Body.(*entry.Enrolment), proof.Enrolment.Index
	if then, err := p.OpenSigned(body.Checkpoint); err == nil {
		end = min(end, then.Size)
	}
	if _, err := s.find(ctx, end, forwards, &proof.Enrolment, is(enrolment.ID, entry.TypeEnrolment)); err != nil {
		return nil, nil, err
	}
	declaration, err := s.named(ctx, body.Declaration, entry.TypeDeclaration, end, &proof.Declaration)
	if err != nil {
		return nil, nil, err
	}
	blobs, err := s.attachBlobs(ctx, proof, body)
	return declaration, blobs, err
}

// attachBlobs adds the blobs that the enrolment names. Shared ones may lie far back, so it goes there only once.
func (s *searcher) attachBlobs(ctx context.Context, proof *entry.Proof, enrolment *entry.Enrolment) (approval.Blobs, error) {
	named, blobs := enrolment.Blobs(), approval.Blobs{}
	missing := func(id entry.Hash) bool { return blobs[id] == nil }
	proof.Blobs = slices.Grow(proof.Blobs, len(named))[:len(named)]
	for i, id := range named {
		if e, in := s.hinted(ctx, id, entry.TypeBlob, proof.Enrolment.Index); e != nil {
			proof.Blobs[i], blobs[id] = in, e.Body.(*entry.Blob)
		}
	}
	for before := proof.Enrolment.Index; len(blobs) < len(named); {
		var in *entry.Inclusion
		e, err := s.find(ctx, before, backwards, &in, func(e *entry.Entry) bool {
			return e.Body.Type() == entry.TypeBlob && missing(e.ID) && slices.Contains(named, e.ID)
		})
		if errors.Is(err, ErrPending) {
			return nil, failed(Blob, "the enrolment names blob %v, which is not in the log before it", named[slices.IndexFunc(named, missing)])
		} else if err != nil {
			return nil, err
		}
		proof.Blobs[slices.Index(named, e.ID)], blobs[e.ID], before = in, e.Body.(*entry.Blob), in.Index
	}
	return blobs, nil
}

var errAllFound = errors.New("every subject has its approval")

// attachApprovals adds the first approval of each subject that applies, and that the policy counts.
func (s *searcher) attachApprovals(ctx context.Context, p *policy.Policy, proof *entry.Proof, service string, subjects []entry.Hash) error {
	if len(p.Rulers) == 0 {
		return nil
	}
	_, err := scan.Entries(ctx, p.Origin, s.tree, func(e approval.Logged) error {
		r := e.Body.(*entry.Ruling)
		at := slices.Index(subjects, r.Subject.Digest())
		applies := approval.Counts(p, e) && !r.Revokes && r.Service == service && r.From <= proof.Enrolment.Index && e.Understood() == nil
		if at < 0 || !applies {
			return nil
		}
		in, err := s.prove(ctx, e.Leaf, e.Index)
		proof.Approvals, subjects = append(proof.Approvals, in), slices.Delete(subjects, at, at+1)
		if err == nil && len(subjects) == 0 {
			return errAllFound
		}
		return err
	}, entry.TypeRuling)
	if errors.Is(err, errAllFound) {
		return nil
	}
	return err
}
