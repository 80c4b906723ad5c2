package dashboard

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/rollcall-log/rollcall/internal/alert"
	"github.com/rollcall-log/rollcall/internal/watch"
	"github.com/rollcall-log/rollcall/monitor/audit"
)

// A standing is what a reader should take from a glance. It is good only if the audit is complete, the monitor's
// view is fresh, and the monitor has seen nothing amiss itself.
type standing struct {
	badge
	Headline, Detail string
	View             view
}

// A view is how far the monitor's knowledge of a log can be taken for the present.
type view struct {
	badge
	Headline, Detail string
}

func (v view) Fresh() bool { return v.Tone == good }

var views = map[watch.Condition]view{
	watch.Starting:    {badge: badge{unknown, "Starting"}, Headline: "The monitor is reading the log"},
	watch.CatchingUp:  {badge: badge{unknown, "Catching up"}, Headline: "The monitor is catching up"},
	watch.Following:   {badge: badge{good, "Fresh"}},
	watch.Unreachable: {badge: badge{warn, "Unreachable"}, Headline: "The log cannot be reached"},
	watch.Damaged:     {badge: badge{warn, "Damaged"}, Headline: "The log does not verify"},
	watch.Unwitnessed: {badge: badge{warn, "Unwitnessed"}, Headline: "Too few witnesses vouch for the log"},
	watch.Stale:       {badge: badge{warn, "Stale"}, Headline: "The log is stale"},
	watch.Lying:       {badge: badge{bad, "Forked"}, Headline: "The log has signed two histories"},
}

// longestPoll is more than a poll takes, unless it hangs.
const longestPoll = 2 * time.Minute

func (s *service) view(now time.Time) view {
	if since := now.Sub(s.Log.Polled); s.Log.Condition == watch.Following && since > s.source.Config().Poll+longestPoll {
		return view{badge{warn, "Overdue"}, "The monitor has stopped reading the log", "Its last reading ended " + lapse(since) + " ago."}
	}
	v, known := views[s.Log.Condition]
	if !known {
		v = view{badge: badge{unknown, "Unknown"}, Headline: "The state of the log is not known"}
	}
	v.Detail = s.Log.Message
	return v
}

func (s *service) judge(now time.Time) standing {
	v := s.view(now)
	stand := func(t tone, word, headline, detail string) standing {
		return standing{badge{t, word}, headline, detail, v}
	}
	violated := func(code audit.Code, message string) standing {
		return stand(bad, "Violated", "Violated: "+lowered(glossOf(code).Title), message)
	}
	a, proofs, observed := s.Audit, s.open(audit.Proof), s.open(alert.Observation)
	// Entries that the monitor has not read yet may approve an instance. No other proof can be undone.
	whole := s.Log.Report != nil && s.Log.Checkpoint != nil && s.Log.Report.Entries.Read == s.Log.Checkpoint.Size
	proved := slices.IndexFunc(s.Findings, func(f audit.Finding) bool {
		return f.Class == audit.Proof && (f.Code != audit.Unapproved || whole || v.Fresh())
	})
	switch {
	case proved >= 0:
		return violated(s.Findings[proved].Code, s.Findings[proved].Message)
	case len(proofs) > 0:
		// A receipt, or a log that has changed its story, proves what the report cannot show.
		return violated(audit.Code(proofs[0].Code), proofs[0].Message)
	case !v.Fresh():
		return stand(v.Tone, v.Text, v.Headline, v.Detail)
	case a == nil:
		return stand(unknown, "Starting", views[watch.Starting].Headline, "It has not finished its first audit.")
	case a.Verdict == audit.Unaccounted:
		return stand(warn, "Unaccounted", "At most "+plural(a.Unaccounted, "request")+" unaccounted", a.Claim)
	case a.Verdict != audit.Complete:
		return stand(unknown, "Incomplete", "Incomplete: coverage is not established", strings.Join(a.Incomplete, " "))
	case len(observed) > 0:
		return stand(warn, "Trouble observed", "The log adds up, but "+lowered(glossOf(audit.Code(observed[0].Code)).Title), observed[0].Message)
	case len(a.Instances) == 0:
		return stand(warn, "No guards", "No guard has enrolled", a.Claim)
	}
	return stand(good, "Complete", "Complete: every admitted request has a record", a.Claim)
}

func (t tone) severity() int { return slices.Index([]tone{good, unknown, warn, bad}, t) }

func bySeverity(a, b *service) int {
	return cmp.Compare(b.Standing.Tone.severity(), a.Standing.Tone.severity())
}

func worstOf(services []*service) standing {
	if len(services) == 0 {
		return standing{badge: badge{unknown, "Unknown"}}
	}
	return slices.MinFunc(services, bySeverity).Standing
}
