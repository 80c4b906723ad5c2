package report

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/rollcall-log/rollcall/internal/explain"
	"github.com/rollcall-log/rollcall/internal/fingerprint"
	"github.com/rollcall-log/rollcall/monitor/audit"
	"github.com/rollcall-log/rollcall/policy"
)

// These are the sentences that the page, the table and the terminal share.

// Headline leads with the absolute count, unless something graver is known.
func (r *Report) Headline() string {
	switch {
	case r.Verdict == audit.Violated:
		return "Signed evidence shows that a rule was broken"
	case r.Verdict == audit.Incomplete && !r.Reached && r.Claim != "" && r.Unaccounted > 0:
		return fmt.Sprintf("At most %s unaccounted so far, and the log has not reached the end of this period", explain.Counted(r.Unaccounted, "request"))
	case r.Verdict == audit.Incomplete && !r.Reached && r.Claim != "":
		return "The log has not reached the end of this period"
	case r.Verdict == audit.Incomplete:
		return "Nothing is established for this period"
	case r.Unaccounted > 0:
		return fmt.Sprintf("At most %s unaccounted: %s arose in this period, %s carried over", explain.Counted(r.Unaccounted, "request"), explain.Number(r.Arose), explain.Number(r.CarriedOver))
	case r.Instances.Ran == 0:
		return "No guard ran in this period"
	}
	return "No request is unaccounted"
}

// Budget is "" if nothing is unaccounted.
func (r *Report) Budget() string {
	if r.Unaccounted == 0 {
		return ""
	}
	within := "within"
	if r.OverBudget {
		within = "over"
	}
	text := fmt.Sprintf("What arose in this period (%s) is %s the loss budget of %s.", explain.Number(r.Arose), within, explain.Number(r.LossBudget))
	if r.CarriedOver > 0 {
		text += " What is carried over does not count against it."
	}
	if r.CarriedLost > 0 {
		text += fmt.Sprintf(" Guards that fell silent earlier account for %s of that, and could have served those requests in this period.", explain.Number(r.CarriedLost))
	}
	return text + " An absence blames nobody: a crash looks the same as concealment."
}

// Span names the period.
func (r *Report) Span() string {
	from, until := r.From.UTC(), r.Until.UTC()
	midnight := func(t time.Time) bool { return t.Equal(t.Truncate(day)) }
	switch {
	case from.IsZero() && until.IsZero():
		return "the whole log"
	case from.IsZero():
		return "up to " + explain.Moment(until)
	case until.IsZero():
		return "from " + explain.Moment(from) + " on"
	case !midnight(from) || !midnight(until):
		return explain.Moment(from) + " to " + explain.Moment(until)
	case from.Day() == 1 && until.Equal(from.AddDate(0, 1, 0)):
		return from.Format("January 2006") + " (UTC)"
	case until.Equal(from.Add(day)):
		return from.Format("2 January 2006") + " (UTC)"
	}
	return from.Format("2 January 2006") + " to " + until.Add(-day).Format("2 January 2006") + " (UTC, both included)"
}

// Census says what became of the guards.
func (r *Report) Census() string {
	c := r.Instances
	return fmt.Sprintf("%s ran, of which %s enrolled in the period. With a gap: %s. Lost: %s. Late, and cured since: %s. Unapproved: %s.",
		explain.Counted(c.Ran, "guard instance"), explain.Number(c.Enrolled), explain.Number(c.Gap), explain.Number(c.Lost), explain.Number(c.Late), explain.Number(c.Unapproved))
}

// Bearing says how a finding bears on the period.
func Bearing(f audit.PeriodFinding) string {
	switch {
	case f.Class == audit.Absence:
		return fmt.Sprintf("%s arose in this period, %s carried over", explain.Number(f.Arose), explain.Number(f.CarriedOver))
	case f.Earlier:
		return "from before this period"
	}
	return "counts against this period"
}

// Signatory names the signer, with the role that the report's own policy gives it.
func (d *Document) Signatory() string {
	name, _, _ := strings.Cut(d.Signer, "+")
	role := "a key that the report's policy does not list"
	if key, err := policy.ParseKey(d.Signer); err == nil {
		switch d.Report.Policy.roleOf(d.Report.Service, key, d.Report.Head.Size) {
		case "provider":
			role = "the service's own provider"
		case "verifier":
			role = "a verifier in the report's policy"
		}
	}
	return fmt.Sprintf("%q, %s, with the fingerprint %v", name, role, fingerprint.OfVerifierKey(d.Signer))
}

// HiddenOf returns what shared files show of a declaration's changes, or nil.
func (d *Document) HiddenOf(declaration Declaration) *HiddenChanges {
	for _, h := range d.Hidden {
		if h.Declaration == declaration.ID {
			return &h
		}
	}
	return nil
}

// Weakened is "" unless a declaration that was used is weaker than the one before. No verdict shows that.
func (d *Document) Weakened() string {
	var serials []string
	for _, declared := range d.Report.Declarations {
		changes := declared.Changes
		if h := d.HiddenOf(declared); h != nil {
			changes = slices.Concat(changes, h.Changes)
		}
		if declared.Instances > 0 && slices.ContainsFunc(changes, func(c Change) bool { return c.Effect == Weaker }) {
			serials = append(serials, fmt.Sprintf("%s (serial %d)", declared.ID.Short(), declared.Serial))
		}
	}
	if serials == nil {
		return ""
	}
	return "The provider weakened its guards' set-up in this period. See the changes in declaration " + strings.Join(serials, ", ") + "."
}

// When says when an observation was made.
func (o Observation) When() string {
	switch {
	case o.First.IsZero():
		return "undated"
	case o.Last.IsZero():
		return "from " + explain.Moment(o.First) + " on"
	}
	return explain.Moment(o.First) + " to " + explain.Moment(o.Last)
}

// visible spells out the characters that would break a line, or reorder or hide the text around them. It goes by
// fixed ranges, so that a file is the same under any version of Unicode.
func visible(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsControl(r) || r == 0xad || r == 0x61c || r == 0xfeff || (r >= 0x200b && r <= 0x200f) ||
			(r >= 0x2028 && r <= 0x202e) || (r >= 0x2060 && r <= 0x206f) || (r >= 0xe0000 && r <= 0xe007f) {
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}
