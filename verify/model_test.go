package verify_test

import (
	"testing"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/policy"
)

func TestAnEvaluationIsBoundOnlyByAWholeChain(t *testing.T) {
	evaluated := entry.Component{Name: "big", Binding: entry.Measured, Digest: entry.Hash{1}}
	asserted := entry.Component{Name: "big", Binding: entry.Asserted, Digest: entry.Hash{1}}
	small := entry.Component{Name: "small", Binding: entry.Measured, Digest: entry.Hash{2}}
	for name, test := range map[string]struct {
		models          []entry.Component
		servedBy        string
		auditor         testkit.Key
		traced, isBound bool
	}{
		"whole":                  {[]entry.Component{small, evaluated}, "big", testkit.Auditor, true, true},
		"the only model":         {[]entry.Component{evaluated}, "", testkit.Auditor, true, true},
		"another model answered": {[]entry.Component{evaluated, small}, "small", testkit.Auditor, true, false},
		"either might have":      {[]entry.Component{evaluated, small}, "", testkit.Auditor, false, false},
		"an undeclared model":    {[]entry.Component{evaluated}, "small", testkit.Auditor, false, false},
		"an asserted model":      {[]entry.Component{asserted}, "big", testkit.Auditor, true, false},
		"an unknown auditor":     {[]entry.Component{evaluated}, "big", ruler, true, false},
	} {
		s := script{
			declaration: func(_ *story, d *entry.Declaration) {
				d.Models, d.Evaluations = test.models, []entry.Evaluation{test.auditor.Evaluation("safety", evaluated.Digest)}
			},
			serve: func(s *story) {
				s.parts[len(s.parts)-1] = entry.NewPart(entry.PartDetails, testkit.Must(entry.Details{ServedBy: test.servedBy}.Marshal()), nil)
			},
		}.play()
		s.policy.Auditors = []policy.Ranged[entry.PublicKey]{{Value: testkit.Auditor.Public}}
		if rec := testkit.Must(s.check()).Record; (rec.Model != nil) != test.traced || rec.Evaluations[0].Bound != test.isBound {
			t.Errorf("%s: got the model %v and %+v", name, rec.Model, rec.Evaluations)
		}
	}
}
