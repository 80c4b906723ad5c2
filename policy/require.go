package policy

import (
	"slices"
	"strings"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/yamlfile"
)

// A Requirement is what a service's declarations must meet, whoever has approved them. The zero value asks nothing.
type Requirement struct {
	// MeasuredModels refuses a declaration with an asserted model.
	MeasuredModels bool
	// Evaluations must each be there for every model, by one of [Policy.Auditors]. They imply MeasuredModels, since
	// nothing ties an asserted model's digest to what answers.
	Evaluations []WantedEvaluation
	// LimitUnchecked refuses a declaration that lets any kind of content pass unchecked but those in Unchecked.
	LimitUnchecked bool
	Unchecked      []string
	Monitoring     Monitoring
}

// A WantedEvaluation matches evaluations by their exact words. An empty field matches all.
type WantedEvaluation struct{ Name, Result string }

// Matches reports whether the evaluation says what is wanted. It checks no signature.
func (w WantedEvaluation) Matches(e entry.Evaluation) bool {
	return (w.Name == "" || w.Name == e.Name) && (w.Result == "" || w.Result == e.Result)
}

// Monitoring says which monitoring plans a [Requirement] accepts. A plan is trusted if its verifier is one of
// [Policy.PlanVerifiers].
type Monitoring uint8

// The choices.
const (
	MonitoringAny       Monitoring = iota // any plan, or none
	MonitoringTrusted                     // a trusted plan, or none
	MonitoringRequired                    // a trusted plan
	MonitoringForbidden                   // none
)

var monitoringNames = []string{"any", "trusted", "required", "forbidden"}

// HasAuditor reports whether an evaluation by this key counts in a declaration at a log index.
func (p *Policy) HasAuditor(key entry.PublicKey, index uint64) bool {
	return listed(p.Auditors, key, index)
}

// HasPlanVerifier reports whether a plan that this key signed as its verifier is trusted in a declaration at a log index.
func (p *Policy) HasPlanVerifier(key entry.PublicKey, index uint64) bool {
	return listed(p.PlanVerifiers, key, index)
}

// loadRequirements refuses a key that is written and left empty, which would silently ask nothing.
func (p *Policy) loadRequirements(service yamlfile.Value) (list []Ranged[Requirement]) {
	if !service.Has("require") {
		return nil
	}
	keys := []string{"measured_models", "evaluations", "unchecked_only", "monitoring", "from", "until"}
	for _, v := range service.Need("require").List() {
		v.Keys(keys...)
		for _, key := range keys {
			if v.Has(key) {
				v.Need(key)
			}
		}
		list = append(list, withRange(v, p.loadRequirement(v)))
	}
	return list
}

func (p *Policy) loadRequirement(v yamlfile.Value) Requirement {
	r := Requirement{MeasuredModels: v.Get("measured_models").Bool(), LimitUnchecked: v.Has("unchecked_only")}
	for _, item := range v.Get("evaluations").List() {
		r.Evaluations = append(r.Evaluations, wantedEvaluation(item))
	}
	if r.Evaluations != nil && p.Auditors == nil {
		v.Get("evaluations").Fail(`can never be met; list the keys whose evaluations count under "auditors"`)
	}
	for _, item := range v.Get("unchecked_only").List() {
		if kind := strings.ToLower(exactName(item)); kind != "none" {
			r.Unchecked = append(r.Unchecked, kind)
		}
	}
	r.Monitoring = Monitoring(max(0, slices.Index(monitoringNames, v.Get("monitoring").OneOf(monitoringNames...))))
	if (r.Monitoring == MonitoringTrusted || r.Monitoring == MonitoringRequired) && p.PlanVerifiers == nil {
		v.Get("monitoring").Fail(`trusts no plan; list the keys whose plans you accept under "plan_verifiers"`)
	}
	return r
}

func wantedEvaluation(v yamlfile.Value) (w WantedEvaluation) {
	if !v.IsMap() {
		if !strings.EqualFold(v.Text(), "any") {
			w.Name = exactName(v)
		}
		return w
	}
	if v.Keys("name", "result").Has("name") {
		w.Name = exactName(v.Need("name"))
	}
	if v.Has("result") {
		w.Result = exactName(v.Need("result"))
	}
	return w
}

func exactName(v yamlfile.Value) string {
	v.Check(entry.CheckName(v.Text()))
	return v.Text()
}
