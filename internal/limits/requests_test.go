package limits

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/rollcall-log/rollcall/internal/catalogue"
	"github.com/rollcall-log/rollcall/internal/chat"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

func TestRequestJSON(t *testing.T) {
	parse := func(option string) error {
		return second(chat.Completions.ParseRequest([]byte(`{"model":"m","messages":[{"role":"user","content":"Hello"}],"a":` + option + "}")))
	}
	holds(t, "depth", 128, "128", func(n int) error { return parse(strings.Repeat("[", n-1) + strings.Repeat("]", n-1)) })
	// The rest of the request has six values.
	holds(t, "values", 200_000, "200000", func(n int) error { return parse("[" + numbered(n-6, "%d") + "]") })
}

// catalogueWith has the tool "t" and one task type, with more text in the places that are named.
func catalogueWith(more map[string]string) (*catalogue.Catalogue, error) {
	return catalogue.Parse("catalogue.yaml", fmt.Appendf(nil, `version: 1
name: limits
%s
tools: {t: {arguments: {v: optional any, %s}}, %s}
default_task: only
tasks: {only: {description: d, tools: {t: 1}, rules: [%s]}, %s}
`, more["top"], more["fields"], more["tools"], more["rules"], more["tasks"]))
}

func TestCatalogue(t *testing.T) {
	rule := func(key string) func(int) string {
		return func(n int) string { return "{id: r, at_most: 1, " + key + ": " + letters(n) + "}" }
	}
	for _, c := range []struct {
		name, place string
		limit       int
		text        func(n int) string
	}{
		{"tools", "tools", 256, func(n int) string { return numbered(n-1, "t%d: {arguments: {}}") }},
		{"task types", "tasks", 256, func(n int) string { return numbered(n-1, "t%[1]d: {description: d, when: w%[1]d}") }},
		{"fields", "fields", 256, func(n int) string { return numbered(n-1, "f%d: string") }},
		{"regulations", "top", 256, func(n int) string {
			return "regulations: {" + numbered(n, "g%[1]d: {title: t, rules: [{id: r%[1]d, cites: c, at_most: 1}]}") + "}"
		}},
		{"triggers", "tasks", 256, func(n int) string { return "other: {description: d, when: [" + numbered(n, "w%d") + "]}" }},
		{"paths", "tools", 256, func(n int) string { return "u: {arguments: {}, grant: {read: [" + numbered(n, "/srv/%d") + "]}}" }},
		{"ports", "tools", 256, func(n int) string { return "u: {arguments: {}, grant: {connect: [" + numbered(n, "1%d") + "]}}" }},
		{"nesting", "fields", 8, func(n int) string {
			return strings.Repeat("f: {type: object, fields: {", n-1) + "f: string" + strings.Repeat("}}", n-1)
		}},
		{"rules and tools", "rules", 4096, func(n int) string { return numbered(n, "{id: r%d, at_most: 1}") }},
		{"count of calls", "rules", 4096, func(n int) string { return fmt.Sprintf("{id: r, at_most: %d}", n) }},
		{"require", "rules", 4096, func(n int) string { return `{id: r, require: 'size("` + letters(n-12) + `") > 0'}` }},
		{"cites", "rules", 1024, rule("cites")},
		{"text", "rules", 1024, rule("text")},
		{"expression", "top", 1024, func(n int) string { return "mentions: {m: " + letters(n) + "}" }},
	} {
		holds(t, c.name, c.limit, fmt.Sprint(c.limit), func(n int) error { return second(catalogueWith(map[string]string{c.place: c.text(n)})) })
	}
}

func TestTasks(t *testing.T) {
	c := testkit.Must(catalogueWith(map[string]string{"rules": "{id: r, require: 'size(prompt.addresses) >= 0'}"}))
	plan := func(prompt string) (*catalogue.Manifest, error) {
		return c.Plan(t.Context(), catalogue.RulesPlanner, prompt)
	}
	holds(t, "prompt", 64*kib, "65536", func(n int) error { return second(plan(letters(n))) })
	holds(t, "addresses in a prompt", 256, "256", func(n int) error { return second(plan(numbered(n, " a%d@example.org"))) })

	manifest := testkit.Must(plan("Hello"))
	judge := func(value string) error {
		if verdict := manifest.Judge(catalogue.State{}, catalogue.Call{Tool: "t", Arguments: []byte(`{"v":` + value + "}")}); verdict.Code != catalogue.Allowed {
			return errors.New(string(verdict.Code))
		}
		return nil
	}
	const oversized = "oversized-arguments"
	holds(t, "bytes of arguments", 256*kib, oversized, func(n int) error { return judge(padded("1", n-len(`{"v":}`))) })
	holds(t, "values of arguments", 8192, oversized, func(n int) error { return judge("[" + numbered(n-2, "%d") + "]") })
	holds(t, "depth of arguments", 32, oversized, func(n int) error { return judge(strings.Repeat("[", n-1) + "1" + strings.Repeat("]", n-1)) })
}
