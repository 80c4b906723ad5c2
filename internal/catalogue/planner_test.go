package catalogue

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestMentions(t *testing.T) {
	c := example()
	for _, test := range []struct{ kind, prompt, want string }{
		{"addresses", "To:A@example.org,b@example.org; (c@example.org). D <d@example.org> [e](mailto:e@example.org) **a@example.org**?",
			"a@example.org b@example.org c@example.org d@example.org e@example.org"},
		{"addresses", "请发给，a@example.org。", "a@example.org"},
		{"addresses", "jürgen@example.org a@example.orgé https://u:p@example.org", ""},
		{"urls", "See [it](https://example.org/a_(b)), “HTTP://example.org:80?a,b”. Not example.org.", "http://example.org/?a,b https://example.org/a_(b)"},
		{"paths", "Read `/srv/a/`, /srv/b.txt and/or / and /srv/../etc.", "/srv/a /srv/b.txt"},
		{"customers", "C-1042, C-1042 and XC-9999", "C-1042"},
	} {
		if got := strings.Join(must(c.mentioned(test.kind, test.prompt)), " "); got != test.want {
			t.Errorf("%q: got %q", test.prompt, got)
		}
	}
}

func TestUnusablePrompts(t *testing.T) {
	c, crowd := example(), "Summarise and mail"
	for i := range maxMentions + 1 {
		crowd += fmt.Sprintf(" a%d@example.org", i)
	}
	for _, prompt := range []string{" \n", "\xff", strings.Repeat("a", MaxPromptSize+1), crowd} {
		if _, err := c.Plan(t.Context(), RulesPlanner, prompt); !errors.Is(err, ErrPrompt) {
			t.Errorf("%.30q: %v", prompt, err)
		}
	}
	strict := must(Parse("c.yaml", bytes.Replace(c.Bytes(), []byte("default_task: converse"), nil, 1)))
	if _, err := strict.Plan(t.Context(), RulesPlanner, "Hello"); !errors.Is(err, ErrNoTask) {
		t.Error(err)
	}
}

func TestModelPlanner(t *testing.T) {
	c := example()
	answering := func(answer string, err error) (*Manifest, error) {
		return c.Plan(t.Context(), ModelPlanner(func(_ context.Context, instructions, prompt string) (string, error) {
			if prompt != healthPrompt || !strings.Contains(instructions, "read_file(path), limit 10") || strings.Contains(instructions, "ana@") {
				t.Errorf("asked %q about %q", instructions, prompt)
			}
			return answer, err
		}), healthPrompt)
	}
	// The model can drop neither the task type's regulation nor the one that the prompt triggers.
	m := must(answering("```json\n"+`{"task":"summarise","regulations":["recruitment"],"calls":{"read_file":2,"send_mail":1}}`+"\n```\n", nil))
	if !slices.Equal(m.Regulations, []string{"gdpr", "gdpr-special", "recruitment"}) || len(m.Tools) != 1 || m.Tool("read_file").Calls != 2 {
		t.Errorf("%s", m.Bytes())
	}
	for answer, want := range map[string]string{
		`{"task":""}`:       ErrNoTask.Error(),
		`{"task":"secret"}`: ErrWidens.Error(),
		`{"task":"summarise","regulations":["secret"]}`: ErrWidens.Error(),
		`{"task":"summarise","calls":{"secret":1}}`:     ErrWidens.Error(),
		`{"task":"summarise","calls":{"read_file":11}}`: ErrWidens.Error(),
		`{"task":"summarise","secret":1}`:               "one JSON object",
		`{"task":"converse"} secret`:                    "one JSON object",
		strings.Repeat(" ", maxAnswerSize+1):            "more than",
	} {
		if _, err := answering(answer, nil); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%.60s: got %v, want %q", answer, err, want)
		}
	}
	if _, err := answering(`{"task":"converse"}`, context.Canceled); !errors.Is(err, context.Canceled) {
		t.Error(err)
	}
}

func BenchmarkPlan(b *testing.B) {
	c := example()
	for b.Loop() {
		plan(c, summaryPrompt)
	}
}

func TestPastedTextHidesNoTrigger(t *testing.T) {
	c := example()
	for _, words := range []string{"medi\u00adcal", "hea\u200blth", "ｈｅａｌｔｈ", "sick\u00a0\r\nleave", "ethnic origin"} {
		if m := plan(c, "Summarise the notes on "+words); !slices.Contains(m.Regulations, "gdpr-special") {
			t.Errorf("%+q triggers only %q", words, m.Regulations)
		}
	}
}

// Whatever the prompt and a model's answer, a manifest is one that its checker accepts for that prompt.
func FuzzPlan(f *testing.F) {
	c := example()
	for _, prompt := range []string{summaryPrompt, customerPrompt, screeningPrompt, healthPrompt} {
		f.Add(prompt, "")
		f.Add(prompt, "```json\n"+`{"task":"summarise","regulations":["recruitment"],"calls":{"read_file":2,"send_mail":1}}`+"\n```")
	}
	f.Fuzz(func(t *testing.T, prompt, answer string) {
		planner := RulesPlanner
		if answer != "" {
			planner = ModelPlanner(func(context.Context, string, string) (string, error) { return answer, nil })
		}
		m, err := c.Plan(t.Context(), planner, prompt)
		if err != nil {
			return
		}
		if m, err = c.ParseManifest(m.Bytes()); err == nil {
			err = c.CheckPrompt(m, prompt)
		}
		if err != nil {
			t.Fatal(err)
		}
	})
}
