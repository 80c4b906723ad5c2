package report

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/rollcall-log/rollcall/internal/explain"
	"github.com/rollcall-log/rollcall/monitor"
	"github.com/rollcall-log/rollcall/monitor/audit"
	"github.com/rollcall-log/rollcall/policy"
)

// compareWithNow keeps a signer from flattering or blackening a period by the choice of a policy or of a prefix.
func (c *check) compareWithNow(ctx context.Context, p *policy.Policy, options monitor.AuditOptions) error {
	r := c.doc.Report
	if p.Origin != r.Origin || p.Service(r.Service) == nil {
		c.doubt("Your policy is not about the service %q in the log %q, so nothing is established under it.", r.Service, r.Origin)
		return nil
	}
	otherPolicy, because := c.Policy != nil && !c.OwnPolicy, "With the entries that the log has gained since,"
	if otherPolicy {
		because = "Under your policy"
	}
	options.Elsewhere = r.seenUnder(p)
	return monitor.Inspect(ctx, p, c.Log, options, func(reading monitor.Reading) error {
		whole, err := reading.Auditor.Period(ctx, reading.View, r.Service, r.From, r.Until)
		if err != nil {
			return err
		}
		// A report that stops short of its period's end is held only to what it claims.
		claimed, cutShort := whole, !r.Through.IsZero() && !r.Through.Equal(r.Until)
		if cutShort {
			if claimed, err = reading.Auditor.Period(ctx, reading.View, r.Service, r.From, r.Through); err != nil {
				return err
			}
		}
		// What a report accuses of may lie beyond its claim.
		now, until := whole, time.Time{}
		if cutShort && !r.accuses() {
			now, until = claimed, r.Through
		}
		c.Now = &Summary{reading.Auditor.Size(), now.Verdict, now.Claim, now.Arose, now.CarriedOver, now.OverBudget, until}

		switch {
		case reading.Obstacle != nil:
			c.doubt("%s nothing is established. %s", because, strings.Join(reading.View.Obstacles, " "))
		// A period that is cut off at T may lack a roll call of its own.
		case r.flatters(claimed, otherPolicy || !cutShort):
			c.doubt("%s the period comes out worse than the report says. %s", because, gist(claimed))
		case r.Verdict == audit.Violated && whole.Verdict != audit.Violated, r.OverBudget && !whole.OverBudget:
			c.doubt("%s what the report holds against the service does not stand. %s", because, gist(whole))
		case claimed.Through.Before(r.Through):
			c.doubt("%s the audit does not reach %s, as the report's claim does. %s", because, explain.Moment(r.Through), gist(claimed))
		}
		return nil
	})
}

func (r *Report) accuses() bool { return r.Verdict == audit.Violated || r.OverBudget }

// flatters reports whether another audit of what the report claims comes out worse.
func (r *Report) flatters(now *audit.Period, mustBeComplete bool) bool {
	newly := func(v audit.Verdict) bool { return now.Verdict == v && r.Verdict != v && r.Verdict != audit.Violated }
	// A report with no claim promises no count.
	return newly(audit.Violated) || (mustBeComplete && newly(audit.Incomplete)) ||
		(r.Claim != "" && (now.Unaccounted > r.Unaccounted || (now.OverBudget && !r.OverBudget)))
}

func gist(p *audit.Period) string {
	text := fmt.Sprintf("It is %s, with %d unaccounted", p.Verdict, p.Unaccounted)
	if p.OverBudget {
		text += fmt.Sprintf(", which is over the budget of %d", p.LossBudget)
	} else if p.Arose > 0 {
		text += fmt.Sprintf(", which is within the budget of %d", p.LossBudget)
	}
	text += "."
	for _, reason := range p.Incomplete {
		text += " " + reason
	}
	return text + ` Run "rollcall report" for the details.`
}
