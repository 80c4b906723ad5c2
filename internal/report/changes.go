package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/review"
)

// An Effect says which way a change goes, where that can be told without knowing how well a safeguard works.
type Effect string

// The effects, in the order in which changes are listed.
const (
	Weaker   Effect = "weaker"
	Changed  Effect = "changed"
	Stricter Effect = "stricter"
)

// A Change is one difference between two declarations, in a sentence.
type Change struct {
	Effect Effect `json:"effect"`
	Text   string `json:"text"`
}

const (
	maxChanges    = 200
	maxChangeText = 600
)

type changeList []Change

func (l *changeList) add(effect Effect, format string, args ...any) {
	text := []rune(fmt.Sprintf(format, args...))
	if len(text) > maxChangeText {
		text = append(text[:maxChangeText], []rune("… (cut short)")...)
	}
	*l = append(*l, Change{effect, string(text)})
}

// sorted puts what is weaker first, so that no flood of other changes hides it.
func (l changeList) sorted() []Change {
	order := []Effect{Weaker, Changed, Stricter}
	slices.SortStableFunc(l, func(a, b Change) int {
		return cmp.Compare(slices.Index(order, a.Effect), slices.Index(order, b.Effect))
	})
	if len(l) > maxChanges {
		more, effect := len(l)-maxChanges, l[maxChanges].Effect
		l = l[:maxChanges]
		l.add(effect, "Further changes that are not listed: %d.", more)
	}
	return l
}

func weakerIf(weaker bool) Effect {
	if weaker {
		return Weaker
	}
	return Stricter
}

// declarationChanges says all that the log shows. What it has no words for goes to [changeList.addRest].
func declarationChanges(older, newer *entry.Entry) []Change {
	before, after := *older.Body.(*entry.Declaration), *newer.Body.(*entry.Declaration)
	var l changeList
	l.addComponents("safeguard", before.Safeguards, after.Safeguards, Weaker, Stricter)
	l.addComponents("model", before.Models, after.Models, Changed, Changed)
	l.addAssertedModels(before.Models, after.Models)
	l.addAgents(before.Agents, after.Agents)
	for _, kind := range without(after.Unchecked, before.Unchecked) {
		l.add(Weaker, "Content of the kind %q now passes without any safeguard reading it.", kind)
	}
	for _, kind := range without(before.Unchecked, after.Unchecked) {
		l.add(Stricter, "Content of the kind %q no longer passes unchecked.", kind)
	}
	if before.Window != after.Window {
		l.add(weakerIf(after.Window > before.Window), "The window, which is how many requests one guard can leave without a record, went from %d to %d.",
			before.Window, after.Window)
	}
	if before.Strict != after.Strict {
		l.add(weakerIf(before.Strict), "Strict mode, which holds each response until its record is in the log, was turned %s.",
			map[bool]string{true: "on", false: "off"}[after.Strict])
	}
	switch {
	case before.Plan != nil && after.Plan == nil:
		l.add(Weaker, "The monitoring plan %s was removed.", before.Plan.Digest().Short())
		before.Plan = nil
	case before.Plan == nil && after.Plan != nil:
		l.add(Changed, "The monitoring plan %s was added.", after.Plan.Digest().Short())
		after.Plan = nil
	}
	switch {
	case before.ConfigHidden && after.ConfigHidden:
		l.add(Changed, "Both configurations are hidden, so the log does not show whether a rule or a threshold changed.")
	case before.ConfigHidden || after.ConfigHidden:
		l.add(Changed, "The %s configuration is hidden, so the log does not show whether a rule or a threshold changed.",
			map[bool]string{true: "new", false: "earlier"}[after.ConfigHidden])
	default:
		l.addConfiguration(before.Config, after.Config)
	}

	rest := func(e *entry.Entry, d entry.Declaration) *entry.Entry {
		d.Serial, d.Expiry, d.Window, d.Strict = 0, before.Expiry, 0, false
		d.Safeguards, d.Models, d.Unchecked, d.Agents, d.Config, d.ConfigHidden = nil, nil, nil, nil, nil, false
		return &entry.Entry{Body: &d, Signers: e.Signers, Extensions: e.Extensions}
	}
	l.addRest(review.EntryChanges(rest(older, before), rest(newer, after)))
	return l.sorted()
}

// without returns those of these that are not among the others.
func without[T comparable](these, others []T) []T {
	known := map[T]bool{}
	for _, other := range others {
		known[other] = true
	}
	return slices.DeleteFunc(slices.Clone(these), func(item T) bool { return known[item] })
}

func (l *changeList) addComponents(kind string, before, after []entry.Component, removal, addition Effect) {
	unmatched := slices.Clone(after)
	var kept []string
	for _, old := range before {
		at := slices.IndexFunc(unmatched, func(c entry.Component) bool { return c.Name == old.Name })
		if at < 0 {
			l.add(removal, "The %s %q was removed.", kind, old.Name)
			continue
		}
		now := unmatched[at]
		unmatched, kept = slices.Delete(unmatched, at, at+1), append(kept, old.Name)
		if old.Binding != now.Binding {
			l.add(weakerIf(now.Binding == entry.Asserted), "The %s %q was %v, and is now %v.", kind, old.Name, old.Binding, now.Binding)
		}
		if old.Digest != now.Digest {
			l.add(Changed, "The files of the %s %q were swapped: %s became %s.", kind, old.Name, filesOf(old), filesOf(now))
		}
	}
	for _, c := range unmatched {
		l.add(addition, "The %s %q (%v) was added.", kind, c.Name, c.Binding)
	}
	name := func(c entry.Component) string { return c.Name }
	if order := mapped(after, name); !slices.Equal(kept, without(order, mapped(unmatched, name))) {
		l.add(Changed, "The order of the %ss is now %q.", kind, order)
	}
}

// addAssertedModels keeps a new name from hiding that an asserted model now serves where a measured one did.
func (l *changeList) addAssertedModels(before, after []entry.Component) {
	for _, c := range newlyAsserted(before, after) {
		l.add(Weaker, "The new model %q is only asserted, and may answer what a measured one did before.", c.Name)
	}
}

// newlyAsserted returns the asserted components with new names, if a measured one was removed or all were measured.
func newlyAsserted(before, after []entry.Component) []entry.Component {
	asserted := func(c entry.Component) bool { return c.Binding == entry.Asserted }
	lostMeasured := slices.ContainsFunc(before, func(c entry.Component) bool { return !asserted(c) && !among(after, c) })
	allMeasured := len(before) > 0 && !slices.ContainsFunc(before, asserted)
	if !lostMeasured && !allMeasured {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(after), func(c entry.Component) bool { return !asserted(c) || among(before, c) })
}

func among(list []entry.Component, c entry.Component) bool {
	return slices.ContainsFunc(list, func(other entry.Component) bool { return other.Name == c.Name })
}

func filesOf(c entry.Component) string {
	if c.Digest == (entry.Hash{}) {
		return "no digest"
	}
	return "digest " + c.Digest.String()
}

var fieldWords = map[string]string{
	"answer_interval":   "The least time between a guard's answers",
	"enrolment_key":     "The key that enrols guards",
	"evaluation":        "An evaluation",
	"lifetime":          "A guard's lifetime",
	"log_policy":        "A line of the guards' log policy",
	"longest_request":   "The longest that a request may take",
	"plan.classifier":   "The monitoring plan's classifier",
	"plan.question":     "A question of the monitoring plan",
	"provider_key":      "The provider's key",
	"wait_for_approval": "A verifier whose approval guards wait for",
	"config.apis[]":     "An API that guards serve",
}

// addRest words the lines of [review.DeclarationChanges].
func (l *changeList) addRest(lines []string) {
	for i := 0; i < len(lines); i++ {
		field, value, _ := strings.Cut(lines[i][2:], ": ")
		subject := cmp.Or(fieldWords[field], "The setting "+strings.TrimPrefix(field, "config."))
		var next string
		if i+1 < len(lines) {
			next = lines[i+1]
		}
		switch successor, replaced := strings.CutPrefix(next, "+ "+field+": "); {
		case lines[i][0] == '-' && replaced:
			l.add(Changed, "%s went from %s to %s.", subject, value, successor)
			i++
		case lines[i][0] == '-':
			l.add(Changed, "%s was removed: %s.", subject, value)
		case lines[i][0] == '+':
			l.add(Changed, "%s was added: %s.", subject, value)
		default:
			l.add(Changed, "%s was rearranged: %s.", subject, value)
		}
	}
}
