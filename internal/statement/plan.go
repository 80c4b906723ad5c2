package statement

import (
	"cmp"
	"math"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/yamlfile"
)

// apis are the guard's names. A misspelt one would put no traffic in scope, and nobody would notice.
var apis = []string{"openai-chat", "openai-responses", "anthropic-messages"}

// ParsePlan reads a plan, and checks its terms and the signatures that it has. It may have none yet: only
// [entry.Plan.Verify] says whether it may run.
func ParsePlan(data []byte) (*entry.Plan, error) {
	doc, err := parse("the plan", data, MaxPlanSize, "service", "minimum_group", "method", "classifier", "traffic", "reads", "questions", "signatures")
	if err != nil {
		return nil, err
	}
	traffic := doc.Get("traffic").Keys("apis", "models", "outcomes")
	reads := set(doc, "reads", func(v yamlfile.Value) string { return v.OneOf("prompt", "reply") })
	signatures := doc.Get("signatures").Keys("provider", "verifier")
	p := &entry.Plan{
		Service:     name(doc.Need("service")),
		MinGroup:    uint32(doc.Need("minimum_group").Uint(0, 2, math.MaxUint32)),
		Method:      doc.Need("method").OneOf(entry.MethodRules, entry.MethodChat),
		APIs:        set(traffic, "apis", func(v yamlfile.Value) string { return v.OneOf(apis...) }),
		Models:      set(traffic, "models", name),
		Outcomes:    set(traffic, "outcomes", outcome),
		ReadsPrompt: slices.Contains(reads, "prompt"),
		ReadsReply:  slices.Contains(reads, "reply"),
		Provider:    consent(signatures.Get("provider")),
		Verifier:    consent(signatures.Get("verifier")),
	}
	doc.Need("reads")
	p.Classifier = classifier(doc, p.Method)
	for _, item := range doc.Need("questions").List() {
		item.Keys("name", "text")
		p.Questions = append(p.Questions, entry.Question{Name: name(item.Need("name")), Text: question(item.Need("text"), p.Method)})
	}
	if err := doc.Err(); err != nil {
		return nil, err
	}
	if err := p.Check(); err != nil {
		return nil, err
	}
	return p, nil
}

// set refuses an empty list, which reads as nothing and would mean all.
func set[T cmp.Ordered](parent yamlfile.Value, key string, read func(yamlfile.Value) T) (items []T) {
	if parent.Has(key) {
		for _, item := range parent.Need(key).List() {
			items = append(items, read(item))
		}
	}
	slices.Sort(items)
	return slices.Compact(items)
}

func outcome(v yamlfile.Value) (o entry.Outcome) {
	v.Check(o.UnmarshalText([]byte(strings.ToLower(v.Text()))))
	return o
}

func classifier(doc yamlfile.Value, method string) entry.Component {
	if method == entry.MethodRules && !doc.Get("classifier").Present() {
		return entry.Component{Name: entry.MethodRules, Binding: entry.Measured}
	}
	v := doc.Need("classifier").Keys("name", "binding", "digest")
	c := entry.Component{Name: name(v.Need("name")), Digest: hash(v.Get("digest"))}
	v.Get("binding").Check(c.Binding.UnmarshalText([]byte(strings.ToLower(v.Need("binding").Text()))))
	if method == entry.MethodChat && c.Binding == entry.Measured && c.Digest == (entry.Hash{}) {
		v.Get("digest").Fail(`is missing, and a measured classifier needs it; "rollcall manifest" prints it`)
	}
	return c
}

// question catches the ways in which YAML or an editor turns an expression into one that never matches.
func question(v yamlfile.Value, method string) string {
	text := v.Text()
	if strings.ContainsFunc(text, func(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' }) {
		v.Fail(`holds a control character; in double quotes YAML reads \b as a backspace, so use single quotes`)
	}
	if method == entry.MethodRules {
		if strings.Contains(text, "\n") {
			v.Fail(`holds a line break, which would be part of the expression; write it on one line in single quotes, with \n to match one`)
		}
		if strings.ContainsFunc(text, func(r rune) bool { return r >= '\u0300' && r <= '\u036f' }) {
			v.Fail(`has an accent stored apart from its letter, which would miss most text; retype the letter, or write the accent as in \x{301}`)
		}
		_, err := regexp.Compile(text)
		v.Check(err)
	}
	return text
}

func consent(v yamlfile.Value) *entry.Consent {
	if !v.Present() {
		return nil
	}
	v.Keys("key", "signature")
	return &entry.Consent{Key: entry.PublicKey(hash(v.Need("key"))), Signature: signature(v.Need("signature"))}
}

// MarshalPlan returns the file of a plan, with the signatures that it has.
func MarshalPlan(p *entry.Plan) []byte {
	var f file
	f.line("# A monitoring plan. Changing any value breaks its signatures.")
	f.line("version: 1\nservice: %s\nminimum_group: %d\nmethod: %s", quote(p.Service), p.MinGroup, quote(p.Method))
	f.line("classifier:\n  name: %s\n  binding: %v", quote(p.Classifier.Name), p.Classifier.Binding)
	if p.Classifier.Digest != (entry.Hash{}) {
		f.line("  digest: '%v'", p.Classifier.Digest)
	}
	if len(p.APIs)+len(p.Models)+len(p.Outcomes) > 0 {
		f.line("traffic:")
	}
	list(&f, "  apis", p.APIs, quote)
	list(&f, "  models", p.Models, quote)
	list(&f, "  outcomes", p.Outcomes, entry.Outcome.String)
	list(&f, "reads", p.Reads(), quote)
	f.line("questions:")
	for _, q := range p.Questions {
		f.line("  - name: %s\n    text: %s", quote(q.Name), quote(q.Text))
	}
	if p.Provider != nil || p.Verifier != nil {
		f.line("signatures:")
	}
	f.consent("provider", p.Provider)
	f.consent("verifier", p.Verifier)
	return f
}

func list[T any](f *file, key string, items []T, spell func(T) string) {
	var words []string
	for _, item := range items {
		words = append(words, spell(item))
	}
	if words != nil {
		f.line("%s: [%s]", key, strings.Join(words, ", "))
	}
}

func (f *file) consent(party string, c *entry.Consent) {
	if c != nil {
		f.line("  %s:\n    key: '%v'\n    signature: %s", party, c.Key, encodeSignature(c.Signature))
	}
}
