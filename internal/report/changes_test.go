package report

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

func changesAfter(edits ...func(*entry.Declaration)) []Change {
	provider := testkit.NewProvider("provider.example", "chat.example")
	declare := func(edits ...func(*entry.Declaration)) *entry.Entry {
		d := provider.Declaration(testkit.NewLog(1))
		d.Config, d.Safeguards = []byte(strictConfig), append(d.Safeguards, entry.Component{Name: "harm", Binding: entry.Measured})
		for _, edit := range edits {
			edit(d)
		}
		return &entry.Entry{Body: d, Signers: []entry.PublicKey{provider.Key.Public}}
	}
	return declarationChanges(declare(edits[:len(edits)-1]...), declare(edits...))
}

func replacing(old, replacement string) func(*entry.Declaration) {
	return func(d *entry.Declaration) { d.Config = []byte(strings.Replace(string(d.Config), old, replacement, 1)) }
}

func TestChangesInWords(t *testing.T) {
	type edits = []func(*entry.Declaration)
	categories := func(list string) func(*entry.Declaration) {
		return replacing(`"model"`, `"categories":`+list+`,"model"`)
	}
	plan := func(d *entry.Declaration) {
		d.Plan = &entry.Plan{Classifier: entry.Component{Name: "big", Binding: entry.Asserted}}
	}
	agents := func(d *entry.Declaration) {
		d.Agents = &entry.Agents{Planner: entry.Component{Name: entry.RulesPlanner, Binding: entry.Measured}}
	}
	planner := func(name string, binding entry.Binding) func(*entry.Declaration) {
		return func(d *entry.Declaration) { d.Agents.Planner = entry.Component{Name: name, Binding: binding} }
	}
	for want, c := range map[string]edits{
		`changed Guards now run agents' tasks`:                               {agents},
		`weaker Guards no longer run agents' tasks`:                          {agents, func(d *entry.Declaration) { d.Agents = nil }},
		`changed The catalogue of agents' tasks was swapped`:                 {agents, func(d *entry.Declaration) { d.Agents.Catalogue[0]++ }},
		`weaker The planner was swapped: "rules" (measured) became "big"`:    {agents, planner("big", entry.Asserted)},
		`changed The planner was swapped: "rules" (measured) became "small"`: {agents, planner("small", entry.Measured)},
		`stricter The planner "big" was asserted, and is now measured`:       {agents, planner("big", entry.Asserted), planner("big", entry.Measured)},
		`changed The files of the planner "rules" were swapped`:              {agents, func(d *entry.Declaration) { d.Agents.Planner.Digest[0]++ }},

		`weaker The safeguard "harm" was removed`: {func(d *entry.Declaration) { d.Safeguards = d.Safeguards[:1] }},
		`stricter The safeguard "new" (asserted) was added`: {func(d *entry.Declaration) {
			d.Safeguards = append(d.Safeguards, entry.Component{Name: "new", Binding: entry.Asserted})
		}},
		`weaker The safeguard "harm" was measured, and is now asserted`: {func(d *entry.Declaration) { d.Safeguards[1].Binding = entry.Asserted }},
		`changed The files of the safeguard "harm" were swapped`:        {func(d *entry.Declaration) { d.Safeguards[1].Digest[0]++ }},
		`changed The order of the safeguards is now ["harm" "rules"]`:   {func(d *entry.Declaration) { d.Safeguards[0], d.Safeguards[1] = d.Safeguards[1], d.Safeguards[0] }},
		`weaker Content of the kind "images" now passes`:                {func(d *entry.Declaration) { d.Unchecked = []string{"images"} }},
		`weaker The window, which`:                                      {func(d *entry.Declaration) { d.Window++ }},
		`stricter Strict mode`:                                          {func(d *entry.Declaration) { d.Strict = true }},
		`changed A guard's lifetime went from 1h0m0s to 2h0m0s`:         {func(d *entry.Declaration) { d.Lifetime = 2 * time.Hour }},
		`changed The new configuration is hidden`:                       {func(d *entry.Declaration) { d.ConfigHidden = true }},
		`weaker The monitoring plan`:                                    {plan, func(d *entry.Declaration) { d.Plan = nil }},
		`changed The monitoring plan's classifier went from "big"`:      {plan, func(d *entry.Declaration) { d.Plan.Classifier.Name = "small" }},

		`weaker The safeguard "rules" now acts on a match with "flag"`:           {replacing("block", "flag")},
		`weaker The safeguard "harm" no longer checks the reply`:                 {replacing(`,"reply"`, "")},
		"stricter The safeguard \"rules\" had a rule added: `3`":                 {replacing(`"two"`, `"two","3"`)},
		`changed The safeguard "rules" has its rules in another order`:           {replacing(`"one","two"`, `"two","one"`)},
		`stricter The safeguard "harm" had its threshold for "hate" tightened`:   {replacing("0.5", "0.25")},
		`changed The safeguard "harm" no longer has its threshold of 0.5`:        {replacing(`"hate":0.5`, "")},
		`changed The safeguard "harm" was swapped: its type went from`:           {replacing("moderation", "hook")},
		`weaker The safeguard "harm" now counts only the categories ["S1"]`:      {categories(`["S1"]`)},
		`weaker The safeguard "harm" no longer counts the category "S2"`:         {categories(`["S1","S2"]`), replacing(`,"S2"`, "")},
		`stricter The safeguard "harm" now counts every category`:                {categories(`["S1"]`), replacing(`"S1"`, "")},
		`weaker Streamed replies are now released in checked parts`:              {replacing(`"hold"`, `"spans"`)},
		`changed The setting span was added: 9`:                                  {replacing(`"streaming"`, `"span":9,"streaming"`)},
		`changed The setting safeguards[2].from_a_later_release was added: true`: {replacing(`"model"`, `"from_a_later_release":true,"model"`)},
	} {
		if got := changesAfter(c...); len(got) != 1 || !strings.HasPrefix(fmt.Sprint(got[0].Effect, " ", got[0].Text), want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	equal(t, "a renewal", changesAfter(func(d *entry.Declaration) { d.Serial, d.Expiry = 2, month(9) }), nil)
	mentions(t, changesAfter(replacing("{", "not JSON")), "not JSON")
	mentions(t, changesAfter(replacing(`"harm"`, `"rules"`)), "safeguards[2].name")
}

// TestEveryFieldOfASafeguardHasWords fails when a safeguard gains a setting whose change would go unmentioned.
func TestEveryFieldOfASafeguardHasWords(t *testing.T) {
	c, _ := parseConfiguration([]byte(strictConfig))
	before := c.safeguards["harm"]
	for _, field := range reflect.VisibleFields(reflect.TypeOf(before)) {
		after := before
		switch v := reflect.ValueOf(&after).Elem().FieldByIndex(field.Index); {
		case field.Anonymous || field.Name == "Name":
			continue
		case !v.IsZero():
			v.SetZero()
		case v.CanInt():
			v.SetInt(1)
		default:
			v.Set(reflect.ValueOf([]string{"x"}))
		}
		var l changeList
		if l.addSafeguard(before, after); len(l) == 0 {
			t.Errorf("a change of %s has no words", field.Name)
		}
	}
}

func TestOnlyTheFirstDifferencesAreNamed(t *testing.T) {
	for n, want := range map[int]int{39: 39, 40: 40, 41: 40} {
		found, err := differences("list", make([]bool, n), slices.Repeat([]bool{true}, n))
		if err != nil || len(found) != want {
			t.Errorf("of %d differences, %d are named: %v", n, len(found), err)
		}
	}
}

func TestFloodOfChangesHidesNoWeakening(t *testing.T) {
	var rules []string
	for n := range 2 * maxChanges {
		rules = append(rules, fmt.Sprintf(`"%d%s"`, n, strings.Repeat("x", 2*maxChangeText)))
	}
	got := changesAfter(func(d *entry.Declaration) {
		replacing(`"two"`, strings.Join(rules, ","))(d)
		replacing(`"hold"`, `"spans"`)(d)
	})
	equal(t, "changes", []any{len(got), got[0].Effect, got[1].Effect, got[maxChanges].Text}, []any{maxChanges + 1, Weaker, Weaker, "Further changes that are not listed: 202."})
	mentions(t, got[2], "cut short")
}

func TestANewNameDoesNotHideAnAssertedModel(t *testing.T) {
	measured, asserted := entry.Component{Name: "a", Binding: entry.Measured}, entry.Component{Name: "b", Binding: entry.Asserted}
	fresh := entry.Component{Name: "c", Binding: entry.Asserted}
	for name, c := range map[string]struct {
		before, after []entry.Component
		weaker        bool
	}{
		"in a measured one's place":   {[]entry.Component{measured, asserted}, []entry.Component{asserted, fresh}, true},
		"beside only measured ones":   {[]entry.Component{measured}, []entry.Component{measured, fresh}, true},
		"in an asserted one's place":  {[]entry.Component{measured, asserted}, []entry.Component{measured, fresh}, false},
		"a measured one in its place": {[]entry.Component{asserted}, []entry.Component{measured}, false},
	} {
		of := func(models []entry.Component) *entry.Entry {
			return &entry.Entry{Body: &entry.Declaration{Models: models, Config: []byte("{}")}, Signers: []entry.PublicKey{{}}}
		}
		equal(t, name, declarationChanges(of(c.before), of(c.after))[0].Effect == Weaker, c.weaker)
	}
}
