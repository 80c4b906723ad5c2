package approval

import (
	"errors"
	"fmt"
	"slices"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/policy"
)

// Statements checks the signatures of a declaration's evaluations and plan. The provider has signed for all of
// them, so a false one spoils the declaration under any policy, and is never shown as someone's word.
func Statements(declaration *entry.Entry) error {
	declared := declaration.Body.(*entry.Declaration)
	for _, e := range declared.Evaluations {
		if err := e.Verify(); err != nil {
			return fmt.Errorf("the declaration carries a false evaluation: %w", err)
		}
	}
	if declared.Plan == nil {
		return nil
	}
	return declared.Plan.Verify(declared.Service, declaration.Signers[0])
}

// Declaration checks a declaration's [Statements], and holds it against the policy's requirements for an
// enrolment at a log index.
func Declaration(p *policy.Policy, declaration Logged, enrolment uint64) error {
	declared := declaration.Body.(*entry.Declaration)
	s, err := Service(p, declared.Service, declaration)
	if err != nil {
		return err
	}
	if err := Statements(declaration.Entry); err != nil {
		return err
	}
	d := held{declared, p, declaration.Index}
	for _, r := range s.Requirements {
		if !r.Holds(enrolment) {
			continue
		}
		for _, check := range []func(policy.Requirement) error{d.checkModels, d.checkUnchecked, d.checkPlan} {
			if err := check(r.Value); err != nil {
				return err
			}
		}
	}
	return nil
}

// held is a declaration at an index, whose statements are authentic.
type held struct {
	*entry.Declaration
	policy *policy.Policy
	index  uint64
}

func (d held) checkModels(r policy.Requirement) error {
	if !r.MeasuredModels && len(r.Evaluations) == 0 {
		return nil
	}
	wanted := "measured models"
	if len(r.Evaluations) > 0 {
		wanted = "evaluations of measured models"
	}
	if len(d.Models) == 0 {
		return fmt.Errorf("the policy requires %s, and the declaration names no model", wanted)
	}
	for _, m := range d.Models {
		switch {
		case m.Binding != entry.Measured:
			return fmt.Errorf("the policy requires %s, and the model %q is only asserted", wanted, m.Name)
		case m.Digest == entry.Hash{}:
			return fmt.Errorf("the policy requires %s, and the model %q has no digest", wanted, m.Name)
		}
		for _, w := range r.Evaluations {
			if !slices.ContainsFunc(d.Evaluations, func(e entry.Evaluation) bool {
				return e.Model == m.Digest && w.Matches(e) && d.policy.HasAuditor(e.Auditor, d.index)
			}) {
				return fmt.Errorf("the policy requires %s by one of its auditors, and the model %q has none", describeWanted(w), m.Name)
			}
		}
	}
	return nil
}

func describeWanted(w policy.WantedEvaluation) string {
	text := "an evaluation"
	if w.Name != "" {
		text += fmt.Sprintf(" named %q", w.Name)
	}
	if w.Result != "" {
		text += fmt.Sprintf(" with the result %q", w.Result)
	}
	return text
}

func (d held) checkUnchecked(r policy.Requirement) error {
	for _, kind := range d.Unchecked {
		if r.LimitUnchecked && !slices.Contains(r.Unchecked, kind) {
			return fmt.Errorf("the declaration lets %q pass unchecked, which the policy does not allow", kind)
		}
	}
	return nil
}

func (d held) checkPlan(r policy.Requirement) error {
	switch {
	case d.Plan == nil && r.Monitoring == policy.MonitoringRequired:
		return errors.New("the policy requires a monitoring plan, and the declaration has none")
	case d.Plan == nil || r.Monitoring == policy.MonitoringAny:
		return nil
	case r.Monitoring == policy.MonitoringForbidden:
		return errors.New("the policy forbids monitoring, and the declaration has a plan")
	case !d.policy.HasPlanVerifier(d.Plan.Verifier.Key, d.index):
		return fmt.Errorf("the monitoring plan's verifier is key %v, which the policy does not list under \"plan_verifiers\" at log index %d",
			d.Plan.Verifier.Key, d.index)
	}
	return nil
}
