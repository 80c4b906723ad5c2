package dashboard

import (
	"fmt"
	"slices"

	"github.com/rollcall-log/rollcall/internal/exhibit"
	"github.com/rollcall-log/rollcall/internal/explain"
)

var exhibitBadges = map[exhibit.Verdict]badge{
	exhibit.Proved:    {bad, "Proved"},
	exhibit.Unsettled: {warn, "Authentic, but unsettled"},
	exhibit.NotProved: {unknown, "Not proved"},
}

func checkedExhibit(r *exhibit.Result) *checked {
	verdict := exhibitBadges[r.Verdict]
	c := &checked{Tone: verdict.Tone, Headline: verdict.Text, Detail: r.Statement, Simulated: r.Simulated, Notes: slices.Concat(r.Open, r.Limits),
		Facts: []explain.Fact{{Name: "Finding", Text: string(r.Code)}, {Name: "Log", Text: r.Log}}}
	if r.Verdict == exhibit.Proved {
		c.Headline += ": " + lowered(glossOf(r.Code).Title)
	}
	for _, key := range r.Keys {
		c.Facts = append(c.Facts, explain.Fact{Name: "Signed by", Text: fmt.Sprintf("the %s key with the fingerprint %v", key.Role, key.Fingerprint)})
	}
	if len(r.Entries) > 0 {
		c.Facts = append(c.Facts, explain.Fact{Name: "Log entries", Text: listed(r.Entries, index)})
	}
	return c
}
