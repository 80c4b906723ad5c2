package report

import (
	"time"

	"github.com/rollcall-log/rollcall/monitor/audit"
)

// An Interval is one minute, hour, day, month or year of a period in UTC, or the part of it that is in the period.
type Interval struct {
	From          time.Time `json:"from"`
	Until         time.Time `json:"until"`
	audit.Traffic `json:",inline"`
	// Reached is false while an absence may still come to light in it.
	Reached bool `json:"reached"`
}

type step struct {
	name string
	// longest is the longest range that is divided by it, and layout names one of its intervals.
	longest time.Duration
	layout  string
	next    func(time.Time) time.Time
}

const day = 24 * time.Hour

func every(d time.Duration) func(time.Time) time.Time {
	return func(t time.Time) time.Time { return t.Truncate(d).Add(d) }
}

var steps = []step{
	{"minute", 90 * time.Minute, "2006-01-02 15:04", every(time.Minute)},
	{"hour", 2 * day, "2006-01-02 15:00", every(time.Hour)},
	{"day", 93 * day, "2006-01-02", every(day)},
	{"month", 6 * 366 * day, "2006-01", func(t time.Time) time.Time { return time.Date(t.Year(), t.Month()+1, 1, 0, 0, 0, 0, time.UTC) }},
	{"year", 1<<63 - 1, "2006", func(t time.Time) time.Time { return time.Date(t.Year()+1, 1, 1, 0, 0, 0, 0, time.UTC) }},
}

func (r *Report) addIntervals(a *audit.Auditor) error {
	timeline := a.Timeline()
	from, until := timeline.First.UTC(), timeline.Now.UTC().Add(time.Second)
	if r.From.After(from) {
		from = r.From
	}
	if !r.Until.IsZero() && r.Until.Before(until) {
		until = r.Until
	}
	if timeline.Epochs == 0 || !from.Before(until) {
		return nil
	}
	var bounds []time.Time
	for _, s := range steps {
		if until.Sub(from) <= s.longest {
			for t := from; t.Before(until); t = s.next(t) {
				bounds = append(bounds, t)
			}
			r.Step = s.name
			break
		}
	}
	buckets, err := a.Traffic(r.Service, append(bounds, until))
	for _, b := range buckets {
		r.Intervals = append(r.Intervals, Interval{b.From, b.Until, b.Traffic, !b.Until.After(timeline.Through)})
	}
	return err
}

// label names an interval.
func (r *Report) label(i Interval) string {
	for _, s := range steps {
		if s.name == r.Step {
			return i.From.UTC().Format(s.layout)
		}
	}
	return i.From.UTC().Format(time.DateTime)
}
