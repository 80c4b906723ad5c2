package policy_test

import (
	"reflect"
	"strings"
	"testing"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/policy"
)

var (
	auditorsLine      = "auditors: [{key: " + testkit.Auditor.VerifierKey + ", until: 7}]\n"
	planVerifiersLine = "plan_verifiers: " + testkit.Verifier.VerifierKey + "\n"
	requiringPolicy   = fullPolicy + `    require:
      - measured_models: true
        unchecked_only: [Images, audio]
      - evaluations: [any, bias, {name: safety, result: passed}]
        unchecked_only: none
        monitoring: required
        from: 500
` + auditorsLine + planVerifiersLine
)

func TestRequirements(t *testing.T) {
	p := testkit.Must(loadPolicy(policyFolder(t), requiringPolicy))
	want := []policy.Ranged[policy.Requirement]{
		{Value: policy.Requirement{MeasuredModels: true, LimitUnchecked: true, Unchecked: []string{"images", "audio"}}},
		{From: 500, Value: policy.Requirement{LimitUnchecked: true, Monitoring: policy.MonitoringRequired,
			Evaluations: []policy.WantedEvaluation{{}, {Name: "bias"}, {Name: "safety", Result: "passed"}}}},
	}
	if got := p.Services[0].Requirements; !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if !p.HasAuditor(testkit.Auditor.Public, 6) || p.HasAuditor(testkit.Auditor.Public, 7) || p.HasAuditor(testkit.Verifier.Public, 0) {
		t.Errorf("the auditors are %v", p.Auditors)
	}
	if !p.HasPlanVerifier(testkit.Verifier.Public, 0) || p.HasPlanVerifier(newVerifier.Public, 0) {
		t.Errorf("the plan verifiers are %v", p.PlanVerifiers)
	}
}

func TestRequirementRefusals(t *testing.T) {
	dir := policyFolder(t)
	for _, c := range [][3]string{
		{auditorsLine, "", `under "auditors"`},
		{planVerifiersLine, "", `under "plan_verifiers"`},
		{"measured_models: true", "measured_models:", "missing or empty"},
		{"measured_models", "measured", "unknown key"},
		{"[any, bias, {name: safety, result: passed}]", "[]", "missing or empty"},
		{"result: passed", `result: ""`, "missing or empty"},
		{"result: passed", "verdict: passed", "unknown key"},
		{"monitoring: required", "monitoring: true", "use one of"},
	} {
		if _, err := loadPolicy(dir, strings.Replace(requiringPolicy, c[0], c[1], 1)); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%q as %q: got %v, want %q", c[0], c[1], err, c[2])
		}
	}
}

func TestDigestCoversRequirements(t *testing.T) {
	dir, seen := policyFolder(t), map[entry.Hash]string{}
	for _, c := range [][2]string{
		{"", ""}, {"until: 7}", "until: 8}"}, {testkit.Verifier.VerifierKey, newVerifier.VerifierKey},
		{"measured_models: true", "measured_models: false"}, {"audio", "history"}, {"bias", "other"}, {"passed", "failed"},
		{"        unchecked_only: none\n", ""}, {"required", "trusted"}, {"from: 500", "from: 501"},
	} {
		digest := testkit.Must(loadPolicy(dir, strings.Replace(requiringPolicy, c[0], c[1], 1))).Digest()
		if other, ok := seen[digest]; ok {
			t.Errorf("changing %q gives the same digest as changing %q", c[0], other)
		}
		seen[digest] = c[0]
	}
}
