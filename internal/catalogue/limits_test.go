package catalogue

import (
	"fmt"
	"strings"
	"testing"
)

func letters(n int) string { return strings.Repeat("a", n) }

func second[T any](_ T, err error) error { return err }

func numbered(n int, format string) string {
	items := make([]string, n)
	for i := range items {
		items[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(items, " ")
}

func TestLimits(t *testing.T) {
	planning := func(c *Catalogue, prompt string) error { return second(c.Plan(t.Context(), RulesPlanner, prompt)) }
	judging := func(m *Manifest, arguments string) error {
		if v := m.Judge(State{}, call("t", arguments)); !v.Allowed() {
			return fmt.Errorf("denied as %v", v)
		}
		return nil
	}
	under := func(require string) *Manifest { return manifestOf(t, allTypes, require) }
	cleaning := func(helper, text string) error { return judging(under(helper+`(args.s) != ""`), `{"s":"`+text+`"}`) }
	declaring := func(arguments string) error { return second(Parse("c.yaml", oneTool(arguments, "true"))) }

	// One rule gives each of 64 tools its long paths, and the prompt fills the rest.
	large := must(Parse("c.yaml", fmt.Appendf(nil, `{version: 1, name: n, mentions: {m: a+}, tools: {%s}, default_task: t,
  tasks: {t: {description: d, tools: {%s}, rules: [{id: r, require: 'size(prompt.m) > 0', confine: {read: [%s]}}]}}}`,
		numbered(64, "t%d: {grant: {read: [/srv]}},"), numbered(64, "t%d: 1,"), numbered(4, "/srv/%d"+letters(4000)+","))))
	smallest := len(plan(large, "a").Bytes())

	// Each byte of the path costs one unit.
	costly, list := under(quadratic+` && cleanPath(args.s) != ""`), `{"l":[`+strings.Repeat("1,", 406)+`1],"s":"`
	var cheapest uint64
	args, _ := parseArguments([]byte(list + `a"}`))
	costly.Rules[0].programs["t"].run(map[string]any{"args": args}, &cheapest)

	for _, c := range []struct {
		name  string
		limit int
		says  string
		try   func(n int) error
	}{
		{"values of a kind together", 64 << 10, "65536 bytes in all", func(n int) error {
			// Cleaning adds a slash to each, so they are one byte longer than the prompt.
			urls := numbered(16, "http://h%d?"+letters(4000))
			return planning(must(Parse("c.yaml", oneTool("{}", "size(prompt.urls) > 0"))), urls+letters(n-1-len(urls)))
		}},
		{"manifest", 1 << 20, "1048576", func(n int) error {
			m, err := large.Plan(t.Context(), RulesPlanner, letters(n-smallest+1))
			if err != nil {
				return err
			}
			return second(large.ParseManifest(m.Bytes()))
		}},
		{"cost", 1_000_000, "too-costly", func(n int) error { return judging(costly, list+letters(n-int(cheapest)+1)+`"}`) }},
		{"planner's answer", 64 << 10, "65536", func(n int) error { return second(parseAnswer(`{"task":"` + letters(n-11) + `"}`)) }},
		{"name", 64, "1 to 64", func(n int) error { return declaring("{" + letters(n) + ": string}") }},
		{"milliseconds granted", 3_600_000, "time", func(n int) error { return declaring(fmt.Sprintf("{}\n    grant: {time: %dms}", n)) }},
		{"memory granted", 1 << 20, "1048576", func(n int) error { return declaring(fmt.Sprintf("{}\n    grant: {memory_mib: %d}", n)) }},
		{"number", 40, "ambiguous", func(n int) error { return judging(under("true"), `{"n":1.`+strings.Repeat("0", n-2)+"}") }},
		{"path", 4096, "undecidable", func(n int) error { return cleaning("cleanPath", letters(n)) }},
		{"URL", 8192, "undecidable", func(n int) error { return cleaning("cleanURL", "http://h/?"+letters(n-10)) }},
		{"mail address", 254, "undecidable", func(n int) error { return cleaning("mailAddress", letters(n-2)+"@h") }},
		{"domain", 253, "undecidable", func(n int) error { return cleaning("urlHost", "http://"+strings.Repeat("a.", 125)+letters(n-250)) }},
	} {
		if err := c.try(c.limit); err != nil {
			t.Errorf("%s: %d is refused: %.300v", c.name, c.limit, err)
		}
		if err := c.try(c.limit + 1); err == nil || !strings.Contains(err.Error(), c.says) {
			t.Errorf("%s: %d gives %.300v, want an error with %q", c.name, c.limit+1, err, c.says)
		}
	}
}
