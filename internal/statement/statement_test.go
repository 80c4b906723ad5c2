package statement

import (
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

var provider = testkit.NewProvider("provider.example", "chat.example")

const written = `version: 1
service: chat.example
minimum_group: 100
method: Rules
traffic:
  apis: [openai-responses, OpenAI-Chat, openai-chat]
  outcomes: [blocked, Served]
reads: prompt
questions:
  - name: cats
    text: '\bcat\b'
`

func wantError(t *testing.T, err error, says string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), says) {
		t.Errorf("got %v, want an error with %q", err, says)
	}
}

func TestPlanAsWritten(t *testing.T) {
	want := &entry.Plan{Service: "chat.example", MinGroup: 100, Method: entry.MethodRules, ReadsPrompt: true,
		Classifier: entry.Component{Name: "rules", Binding: entry.Measured}, APIs: []string{"openai-chat", "openai-responses"},
		Outcomes: []entry.Outcome{entry.Served, entry.Blocked}, Questions: []entry.Question{{Name: "cats", Text: `\bcat\b`}}}
	for _, text := range []string{written, "\ufeff" + strings.ReplaceAll(written, "\n", "\r\n"), string(MarshalPlan(want))} {
		if got, err := ParsePlan([]byte(text)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q: got %+v, %v", text, got, err)
		}
	}
}

func TestPlanRefusals(t *testing.T) {
	for _, c := range [][3]string{
		{"version: 1", "version: 2", "upgrade"},
		{"100", "1", "line 3"},
		{"Rules", "chat", `"classifier" is missing`},
		{"Rules", "chat\nclassifier: {name: judge}", `"binding" is missing`},
		{"Rules", "chat\nclassifier: {name: judge, binding: measured}", "rollcall manifest"},
		{"OpenAI-Chat", "openai", "use one of"},
		{"[blocked, Served]", "[]", "missing or empty"},
		{"Served", "fine", "none of served"},
		{"reads: prompt\n", "", `"reads" is missing`},
		{`'\bcat\b'`, `"\bcat\b"`, "single quotes"},
		{`'\bcat\b'`, "|\n      cat", "line break"},
		{`'\bcat\b'`, "cafe\u0301", "apart from its letter"},
		{`'\bcat\b'`, "(cat", "missing closing )"},
		{`'\bcat\b'`, strings.Repeat("a", 1025), "1024 bytes"},
		{`'\bcat\b'`, "cat\n  - {name: cats, text: kitten}", "two questions"},
		{"reads:", strings.Repeat("\n", MaxPlanSize) + "reads:", "over the limit"},
	} {
		_, err := ParsePlan([]byte(strings.Replace(written, c[0], c[1], 1)))
		wantError(t, err, c[2])
	}
}

func TestChangedValuesBreakSignatures(t *testing.T) {
	plan := string(MarshalPlan(provider.Plan()))
	for _, c := range [][2]string{{"group: 2", "group: 3"}, {"dog", "hog"}, {"'prompt', ", ""}, {"measured", "asserted"}, {"reads:", "traffic: {models: m}\nreads:"}} {
		if _, err := ParsePlan([]byte(strings.Replace(plan, c[0], c[1], 1))); !errors.Is(err, entry.ErrSignature) {
			t.Errorf("a plan with %q for %q: %v", c[1], c[0], err)
		}
	}
	evaluation := string(MarshalEvaluation(new(testkit.Auditor.Evaluation("safety", entry.Hash{0xab}))))
	for _, c := range [][2]string{{"safety", "bias"}, {"'ab00", "'ac00"}, {"2026", "2027"}, {"passed", "failed"}, {"report:", "#"}} {
		if _, err := ParseEvaluation([]byte(strings.Replace(evaluation, c[0], c[1], 1))); !errors.Is(err, entry.ErrSignature) {
			t.Errorf("an evaluation with %q for %q: %v", c[1], c[0], err)
		}
	}
	_, err := ParseEvaluation([]byte(evaluation[:len(evaluation)-9]))
	wantError(t, err, "whole copy")
	_, err = ParseEvaluation([]byte(plan))
	wantError(t, err, "unknown key")
}

func TestLargestPlanFits(t *testing.T) {
	want := provider.Plan(func(p *entry.Plan) {
		p.Questions = nil
		for i := range 64 {
			name := string(rune('0'+i)) + strings.Repeat("\u00ad", 127)
			if p.Models = append(p.Models, name); i < entry.MaxQuestions {
				p.Questions = append(p.Questions, entry.Question{Name: name, Text: strings.Repeat("\u00ad", 512)})
			}
		}
	})
	if got, err := ParsePlan(MarshalPlan(want)); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("the plan came back changed: %v", err)
	}
}

func FuzzTextComesBackUnchanged(f *testing.F) {
	for _, text := range []string{"plain", "null", "~", " it's: #1 ", `"\b"`, "a\u2028b\u202e\ufeff\u00a0\uffff\U000e0001", "[é, 猫]", "!x &y *z", "1e3"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if entry.CheckName(text) != nil {
			t.Skip()
		}
		evaluation := new(testkit.Auditor.Evaluation(text, entry.Hash{1}))
		if got, err := ParseEvaluation(MarshalEvaluation(evaluation)); err != nil || !reflect.DeepEqual(got, evaluation) {
			t.Errorf("got %+v, %v", got, err)
		}
		plan := provider.Plan(func(p *entry.Plan) {
			p.Method, p.Models, p.Questions[0] = entry.MethodChat, []string{text}, entry.Question{Name: "first", Text: text + "\n\t" + text}
			p.Classifier = entry.Component{Name: text, Binding: entry.Measured, Digest: entry.Hash{2}}
		})
		if got, err := ParsePlan(MarshalPlan(plan)); err != nil || !reflect.DeepEqual(got, plan) {
			t.Errorf("got %+v, %v", got, err)
		}
	})
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(written))
	f.Add(MarshalPlan(provider.Plan()))
	f.Add(MarshalEvaluation(new(testkit.Auditor.Evaluation("harm", entry.Hash{1}))))
	f.Fuzz(func(t *testing.T, file []byte) {
		if plan, err := ParsePlan(file); err == nil {
			if again, err := ParsePlan(MarshalPlan(plan)); err != nil || !reflect.DeepEqual(again, plan) {
				t.Errorf("%+v came back as %+v, %v", plan, again, err)
			}
		}
		if evaluation, err := ParseEvaluation(file); err == nil && (evaluation.Name != "harm" || evaluation.Model != entry.Hash{1}) {
			t.Errorf("nobody signed %+v", evaluation)
		}
	})
}
