package approval

import (
	"strings"
	"testing"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/policy"
)

func TestStatementsAndRequirements(t *testing.T) {
	type (
		require = policy.Requirement
		wanted  = []policy.WantedEvaluation
		edit    = func(*scene, *entry.Declaration)
	)
	big, small, stranger := entry.Hash{1}, entry.Hash{2}, testkit.NewKey("stranger.example")
	var (
		nothing   = func(*scene, *entry.Declaration) {}
		asserted  = func(_ *scene, d *entry.Declaration) { d.Models[1].Binding = entry.Asserted }
		noModel   = func(_ *scene, d *entry.Declaration) { d.Models, d.Evaluations = nil, nil }
		noPlan    = func(_ *scene, d *entry.Declaration) { d.Plan = nil }
		strangers = func(_ *scene, d *entry.Declaration) { _ = d.Plan.SignAsVerifier(stranger.Private) }
		evaluated = require{Evaluations: wanted{{}}}
	)
	for _, c := range []struct {
		name    string
		require require
		edit    edit
		says    string
	}{
		{"all is met", require{MeasuredModels: true, Evaluations: wanted{{}, {Name: "safety", Result: "passed"}},
			LimitUnchecked: true, Unchecked: []string{"audio", "images"}, Monitoring: policy.MonitoringRequired}, nothing, ""},

		{"forged evaluation", require{}, func(_ *scene, d *entry.Declaration) { d.Evaluations[1].Result = "superb" }, "false evaluation"},
		{"plan without a verifier", require{}, func(_ *scene, d *entry.Declaration) { d.Plan.Verifier = nil }, "lacks a verifier's"},
		{"plan without the provider", require{}, func(_ *scene, d *entry.Declaration) { d.Plan.Provider = nil }, "lacks the provider's"},
		{"changed plan", require{}, func(_ *scene, d *entry.Declaration) { d.Plan.MinGroup++ }, "was changed"},
		{"another provider's plan", require{}, func(s *scene, d *entry.Declaration) {
			d.Plan = testkit.NewProvider("other.example", s.provider.Service).Plan()
		}, "plan's provider"},

		{"asserted, and nothing required", require{}, asserted, ""},
		{"asserted", require{MeasuredModels: true}, asserted, `"small" is only asserted`},
		{"no model to measure", require{MeasuredModels: true}, noModel, "names no model"},
		{"no digest", require{MeasuredModels: true}, func(_ *scene, d *entry.Declaration) { d.Models[1].Digest, d.Evaluations = entry.Hash{}, nil }, "no digest"},

		{"evaluated but asserted", evaluated, asserted, "only asserted"},
		{"no model to evaluate", evaluated, noModel, "names no model"},
		{"one model evaluated", evaluated, func(_ *scene, d *entry.Declaration) { d.Evaluations = d.Evaluations[:1] }, `"small" has none`},
		{"evaluated by a stranger", evaluated, func(_ *scene, d *entry.Declaration) { d.Evaluations[0] = stranger.Evaluation("safety", big) }, `"big" has none`},
		{"by a stranger too", evaluated, func(_ *scene, d *entry.Declaration) {
			d.Evaluations = append(d.Evaluations, stranger.Evaluation("safety", big))
		}, ""},
		{"another name", require{Evaluations: wanted{{Name: "safety"}, {Name: "bias"}}}, nothing, `named "bias"`},
		{"another result", require{Evaluations: wanted{{Result: "Passed"}}}, nothing, `result "Passed"`},
		{"auditor retired after the declaration", evaluated, func(s *scene, _ *entry.Declaration) { s.policy.Auditors[0].Until = 1 }, ""},
		{"auditor listed after the declaration", evaluated, func(s *scene, _ *entry.Declaration) { s.policy.Auditors[0].From = 1 }, "has none"},
		{"required from the enrolment on", require{LimitUnchecked: true}, func(s *scene, _ *entry.Declaration) { s.service.Requirements[0].From = 1 }, "unchecked"},
		{"required only later", require{LimitUnchecked: true}, func(s *scene, _ *entry.Declaration) { s.service.Requirements[0].From = 2 }, ""},

		{"another kind unchecked", require{LimitUnchecked: true, Unchecked: []string{"audio"}}, nothing, `"images" pass unchecked`},
		{"nothing unchecked", require{LimitUnchecked: true}, func(_ *scene, d *entry.Declaration) { d.Unchecked = nil }, ""},

		{"a stranger's plan, and nothing required", require{}, strangers, ""},
		{"a stranger's plan", require{Monitoring: policy.MonitoringTrusted}, strangers, "plan_verifiers"},
		{"a stranger's plan for a required one", require{Monitoring: policy.MonitoringRequired}, strangers, "plan_verifiers"},
		{"no plan to trust", require{Monitoring: policy.MonitoringTrusted}, noPlan, ""},
		{"no plan", require{Monitoring: policy.MonitoringRequired}, noPlan, "requires a monitoring plan"},
		{"a forbidden plan", require{Monitoring: policy.MonitoringForbidden}, nothing, "forbids"},
		{"no plan to forbid", require{Monitoring: policy.MonitoringForbidden}, noPlan, ""},
	} {
		s := newScene()
		s.policy.Auditors = []policy.Ranged[entry.PublicKey]{{Value: testkit.Auditor.Public}}
		s.policy.PlanVerifiers = s.policy.Verifiers
		s.service.Requirements = []policy.Ranged[require]{{Value: c.require}}
		d := s.provider.Declaration(s.log)
		d.Models = []entry.Component{{Name: "big", Binding: entry.Measured, Digest: big}, {Name: "small", Binding: entry.Measured, Digest: small}}
		d.Evaluations = []entry.Evaluation{testkit.Auditor.Evaluation("safety", big), testkit.Auditor.Evaluation("safety", small)}
		d.Unchecked, d.Plan = []string{"images"}, s.provider.Plan()
		c.edit(s, d)
		s.declaration.Entry = testkit.Sign(d, s.provider.Key)
		s.enrolAfter(0)
		if _, err := s.judge(); (err == nil) != (c.says == "") || (err != nil && !strings.Contains(err.Error(), c.says)) {
			t.Errorf("%s: got %v, want %q", c.name, err, c.says)
		}
	}
}
