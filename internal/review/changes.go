package review

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/policy"
)

// DeclarationChanges lists every line that differs, as "- old" and "+ new", and marks with "~" what has only been
// rearranged. Without before, all lines are new.
func DeclarationChanges(before, after *entry.Declaration) []string {
	if before == nil {
		return changes(nil, declarationLines(after))
	}
	lines := changes(declarationLines(before), declarationLines(after))
	aboutConfig := func(line string) bool { return strings.HasPrefix(line[2:], "config") }
	if !bytes.Equal(before.Config, after.Config) && !slices.ContainsFunc(lines, aboutConfig) {
		lines = append(lines, "~ config: the same values, with other spacing or another order of keys")
	}
	return lines
}

// EntryChanges is [DeclarationChanges] for whole entries, whose signers and extensions may differ too.
func EntryChanges(before, after *entry.Entry) []string {
	var body *entry.Declaration
	var envelope fields
	if before != nil {
		body, envelope = before.Body.(*entry.Declaration), envelopeLines(before)
	}
	return append(DeclarationChanges(body, after.Body.(*entry.Declaration)), changes(envelope, envelopeLines(after))...)
}

// MeasurementChanges is like [DeclarationChanges], against the last of the earlier releases on the same platform.
// It also returns that release's name, or "".
func MeasurementChanges(earlier []policy.Measurement, after policy.Measurement) (since string, lines []string) {
	for _, m := range slices.Backward(earlier) {
		if m.Platform == after.Platform {
			return m.Release, changes(measurementLines(m), measurementLines(after))
		}
	}
	return "", changes(nil, measurementLines(after))
}

// fields holds values by name. A list has several under one.
type fields map[string][]string

func (f fields) add(name string, value any) { f[name] = append(f[name], fmt.Sprint(value)) }

// changes keeps an old value beside its successor.
func changes(before, after fields) (lines []string) {
	names := slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		keptBefore, removed := split(before[name], after[name])
		keptAfter, added := split(after[name], before[name])
		mark := func(sign string, values []string) {
			for _, value := range values {
				lines = append(lines, sign+" "+name+": "+value)
			}
		}
		mark("-", removed)
		mark("+", added)
		if !slices.Equal(keptBefore, keptAfter) {
			mark("~", []string{"the order is now " + strings.Join(after[name], ", ")})
		}
	}
	return lines
}

// split sorts these into those that have a partner among the others, and the rest.
func split(these, others []string) (shared, rest []string) {
	unpaired := map[string]int{}
	for _, value := range others {
		unpaired[value]++
	}
	for _, value := range these {
		if unpaired[value]--; unpaired[value] >= 0 {
			shared = append(shared, value)
		} else {
			rest = append(rest, value)
		}
	}
	return shared, rest
}

func envelopeLines(e *entry.Entry) fields {
	f := fields{}
	f.add("provider_key", e.Signers[0])
	for _, x := range e.Extensions {
		f.add("unknown extension", fmt.Sprintf("%#04x, holding %q", x.ID, x.Data))
	}
	return f
}

func measurementLines(m policy.Measurement) fields {
	f := fields{}
	for name, value := range m.Registers {
		f.add(name, hex.EncodeToString(value))
	}
	return f
}

// declarationLines quotes all that the provider wrote, so that no text of theirs can pass for a line of its own.
func declarationLines(d *entry.Declaration) fields {
	f := fields{}
	f.add("serial", d.Serial)
	f.add("expiry", d.Expiry.UTC().Format(time.RFC3339))
	f.add("enrolment_key", d.EnrolmentKey)
	f.add("window", d.Window)
	f.add("longest_request", d.LongestRequest)
	f.add("answer_interval", d.AnswerInterval)
	f.add("lifetime", d.Lifetime)
	f.add("strict", d.Strict)
	for line := range strings.Lines(string(d.LogPolicy)) {
		if text, ended := strings.CutSuffix(line, "\n"); ended {
			f.add("log_policy", strconv.Quote(text))
		} else {
			f.add("log_policy", strconv.Quote(text)+" without a line end")
		}
	}
	for _, key := range d.Approvers {
		f.add("wait_for_approval", key)
	}
	for name, components := range map[string][]entry.Component{"model": d.Models, "safeguard": d.Safeguards} {
		for _, c := range components {
			f.add(name, componentText(c))
		}
	}
	for _, kind := range d.Unchecked {
		f.add("unchecked", strconv.Quote(kind))
	}
	for _, e := range d.Evaluations {
		text := fmt.Sprintf("%q of digest %v on %s by key %v: %q", e.Name, e.Model, e.Date.Format(time.DateOnly), e.Auditor, e.Result)
		if e.Report != (entry.Hash{}) {
			text += ", report " + e.Report.String()
		}
		f.add("evaluation", text)
	}
	if d.Agents != nil {
		f.add("agents.catalogue", d.Agents.Catalogue)
		f.add("agents.planner", componentText(d.Agents.Planner))
	}
	if d.Plan != nil {
		f.addPlan(d.Plan)
	}
	switch config := jsontext.Value(d.Config); {
	case d.ConfigHidden:
		f.add("config", fmt.Sprintf("hidden, digest %x", d.Config))
	case !config.IsValid():
		f.add("config", fmt.Sprintf("not JSON: %q", d.Config))
	default:
		flatten("config", config, 0, f.add)
	}
	return f
}

func componentText(c entry.Component) string {
	text := fmt.Sprintf("%q (%v)", c.Name, c.Binding)
	if c.Digest != (entry.Hash{}) {
		text += " with digest " + c.Digest.String()
	}
	return text
}

func (f fields) addPlan(p *entry.Plan) {
	scope := func(name string, n int, list any) {
		if n == 0 {
			f.add(name, "all")
		} else {
			f.add(name, fmt.Sprintf("%q", list))
		}
	}
	f.add("plan.service", strconv.Quote(p.Service))
	f.add("plan.minimum_group", p.MinGroup)
	f.add("plan.method", strconv.Quote(p.Method))
	f.add("plan.classifier", componentText(p.Classifier))
	scope("plan.apis", len(p.APIs), p.APIs)
	scope("plan.models", len(p.Models), p.Models)
	scope("plan.outcomes", len(p.Outcomes), p.Outcomes)
	f.add("plan.reads_prompt", p.ReadsPrompt)
	f.add("plan.reads_reply", p.ReadsReply)
	for _, q := range p.Questions {
		f.add("plan.question", fmt.Sprintf("%q: %q", q.Name, q.Text))
	}
	for name, consent := range map[string]*entry.Consent{"plan.provider_key": p.Provider, "plan.verifier_key": p.Verifier} {
		if consent != nil {
			f.add(name, consent.Key)
		}
	}
}

// maxDepth is deeper than any configuration of a guard. What lies below it is shown as it is.
const maxDepth = 8

// flatten gives each value a line. The plain items of a list, such as deny rules, are not numbered, so that
// removing one does not show as a change to all after it.
func flatten(path string, value jsontext.Value, depth int, add func(string, any)) {
	var members map[string]jsontext.Value
	var items []jsontext.Value
	switch {
	case depth < maxDepth && value.Kind() == '{' && json.Unmarshal(value, &members) == nil && len(members) > 0:
		for _, name := range slices.Sorted(maps.Keys(members)) {
			label := name
			if name == "" || strings.Trim(name, "abcdefghijklmnopqrstuvwxyz_") != "" {
				label = fmt.Sprintf("%q", name)
			}
			flatten(path+"."+label, members[name], depth+1, add)
		}
	case depth < maxDepth && value.Kind() == '[' && json.Unmarshal(value, &items) == nil && len(items) > 0:
		for i, item := range items {
			if kind := item.Kind(); kind == '{' || kind == '[' {
				flatten(fmt.Sprintf("%s[%d]", path, i+1), item, depth+1, add)
			} else {
				add(path+"[]", item)
			}
		}
	default:
		compact := value.Clone()
		_ = compact.Compact() // It is valid.
		add(path, compact)
	}
}
