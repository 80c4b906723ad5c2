package audit

import (
	"fmt"
	"slices"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/approval"
)

// An Evaluation is one that its auditor did sign.
type Evaluation struct {
	entry.Evaluation
	// Trusted is true if the policy lists the auditor.
	Trusted bool `json:"trusted"`
}

// A Plan is a monitoring plan, with the sums of the approved instances that ran it under any declaration.
type Plan struct {
	Digest entry.Hash `json:"digest"`
	Terms  entry.Plan `json:"terms"`
	// Trusted is true if the policy lists the plan's verifier at each of those declarations.
	Trusted   bool   `json:"trusted"`
	Instances uint64 `json:"instances"`
	// Tickets is how many those instances issued, and Covered how many of them their tallies cover.
	Tickets uint64 `json:"tickets"`
	Covered uint64 `json:"covered"`
	// Counted, Unanswered and Yes are as in [entry.Tally].
	Counted    uint64   `json:"counted"`
	Unanswered uint64   `json:"unanswered"`
	Yes        []uint64 `json:"yes"`
}

// addStatements shows nothing of a declaration with a false one, whose instances are all unapproved.
func (b *serviceBuilder) addStatements(d *Declaration, e approval.Logged) {
	declared := e.Body.(*entry.Declaration)
	d.Unchecked, d.Evaluations = append([]string{}, declared.Unchecked...), []Evaluation{}
	if err := approval.Statements(e.Entry); err != nil {
		b.Notes = append(b.Notes, fmt.Sprintf("Declaration %s (serial %d) can never be approved: %v.", d.ID.Short(), d.Serial, err))
		return
	}
	for _, evaluation := range declared.Evaluations {
		d.Evaluations = append(d.Evaluations, Evaluation{evaluation, b.auditor.policy.HasAuditor(evaluation.Auditor, e.Index)})
	}
	if declared.Plan != nil {
		d.Plan = declared.Plan.Digest()
	}
}

// addTally counts an instance whose records are covered, wholly or in part.
func (b *serviceBuilder) addTally(d *Declaration, inst *instance, st standing) {
	terms := b.declared[b.position[d.ID]].Plan
	if terms == nil {
		return
	}
	at := slices.IndexFunc(b.Plans, func(p Plan) bool { return p.Digest == d.Plan && p.Terms.Verifier.Key == terms.Verifier.Key })
	if at < 0 {
		at = len(b.Plans)
		b.Plans = append(b.Plans, Plan{Digest: d.Plan, Terms: *terms, Trusted: true, Yes: make([]uint64, len(terms.Questions))})
	}
	p := &b.Plans[at]
	p.Trusted = p.Trusted && b.auditor.policy.HasPlanVerifier(terms.Verifier.Key, d.Index)
	p.Instances++
	p.Tickets = sum(p.Tickets, inst.Admitted)
	if inst.Equivocation != nil || inst.Replay.Finding != nil {
		return
	}
	p.Covered = sum(p.Covered, st.tally.Through)
	p.Counted = sum(p.Counted, st.tally.Counted)
	p.Unanswered = sum(p.Unanswered, st.tally.Unanswered)
	for i, yes := range st.tally.Yes {
		p.Yes[i] = sum(p.Yes[i], yes)
	}
	// No finding: a classifier that is down looks the same as one that the host has cut off.
	if inst.Replay.stalled() {
		b.Notes = append(b.Notes, fmt.Sprintf("The tally of instance %s has stalled: %d exchanges in the plan's scope have ended since, "+
			"and a group is %d. Its classifier is failing, which the provider can bring about.", inst.ID.Short(), inst.Replay.Waiting.In, terms.MinGroup))
	}
}
