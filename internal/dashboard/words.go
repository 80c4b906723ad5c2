package dashboard

import (
	"strconv"
	"strings"
	"time"

	"github.com/rollcall-log/rollcall/internal/explain"
	"github.com/rollcall-log/rollcall/monitor/audit"
)

// A tone is a colour and an icon. It never stands without words.
type tone string

const (
	good    tone = "good"
	warn    tone = "warn"
	bad     tone = "bad"
	unknown tone = "unknown"
	note    tone = "note"
)

// A badge is a state in a word or two.
type badge struct {
	Tone tone
	Text string
}

var statusBadges = map[audit.Status]badge{
	audit.StatusPending:    {unknown, "Pending"},
	audit.StatusAnswered:   {good, "Answered"},
	audit.StatusClosed:     {good, "Closed"},
	audit.StatusGap:        {warn, "Gap"},
	audit.StatusLost:       {warn, "Lost"},
	audit.StatusUnapproved: {bad, "Unapproved"},
}

// A gloss explains a finding's code to a reader who is no cryptographer.
type gloss struct{ Title, Meaning string }

var glosses = map[audit.Code]gloss{
	audit.Equivocation: {"A guard signed two stories", "Nothing that this key signed can be relied on. Keep the evidence, and consider revoking the instance and its chip."},
	audit.SplitView:    {"The log kept two histories", "Different readers can have been shown different entries."},
	audit.InvalidEntry: {"The log holds an invalid entry", "An honest log refuses such entries. This blames the log, and no guard."},
	audit.Unapproved:   {"A guard ran without approval", "It fails this monitor's policy, or has been revoked. The records affected do not count as covered."},
	audit.FalseTally:   {"A guard signed a false tally", "Its monitoring counts break the rules, so they are left out of the plan's sums."},
	audit.Gap:          {"Requests have no record", "The guard counted them, and their records are not in the log. Ask the provider to resend its batches."},
	audit.Lost:         {"A guard stopped answering", "It may have served up to its window of requests unrecorded. A crash looks the same as concealment."},

	"bypass":           {Title: "A probe got a reply without a valid receipt"},
	"unlogged-receipt": {Title: "A probe's receipt is not in the log"},
	"rescreen-differs": {Title: "This monitor's own safeguards judged a reply differently"},
	"unclear-answer":   {Title: "A probe got an answer that could hide a reply"},
	"failing-probes":   {Title: "This monitor's probes get no reply"},
	"censored-nonce":   {Title: "This monitor's roll calls are left out"},
	"incomplete-audit": {Title: "The log holds an entry that this release cannot judge"},
	"stale-log":        {Title: "The log is stale"},
	"unreachable-log":  {Title: "The log cannot be reached"},
	"damaged-log":      {Title: "The log does not verify"},
	"unwitnessed-log":  {Title: "Too few witnesses vouch for the log"},
}

func glossOf(code audit.Code) gloss {
	if g, ok := glosses[code]; ok {
		return g
	}
	return gloss{Title: "The monitor reports " + string(code)}
}

func count[N int | uint64](n N) string               { return explain.Number(uint64(n)) }
func plural[N int | uint64](n N, noun string) string { return explain.Counted(uint64(n), noun) }

// lowered lets one of the dashboard's own titles go on a sentence.
func lowered(title string) string { return strings.ToLower(title[:1]) + title[1:] }

// lapse rounds a duration down to a unit that a person would use.
func lapse(d time.Duration) string {
	switch {
	case d < 2*time.Minute:
		return plural(int(max(d, 0)/time.Second), "second")
	case d < 2*time.Hour:
		return plural(int(d/time.Minute), "minute")
	case d < 2*day:
		return plural(int(d/time.Hour), "hour")
	}
	return plural(int(d/day), "day")
}

func ago(t, now time.Time) string {
	if now.Sub(t) < 2*time.Second {
		return "just now"
	}
	return lapse(now.Sub(t)) + " ago"
}

func sentence(text string) string {
	if text == "" {
		return ""
	}
	if c := text[0]; 'a' <= c && c <= 'z' {
		text = strings.ToUpper(text[:1]) + text[1:]
	}
	return strings.TrimSuffix(text, ".") + "."
}

// maxListed bounds the lists inside one finding. The report has the rest.
const maxListed = 20

func listed[T any](items []T, spell func(T) string) string {
	var words []string
	for _, item := range items[:min(len(items), maxListed)] {
		words = append(words, spell(item))
	}
	if len(items) > maxListed {
		words = append(words, "and "+count(len(items)-maxListed)+" more")
	}
	return strings.Join(words, ", ")
}

func ticketList(ranges []audit.TicketRange) string {
	return listed(ranges, func(r audit.TicketRange) string {
		if r.First == r.Last {
			return index(r.First)
		}
		return index(r.First) + "–" + index(r.Last)
	})
}

func index(n uint64) string { return strconv.FormatUint(n, 10) }
