package watch

import (
	"fmt"
	"time"

	"github.com/rollcall-log/rollcall/internal/alert"
	"github.com/rollcall-log/rollcall/internal/explain"
)

const (
	healthState = "health"
	staleLog    = "stale-log"
)

// troubles has the sentences for each way in which the log cannot be read.
var troubles = map[Condition]string{
	Unreachable: "The log cannot be reached, which says nothing of its content: %v.",
	Damaged:     "The log answers, but what it serves does not verify. That proves nothing, since it may have been damaged on the way: %v.",
	Unwitnessed: "The log answers, but too few of the policy's witnesses vouch for it: %v.",
}

func troubleCode(c Condition) string { return string(c) + "-log" }

// health times the log's outages.
type health struct {
	// Polled is when the last poll ended.
	Polled time.Time `json:",omitzero"`
	// Troubled is since when every poll has had trouble, of whatever kind.
	Troubled time.Time `json:",omitzero"`
	// Steady is since when T has had the chance to keep up. After an outage, the log's or the monitor's, it needs
	// a whole grace to do so.
	Steady time.Time `json:",omitzero"`
	// lag is how far T trailed the clock at the last poll, or 0 before the first.
	lag time.Duration
}

func (h *health) begin(now time.Time, c LogConfig) {
	if now.Sub(h.Polled) > c.Hold+c.Poll || now.Before(h.Steady) {
		h.Steady = now
	}
}

func (l *Log) judgeHealth(c *alert.Change, r *round) (Condition, string) {
	condition, message := l.judgeTrouble(c, r)
	if condition == "" {
		condition, message = l.judgeAge(c, r)
	}
	l.health.Polled = l.now()
	c.Save(healthState, l.health)
	if !l.views.Lied {
		return condition, message
	}
	const lying = "The log has signed two histories that cannot both be true. Its own signatures prove it."
	if condition == Following {
		return Lying, lying
	}
	return Lying, lying + " " + message
}

func (l *Log) judgeTrouble(c *alert.Change, r *round) (Condition, string) {
	h, now := &l.health, l.now()
	if r.trouble == "" {
		h.Troubled = time.Time{}
		for _, trouble := range conditions {
			if troubles[trouble] != "" && c.Resolve(troubleCode(trouble), "The log can be read again, and verifies.") {
				h.Steady = now
			}
		}
		return "", ""
	}
	if h.Troubled.IsZero() || now.Before(h.Troubled) {
		h.Troubled = now
	}
	message := fmt.Sprintf(troubles[r.trouble]+" Every attempt has failed since %s.", r.cause, explain.Moment(h.Troubled))
	if now.Sub(h.Troubled) >= l.config.Hold {
		c.Raise(troubleCode(r.trouble), alert.Incident{Code: troubleCode(r.trouble), Class: alert.Observation, Message: message})
	}
	return r.trouble, message
}

func (l *Log) judgeAge(c *alert.Change, r *round) (Condition, string) {
	// The time that the reading took is not the log's doing.
	h, now, maxAge := &l.health, r.started, l.config.MaxAge
	var through time.Time
	if l.report != nil && l.report.Through != nil {
		through = *l.report.Through
	}
	// A long log is not stale while the audit gains on it.
	lag := now.Sub(through)
	if r.cut && (h.lag == 0 || lag < h.lag) {
		h.Steady = l.now()
	}
	h.lag = lag

	var message string
	from, withheld := l.views.longestUndecided()
	switch {
	case now.Sub(h.Steady) <= maxAge:
	case lag > maxAge && through.IsZero():
		message = "The log answers, but no roll call has fallen due, so nothing is known to be covered. " + l.whyStale(r)
	case lag > maxAge:
		message = fmt.Sprintf("The log answers, but the audit reaches only to %s, which is more than %v ago. Nothing is known of requests since. %s",
			explain.Moment(through), maxAge, l.whyStale(r))
	case withheld != nil && now.Sub(withheld.Since) > maxAge:
		message = fmt.Sprintf("The log has signed a checkpoint of size %d, which %s showed at %s, and has not yet shown this monitor the entries "+
			"to compare it with. It is serving an old copy, or is withholding them.", withheld.Size, from, explain.Moment(withheld.Since))
	}
	switch {
	case message != "":
		c.Raise(staleLog, alert.Incident{Code: staleLog, Class: alert.Observation, Message: message})
		return Stale, message
	case r.cut:
		return CatchingUp, fmt.Sprintf("The monitor is catching up with the log, and has audited %d entries.", r.audited)
	case lag > maxAge:
		return CatchingUp, "The monitor has read the log, and is waiting for a recent roll call to fall due."
	case withheld == nil || now.Sub(withheld.Since) <= maxAge:
		c.Resolve(staleLog, "The audit is up to date again, and reaches to "+explain.Moment(through)+".")
	}
	return Following, "The log answers, and the audit is up to date."
}

func (l *Log) whyStale(r *round) string {
	newest := r.reading.Checkpoint
	switch {
	case r.cut:
		return "The log grows faster than this monitor can fetch and audit it."
	case r.behind != nil:
		return fmt.Sprintf("The log now shows %d entries, fewer than it did before: it is serving an old copy, or has lost some.", r.behind.Size)
	case r.started.Sub(newest.Time) >= l.config.Hold:
		return fmt.Sprintf("Its newest checkpoint dates from %s: the log or its witnesses have stopped, or this machine's clock is fast.", explain.Moment(newest.Time))
	case l.config.Key == nil:
		return "The policy's verifiers have stopped publishing nonces, or the log leaves them out. Give this monitor a key to publish its own."
	}
	return fmt.Sprintf("Its newest checkpoint dates from %s, but nonces are not reaching it.", explain.Moment(newest.Time))
}
