package audit_test

import (
	"testing"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/monitor/audit"
	"github.com/rollcall-log/rollcall/policy"
)

func TestUserAndAuditAgreeOnStatements(t *testing.T) {
	digest := entry.Hash{1}
	evaluations := []entry.Evaluation{testkit.Auditor.Evaluation("safety", digest), testkit.NewKey("stranger").Evaluation("speed", digest)}
	for name, c := range map[string]struct {
		edit      func(*entry.Declaration)
		says      string
		authentic bool
	}{
		"honest":        {func(*entry.Declaration) {}, "", true},
		"asserted":      {func(d *entry.Declaration) { d.Models[0].Binding = entry.Asserted }, "only asserted", true},
		"not evaluated": {func(d *entry.Declaration) { d.Evaluations = d.Evaluations[1:] }, "has none", true},
		"forged":        {func(d *entry.Declaration) { d.Evaluations[1].Auditor = testkit.Auditor.Public }, "false evaluation", false},
		"unsigned plan": {func(d *entry.Declaration) { d.Plan.Verifier = nil }, "lacks a verifier's signature", false},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.policy.Auditors = []policy.Ranged[entry.PublicKey]{{Value: testkit.Auditor.Public}}
			s.service.Requirements = []policy.Ranged[policy.Requirement]{{Value: policy.Requirement{Evaluations: []policy.WantedEvaluation{{}}}}}
			s.declare(func(d *entry.Declaration) {
				d.Models[0] = entry.Component{Name: "model", Binding: entry.Measured, Digest: digest}
				d.Unchecked, d.Plan = []string{"images"}, s.provider.Plan(onlyBlocked)
				d.Evaluations = append(d.Evaluations, evaluations...)
				c.edit(d)
			})
			// A verifier's approval does not lift a requirement, nor mend a signature.
			s.Add(&entry.Ruling{Service: s.provider.Service, Subject: entry.Subject{Kind: entry.SubjectDeclaration, ID: s.declaration.ID}}, ruler)
			service := s.judge(s.boot(testkit.TEE), c.says).Services[0]
			d := service.Declarations[1]
			same(t, "statements are shown", len(d.Evaluations) > 0 || d.Plan != entry.Hash{}, c.authentic)
			same(t, "the plan is summed", len(service.Plans) > 0, c.says == "")
			if c.says == "" {
				same(t, "evaluations", d.Evaluations, []audit.Evaluation{{Evaluation: evaluations[0], Trusted: true}, {Evaluation: evaluations[1]}})
				mentions(t, `pass unchecked: ["images"]`, service.Notes...)
			}
		})
	}
}

func TestRecordsAreCountedByKind(t *testing.T) {
	s := newSite(t)
	agents := &entry.Agents{Catalogue: entry.Hash{1}, Planner: entry.Component{Name: "oracle", Binding: entry.Asserted}}
	s.declare(func(d *entry.Declaration) { d.Agents = agents })
	inst := s.provider.Enrol(s.Log, s.declaration)
	b := inst.Batch(s.Log, 6, 0, 1, 2, 3, 4, 5)
	for i, kind := range []entry.Kind{entry.Manifest, entry.Inference, entry.Action, entry.Action, entry.Inference, entry.TaskEnd} {
		b.Records[i].Kind = kind
	}
	b.Records[3].Outcome, b.Records[4].Outcome = entry.Blocked, entry.Blocked
	s.Append(s.Add(b, inst.Key).Leaf)
	s.call()
	s.send(inst, 6)
	s.fallDue()
	service := s.expect(audit.Complete, 0).Services[0]
	want := audit.Outcomes{Served: 4, Blocked: 2, Kinds: audit.Kinds{Manifests: 1, Actions: 2, TaskEnds: 1, BlockedActions: 1}}
	same(t, "outcomes", []audit.Outcomes{service.Outcomes, service.Declarations[1].Outcomes}, []audit.Outcomes{want, want})
	same(t, "inferences", service.Outcomes.Inferences(), 2)
	same(t, "agents", service.Declarations[1].Agents, agents)
	mentions(t, `the planner "oracle" (asserted)`, service.Notes...)
}
