package report

import (
	"maps"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/review"
	"github.com/rollcall-log/rollcall/internal/safeguard"
)

// A configuration is a guard's, with the parts that have words of their own taken out of the rest.
type configuration struct {
	safeguards map[string]safeguard.Config
	streaming  string
	rest       []byte
}

// parseConfiguration fails on anything that it might misread, which is then compared value by value.
func parseConfiguration(text []byte) (c configuration, ok bool) {
	var parts struct {
		Safeguards []safeguard.Config `json:"safeguards"`
		Streaming  string             `json:"streaming"`
	}
	var members map[string]jsontext.Value
	if json.Unmarshal(text, &members) != nil || json.Unmarshal(text, &parts) != nil ||
		json.Unmarshal(members["safeguards"], new([]safeguard.Config), json.RejectUnknownMembers(true)) != nil {
		return c, false
	}
	c = configuration{safeguards: map[string]safeguard.Config{}, streaming: parts.Streaming}
	for _, s := range parts.Safeguards {
		c.safeguards[s.Name] = s
	}
	// Left in place and empty, they keep the rest from being an empty object, which would count as a value.
	members["safeguards"], members["streaming"] = jsontext.Value("null"), jsontext.Value("null")
	var err error
	c.rest, err = encode(members)
	return c, err == nil && len(c.safeguards) == len(parts.Safeguards)
}

func (l *changeList) addConfiguration(older, newer []byte) {
	l.addTools(review.Tools(older), review.Tools(newer))
	before, knownBefore := parseConfiguration(older)
	after, knownAfter := parseConfiguration(newer)
	if knownBefore && knownAfter {
		older, newer = before.rest, after.rest
		for _, name := range slices.Sorted(maps.Keys(before.safeguards)) {
			if now, kept := after.safeguards[name]; kept {
				l.addSafeguard(before.safeguards[name], now)
			}
		}
		// A declaration lists its safeguards in clear too, and says there which came and went.
		for _, name := range without(slices.Sorted(maps.Keys(after.safeguards)), slices.Collect(maps.Keys(before.safeguards))) {
			s, _ := encode(after.safeguards[name]) // It came from JSON.
			l.add(Changed, "The new safeguard %q is set up as %s.", name, s)
		}
		switch {
		case before.streaming == "hold" && after.streaming == "spans":
			l.add(Weaker, "Streamed replies are now released in checked parts. Before, nothing was released until all was checked.")
		case before.streaming == "spans" && after.streaming == "hold":
			l.add(Stricter, "Nothing of a streamed reply is now released until all of it is checked.")
		case before.streaming != after.streaming:
			l.add(Changed, "Streaming went from %q to %q.", before.streaming, after.streaming)
		}
	}
	l.addRest(review.DeclarationChanges(&entry.Declaration{Config: older}, &entry.Declaration{Config: newer}))
}

func (l *changeList) addSafeguard(before, after safeguard.Config) {
	add := func(effect Effect, format string, args ...any) {
		l.add(effect, "The safeguard %q "+format+".", append([]any{after.Name}, args...)...)
	}
	if before.Type != after.Type {
		add(Changed, "was swapped: its type went from %q to %q", before.Type, after.Type)
	}
	if before.Model != after.Model {
		add(Changed, "had its classifier swapped: %q became %q", before.Model, after.Model)
	}
	if before.Action != after.Action {
		add(weakerIf(after.Action != safeguard.Block), "now acts on a match with %q, where it was %q", after.Action, before.Action)
	}
	sets := func(before, after []string, lost, gained string) {
		for _, item := range without(before, after) {
			add(Weaker, lost, item)
		}
		for _, item := range without(after, before) {
			add(Stricter, gained, item)
		}
	}
	sets(before.On, after.On, "no longer checks the %s", "now also checks the %s")
	sets(before.Deny, after.Deny, "had a rule removed: %#q", "had a rule added: %#q")
	if !slices.Equal(without(before.Deny, without(before.Deny, after.Deny)), without(after.Deny, without(after.Deny, before.Deny))) {
		add(Changed, "has its rules in another order")
	}
	switch all, nowAll := len(before.Categories) == 0, len(after.Categories) == 0; {
	case all && !nowAll:
		add(Weaker, "now counts only the categories %q, where all counted", after.Categories)
	case !all && nowAll:
		add(Stricter, "now counts every category, where only %q counted", before.Categories)
	default:
		sets(before.Categories, after.Categories, "no longer counts the category %q", "now also counts the category %q")
	}
	categories := slices.AppendSeq(slices.Collect(maps.Keys(before.Thresholds)), maps.Keys(after.Thresholds))
	slices.Sort(categories)
	for _, category := range slices.Compact(categories) {
		old, had := before.Thresholds[category]
		switch now, has := after.Thresholds[category]; {
		case !has:
			add(Changed, "no longer has its threshold of %v for %q, so the classifier's own flag decides", old, category)
		case !had:
			add(Changed, "now has a threshold of %v for %q, where the classifier's own flag decided", now, category)
		case now > old:
			add(Weaker, "had its threshold for %q relaxed from %v to %v, so more passes", category, old, now)
		case now < old:
			add(Stricter, "had its threshold for %q tightened from %v to %v, so less passes", category, old, now)
		}
	}
	if before.TimeoutMS != after.TimeoutMS {
		add(Changed, "now has %d ms to answer, where it had %d", after.TimeoutMS, before.TimeoutMS)
	}
	if before.MaxInputBytes != after.MaxInputBytes {
		add(Changed, "now takes inputs of up to %d bytes, where it took %d", after.MaxInputBytes, before.MaxInputBytes)
	}
}
