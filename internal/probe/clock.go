package probe

import "time"

// A clock measures for how long the log has been seen to run, by the witnesses' times alone. An outage, of the log
// or of this verifier, moves it by one step at most. So a guard has time to log its backlog afterwards.
type clock struct {
	Witnessed time.Time `json:"witnessed,omitzero"`
	// Running is in milliseconds.
	Running int64 `json:"running_ms"`
}

func longestStep(grace time.Duration) time.Duration { return grace / 4 }

func (c clock) at(witnessed time.Time, grace time.Duration) clock {
	if !witnessed.After(c.Witnessed) {
		return c
	}
	return clock{witnessed, c.Running + min(witnessed.Sub(c.Witnessed), longestStep(grace)).Milliseconds()}
}

// since leaves out two steps that may lie before a reading: that of a look which was under way, and the next.
func (c clock) since(reading int64, grace time.Duration) time.Duration {
	return time.Duration(c.Running-reading)*time.Millisecond - 2*longestStep(grace)
}
