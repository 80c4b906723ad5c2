package catalogue

import (
	"bytes"
	"context"
	"crypto/sha256"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func TestBadCatalogues(t *testing.T) {
	text := string(example().Bytes())
	for _, test := range [][3]string{
		{"version: 1", "version: 2", "upgrade"},
		{"at_most: 2", "at_mots: 2", "unknown key"},
		{"at_most: 2", "at_most:", "missing or empty"},
		{"at_most: 2", "at_most: 0", "from 1 to 4096"},
		{"forbid: true", "forbid: false", "restricts nothing"},
		{"tools: [fetch, send_mail]", "tools: []", "missing or empty"},
		{"tools: [fetch, send_mail]", "tools: [',']", "empty item"},
		{"tools: [fetch, send_mail]", "tools: [fetch, sendmail]", `"sendmail", which is not one of`},
		{"after: [find_customer]", "after: [fetch]", "not one of: find_customer, send_mail"},
		{"after: [find_customer]", "after: [send_mail]", "wait for itself"},
		{"id: offline", "id: reviewable", "as in another rule"},
		{"id: offline", "id: 'a:b'", "ASCII letters"},
		{"        cites: AI Act Article 15(5), cybersecurity\n", "", `"cites" is missing`},
		{"  read_file:\n", "  Fetch:\n", "differ only in case"},
		{"{url: string}", "{url: text}", "use one of string"},
		{"{url: string}", "{url: object}", `must have "fields"`},
		{"['@network']", "[@network]", "@network, put it in quotes"},
		{"connect: [443]", "connect: [example.com]", "from 1 to 65535"},
		{"read: [/srv/office]", "read: [office]", "absolute path"},
		{"read: [/srv/office]", "read: [/srv/*]", "wildcards"},
		{"connect: []}", "connect: }", "[] for none"},
		{"confine: {syscalls: ['@write']", "confine: {syscalls: [mkdir]", "as their grants do"},
		{`when: ['\bC-[0-9]{4,8}\b']`, `when: ["\bC"]`, "single quotes"},
		{`when: ['\bC-[0-9]{4,8}\b']`, `when: ['(']`, "RE2"},
		{"  customers:", "  urls:", "another name"},
		{"[gdpr, recruitment]", "[gdpr, hipaa]", "not one of"},
		{"default_task: converse", "default_task: chat", "not one of"},
		{"{find_customer: 3,", "{find_customer: ,", "missing or empty"},
		{"require: args.id in prompt.customers", "require: !has(args.id) || false", "put it in quotes"},
		{"text: Write only", "text: " + strings.Repeat("x", maxWordsBytes), "move the rest"},
		{"name:", "#" + strings.Repeat("x", MaxSize) + "\nname:", "over the limit"},
	} {
		if !strings.Contains(text, test[0]) {
			t.Fatalf("the example lacks %q", test[0])
		}
		if _, err := Parse("c.yaml", []byte(strings.Replace(text, test[0], test[1], 1))); err == nil || !strings.Contains(err.Error(), test[2]) {
			t.Errorf("%.60q: got %v, want %q", test[1], err, test[2])
		}
	}
}

func TestBadExpressions(t *testing.T) {
	for expression, want := range map[string]string{
		`args.z == 1`:                                    "args has [b i l n o s x]",
		`prompt.people.size() > 0`:                       "prompt has [addresses paths urls]",
		`args.s == 1`:                                    "no matching overload",
		`args.x.key == 1`:                                "undefined field",
		`args.s`:                                         "true or false",
		`args.s == “a”`:                                  "straight quotes",
		`within(args.s, "/")`:                            "pathWithin",
		`dyn(args).all(k, k != "s")`:                     "undeclared reference",
		`(args.b ? args : [][0]) == [][0].x`:             "no fixed type",
		`{"a": 1}.all(k, k == args.s)`:                   "builds a map",
		`"a".matches(args.s)`:                            "written out",
		`args.s.matches("(")`:                            "invalid matches argument",
		`pathWithin(args.s, ["/a/../b"])`:                `cannot take "/a/../b"`,
		`urlWithin(args.s, "example.com")`:               "must be http",
		`timestamp(args.s).getHours("Europe/Paris") > 8`: "undeclared reference",
		strings.Repeat("true && ", 600) + "true":         "limit",
	} {
		if _, err := Parse("c.yaml", oneTool(allTypes, expression)); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "c.yaml: line 13") {
			t.Errorf("%.60s: got %v, want %q", expression, err, want)
		}
	}
}

func TestDigestSurvivesEditors(t *testing.T) {
	c := example()
	resaved := must(Parse("c.yaml", []byte("\ufeff\ufeff"+strings.ReplaceAll(string(c.Bytes()), "\n", "\r\n"))))
	if resaved.Digest() != c.Digest() || c.Digest() != sha256.Sum256(resaved.Bytes()) {
		t.Error("the digest changed")
	}
}

func TestExampleCitesEveryRule(t *testing.T) {
	c := example()
	var rules []*Rule
	for _, r := range c.Regulations {
		rules = append(rules, r.Rules...)
	}
	for _, task := range c.Tasks {
		rules = append(rules, task.Rules...)
	}
	for _, rule := range rules {
		if !strings.Contains(rule.Cites, "Article") || rule.Text == "" {
			t.Errorf("%s cites %q", rule.ID, rule.Cites)
		}
	}
	if !strings.Contains(c.Notice, "NOT LEGAL ADVICE") || c.Warnings() != nil {
		t.Errorf("notice %q, warnings %q", c.Notice, c.Warnings())
	}
}

func TestTheManualIsTrue(t *testing.T) {
	manual := strings.ReplaceAll(string(must(os.ReadFile("../../docs/catalogue.md"))), "\r\n", "\n")
	_, sample, _ := strings.Cut(manual, "```yaml\n")
	sample, _, _ = strings.Cut(sample, "```")
	if warnings := must(Parse("the manual", []byte(sample))).Warnings(); warnings != nil {
		t.Errorf("its sample has the warnings %q", warnings)
	}
	names := slices.Concat(restrictions, grantKeys, slices.Collect(maps.Keys(helpers)))
	for code := range meanings {
		names = append(names, string(code))
	}
	for _, name := range names {
		if !strings.Contains(manual, "`"+name) {
			t.Errorf("it lacks %s", name)
		}
	}
}

func TestWarnings(t *testing.T) {
	c := must(Parse("c.yaml", []byte(`
version: 1
name: n
tools: {a: , b: , c: {arguments: {v: string}}, idle: }
regulations:
  stray: {title: t, rules: {id: s, cites: c, at_most: 1}}
tasks:
  t:
    description: d
    tools: {a: 1, b: 1, c: 1}
    rules: [{id: ab, tools: a, after: b}, {id: ba, tools: b, after: a}]
`)))
	got := c.Warnings()
	for i, want := range []string{"tool idle", "regulation stray", "task type t", "a can never run", "b can never run", "arguments of c"} {
		if len(got) != 6 || !strings.Contains(got[i], want) {
			t.Fatalf("no %q in %q", want, got)
		}
	}
}

func TestConfine(t *testing.T) {
	const grant = `{syscalls: '@write, @network', read: [/a, /b/c, /d], write: [/w, /a/w], execute: [/x], connect: [443, 80], time: 5s}`
	for ceiling, change := range map[string]func(*Grant){
		`{time: 1m, memory_mib: 9999, connect: [80, 443, 22], read: [/]}`: func(*Grant) {},
		`{time: 1s, memory_mib: 64}`:                                      func(g *Grant) { g.TimeMS, g.MemoryMiB = 1000, 64 },
		`{syscalls: ['@write'], connect: [443]}`:                          func(g *Grant) { g.Syscalls, g.Connect = []string{"@write"}, []uint16{443} },
		`{write: [/w/1, /ww, /b], execute: []}`:                           func(g *Grant) { g.Write, g.Execute = []string{"/w/1"}, nil },
		`{read: [/a/1, /b, /dd], execute: [/x]}`:                          func(g *Grant) { g.Read, g.Write = []string{"/a/1", "/b/c"}, nil },
	} {
		c := must(Parse("c.yaml", []byte("version: 1\nname: n\ntools: {t: {grant: "+grant+"}}\ndefault_task: k\n"+
			"tasks: {k: {description: d, tools: {t: 1}, rules: {id: r, confine: "+ceiling+"}}}")))
		want := c.Tool("t").Grant
		change(&want)
		if got := plan(c, "go").Tool("t").Grant; !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, want %+v", ceiling, got, want)
		}
	}
}

func FuzzCatalogue(f *testing.F) {
	f.Add(example().Bytes(), summaryPrompt)
	f.Add(oneTool(allTypes, `args.s in prompt.paths`), "read /a/b.")
	f.Fuzz(func(t *testing.T, data []byte, prompt string) {
		c, err := Parse("c.yaml", data)
		if err != nil {
			return
		}
		c.Warnings()
		m, err := c.Plan(context.Background(), RulesPlanner, prompt)
		if err != nil {
			return
		}
		other := must(Parse("again", c.Bytes()))
		again, err := other.ParseManifest(m.Bytes())
		if err != nil || !bytes.Equal(again.Bytes(), m.Bytes()) || other.CheckPrompt(again, prompt) != nil {
			t.Fatalf("an honest manifest was refused: %v", err)
		}
	})
}

func BenchmarkParse(b *testing.B) {
	text := example().Bytes()
	for b.Loop() {
		must(Parse("c.yaml", text))
	}
}
