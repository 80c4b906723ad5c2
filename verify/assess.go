package verify

import (
	"slices"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/approval"
	"github.com/rollcall-log/rollcall/policy"
)

// An assessed instance has passed every check that no later entry can change.
type assessed struct {
	*instance
	assessment
}

// An assessment depends on the policy and on the instance's own entries alone, and so holds under every checkpoint.
type assessment struct {
	service *policy.Service
	judged  approval.Result
}

func (c *instance) assess(p *policy.Policy) (*assessed, error) {
	if c.known != nil {
		return &assessed{c, *c.known}, nil
	}
	service, err := approval.Service(p, c.declaration.Body.(*entry.Declaration).Service, c.declaration)
	if err != nil {
		return nil, &Error{Unapproved, err}
	}
	judged, err := approval.Enrolment(p, c.declaration, c.enrolment, c.blobs)
	if err != nil {
		return nil, &Error{Unapproved, err}
	}
	if judged.Checkpoint.Covers(c.enrolment.Index) {
		return nil, splitView(judged.Checkpoint.Head)
	}
	return &assessed{c, assessment{service, judged}}, nil
}

func (c *instance) addRulings(p *policy.Policy, rulings approval.Rulings) {
	for _, e := range c.rulings {
		if approval.Counts(p, e) {
			rulings.Add(e)
		}
	}
}

func (c *chain) approve(p *policy.Policy, a *assessed, rulings approval.Rulings) (*Result, error) {
	declared, judged := c.declaration.Body.(*entry.Declaration), a.judged
	approved, err := rulings.Approve(a.service, &judged.Instance)
	if err != nil && len(p.Rulers) > 0 {
		return nil, failed(Unapproved, "%w, nor does a ruling at hand; if one was made since the proof, fetch the proof again", err)
	} else if err != nil {
		return nil, &Error{Unapproved, err}
	}
	if r := rulings.Revocation(&judged.Instance); r != nil && r.From <= c.batch.Index {
		return nil, failed(Revoked, "%s, and the record is at entry %d", r.Describe(), c.batch.Index)
	}
	r := &Result{
		Service: declared.Service, Simulated: judged.Simulated, Platform: judged.Platform, Release: approved.Release,
		Chip: judged.Chip, GPUs: slices.Clone(judged.GPUs), Index: c.batch.Index, Witnessed: c.checkpoint.Time, EvidenceTime: judged.Claims.Time,
		Record: &Record{Instance: c.enrolment.ID, Declaration: c.declaration.ID, Reviewed: approved.Reviewed,
			Models: declared.Models, Safeguards: declared.Safeguards, UncheckedKinds: declared.Unchecked,
			Evaluations: evaluationsOf(p, c.declaration), Agents: declared.Agents},
	}
	if r.EvidenceTime.IsZero() {
		r.EvidenceTime = judged.Checkpoint.Time
	}
	for _, ruling := range approved.Rulings {
		r.Record.Approvals = append(r.Record.Approvals, Approval{ruling.Subject.Kind.String(), ruling.Verifier, ruling.Index})
	}
	return r, nil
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

// of fails for a guard of another service.
func (a *assessed) of(service string) error {
	if a.service.Name != service {
		return failed(Unapproved, "the guard is one of the service %q, not %q", a.service.Name, service)
	}
	return nil
}
