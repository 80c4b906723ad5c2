package catalogue

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/rollcall-log/rollcall/internal/yamlfile"
)

const (
	// maxItems limits each list of tools, regulations, task types, fields, triggers and paths.
	maxItems = 256
	// maxBindings limits the pairs of a rule and a tool, since each is compiled on its own.
	maxBindings     = 4096
	maxCalls        = 4096
	maxPatternBytes = 1024
	// maxWordsBytes limits a rule's citation and its text, which every denial repeats.
	maxWordsBytes = 1024
)

// A name fits a verdict in a record, and means the same to every reader.
var namePattern = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}$`)

// unquoted matches a set of system calls or a negation, whose first character YAML reserves.
var unquoted = regexp.MustCompile(`(?m)^[^#\n]*?(?:[\s\[,](@(?:write|spawn|network))\b|require: +(!))`)

func withQuotingHint(err error, text []byte) error {
	if match := unquoted.FindSubmatch(text); match != nil && strings.Contains(err.Error(), "not valid YAML") {
		return fmt.Errorf("%w; if a value starts with %s%s, put it in quotes", err, match[1], match[2])
	}
	return err
}

// A reader turns YAML into a catalogue. The document keeps the first error.
type reader struct {
	*Catalogue
	compiler  *compiler
	toolNames []string
	ruleIDs   map[string]bool
	bindings  int
}

func (c *Catalogue) read(top yamlfile.Value) (err error) {
	r := &reader{Catalogue: c, ruleIDs: map[string]bool{}}
	c.Name, c.Notice = top.Need("name").Text(), strings.TrimSpace(top.Get("notice").Text())
	c.mentions = readMentions(top.Get("mentions"))
	tools := top.Need("tools")
	r.toolNames = readNames(tools)
	for _, name := range r.toolNames {
		v := tools.Get(name).Keys("arguments", "grant")
		c.Tools = append(c.Tools, &Tool{name, readFields(v.Get("arguments"), 1), readGrant(v.Get("grant"))})
	}
	if top.Err() != nil {
		return top.Err()
	}
	if r.compiler, err = newCompiler(c); err != nil {
		return err
	}
	regulations := top.Get("regulations")
	regulationNames := readNames(regulations)
	for _, name := range regulationNames {
		v := regulations.Need(name).Keys("title", "when", "rules")
		c.Regulations = append(c.Regulations, &Regulation{
			Name: name, Title: oneLine(v.Need("title")), when: readTriggers(v, "when"), Rules: r.rules(v.Need("rules"), name, r.toolNames),
		})
	}
	tasks := top.Need("tasks")
	taskNames := readNames(tasks)
	for _, name := range taskNames {
		c.Tasks = append(c.Tasks, r.readTask(name, tasks.Need(name), regulationNames))
	}
	if v := top.Get("default_task"); v.Present() {
		c.fallback = c.task(reference(v, v.Text(), taskNames))
	}
	return top.Err()
}

func (r *reader) readTask(name string, v yamlfile.Value, regulations []string) *Task {
	v.Keys("description", "when", "regulations", "tools", "rules")
	t := &Task{
		Name: name, Description: oneLine(v.Need("description")), Regulations: references(v, "regulations", regulations),
		Calls: map[string]int{}, when: readTriggers(v, "when"), toolWhen: map[string]triggers{},
	}
	tools := v.Get("tools")
	for _, tool := range tools.Names() {
		calls := tools.Need(tool)
		reference(calls, tool, r.toolNames)
		if calls.IsMap() {
			t.toolWhen[tool] = readTriggers(calls.Keys("calls", "when"), "when")
			calls = calls.Need("calls")
		}
		t.Calls[tool] = int(calls.Uint(0, 1, maxCalls))
	}
	t.Rules = r.rules(v.Get("rules"), "", slices.Sorted(maps.Keys(t.Calls)))
	return t
}

// rules reads a list of rules that may speak of the given tools.
func (r *reader) rules(list yamlfile.Value, regulation string, tools []string) (rules []*Rule) {
	for _, v := range list.List() {
		if v.Err() != nil {
			return nil
		}
		rules = append(rules, r.rule(v, regulation, tools))
	}
	return rules
}

var restrictions = []string{"forbid", "after", "not_after", "at_most", "require", "confine"}

func (r *reader) rule(v yamlfile.Value, regulation string, tools []string) *Rule {
	v.Keys(append([]string{"id", "cites", "text", "tools"}, restrictions...)...)
	// A key left empty would look like a restriction and be none.
	for _, key := range restrictions {
		if v.Has(key) {
			v.Need(key)
		}
	}
	if regulation != "" {
		v.Need("cites")
	}
	rule := &Rule{
		ID: v.Need("id").Text(), Regulation: regulation, Cites: ruleWords(v.Get("cites")), Text: ruleWords(v.Get("text")),
		Tools:    slices.Sorted(slices.Values(tools)),
		Forbid:   v.Get("forbid").Bool(),
		After:    references(v, "after", tools),
		NotAfter: references(v, "not_after", tools),
		AtMost:   int(v.Get("at_most").Uint(0, 1, maxCalls)),
		Require:  strings.TrimSpace(v.Get("require").Text()),
		confine:  readConfinement(v.Get("confine")),
	}
	checkName(v.Get("id"), rule.ID)
	if r.ruleIDs[rule.ID] {
		v.Get("id").Fail("is %q, as in another rule; verdicts name rules by id, so give each its own", rule.ID)
	}
	r.ruleIDs[rule.ID] = true
	if v.Has("tools") {
		v.Need("tools")
		rule.Tools = references(v, "tools", tools)
	}
	if !rule.Forbid && rule.After == nil && rule.NotAfter == nil && rule.AtMost == 0 && rule.Require == "" && rule.confine == nil {
		v.Fail("has the rule %q, which restricts nothing; give it one of: %s", rule.ID, strings.Join(restrictions, ", "))
	}
	for _, tool := range rule.After {
		if slices.Contains(rule.Tools, tool) {
			v.Get("after").Fail(`makes %q wait for itself; list under "tools" only those that wait`, tool)
		}
	}
	if r.bindings += max(len(rule.Tools), 1); r.bindings > maxBindings {
		v.Fail(`takes the catalogue over %d pairs of a rule and a tool; name fewer under "tools"`, maxBindings)
	}
	if rule.confine != nil {
		rule.Confines = rule.confine.keys
		r.checkSyscalls(v.Get("confine").Get("syscalls"), rule)
	}
	if rule.Require != "" {
		rule.programs = r.programs(v.Get("require"), rule)
	}
	return rule
}

// checkSyscalls refuses a ceiling that would seem to keep one call of a set, and would take the whole set away.
func (r *reader) checkSyscalls(v yamlfile.Value, rule *Rule) {
	for _, name := range rule.confine.ceiling.Syscalls {
		granted := func(t *Tool) bool {
			return slices.Contains(rule.Tools, t.Name) && slices.Contains(t.Grant.Syscalls, name)
		}
		if !slices.ContainsFunc(r.Tools, granted) {
			v.Fail("keeps %+q, which none of the rule's tools is granted by that name; spell it as their grants do", name)
		}
	}
}

func (r *reader) programs(v yamlfile.Value, rule *Rule) map[string]*program {
	programs := map[string]*program{}
	for _, tool := range rule.Tools {
		if v.Err() != nil {
			break
		}
		var err error
		if programs[tool], err = r.compiler.compile(rule.Require, r.Tool(tool)); err != nil {
			v.Fail("cannot be used on %s: %w", tool, err)
		}
	}
	return programs
}

func oneLine(v yamlfile.Value) string { return strings.Join(strings.Fields(v.Text()), " ") }

func ruleWords(v yamlfile.Value) string {
	text := oneLine(v)
	if len(text) > maxWordsBytes {
		v.Fail("has %d bytes, over the limit of %d; move the rest to a comment", len(text), maxWordsBytes)
	}
	return text
}

func checkName(v yamlfile.Value, name string) {
	if !namePattern.MatchString(name) {
		v.Fail("has the name %+.80q; use 1 to 64 ASCII letters, digits, _, . and -", name)
	}
}

// readNames reads the keys of a map.
func readNames(v yamlfile.Value) []string {
	names := limited(v, v.Names())
	for i, name := range names {
		checkName(v, name)
		if j := slices.IndexFunc(names[:i], func(other string) bool { return strings.EqualFold(other, name) }); j >= 0 {
			v.Fail("has %q and %q, which differ only in case; rename one", names[j], name)
		}
	}
	return names
}

func limited[T any](v yamlfile.Value, items []T) []T {
	if len(items) > maxItems {
		v.Fail("has %d items, over the limit of %d", len(items), maxItems)
		return nil
	}
	return items
}

func reference(v yamlfile.Value, name string, known []string) string {
	if len(known) == 0 {
		v.Fail("names %+q, and none is defined; define it first", name)
	} else if !slices.Contains(known, name) {
		v.Fail("names %+q, which is not one of: %s", name, strings.Join(known, ", "))
	}
	return name
}

// references reads a list of known names, sorted. Commas and spaces separate them too.
func references(parent yamlfile.Value, key string, known []string) (names []string) {
	for _, item := range parent.Get(key).List() {
		words := strings.Fields(strings.ReplaceAll(item.Text(), ",", " "))
		if len(words) == 0 {
			item.Fail("has an empty item; fill it in or remove it")
		}
		for _, name := range words {
			names = append(names, reference(item, name, known))
		}
	}
	return sortedSet(names)
}

func sortedSet[T string | uint16](items []T) []T {
	return slices.Compact(slices.Sorted(slices.Values(items)))
}

// readTriggers reads expressions that match in any case, as people type prompts.
func readTriggers(parent yamlfile.Value, key string) (t triggers) {
	if !parent.Has(key) {
		return nil
	}
	v := parent.Need(key)
	for _, item := range limited(v, v.List()) {
		t = append(t, readPattern(item, "(?i)"))
	}
	return t
}

func readPattern(v yamlfile.Value, flags string) *regexp.Regexp {
	pattern := strings.TrimSuffix(v.Text(), "\n")
	if pattern == "" || len(pattern) > maxPatternBytes {
		v.Fail("must be 1 to %d bytes long", maxPatternBytes)
		return nil
	}
	if strings.Contains(pattern, "\b") {
		v.Fail(`has \b in double quotes, which YAML reads as a backspace; use single quotes`)
	}
	compiled, err := regexp.Compile(flags + pattern)
	if err != nil {
		v.Fail("is not an RE2 expression: %w", err)
	}
	return compiled
}
