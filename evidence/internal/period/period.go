// Package period works out when certificates and collateral are all valid at once.
package period

import (
	"crypto/x509"
	"fmt"
	"time"
)

// A Period includes both its ends.
type Period struct{ From, Until time.Time }

// Between returns the period with these ends.
func Between(from, until time.Time) Period { return Period{from, until} }

// Asked returns the time at which to judge a document that has no date, which it calls by that name.
func Asked(from, until time.Time, name string) (Period, error) {
	p := Period{from, until}
	if until.IsZero() || p.Empty() {
		return p, fmt.Errorf("%s has no date: give the time at which to judge it", name)
	}
	return p, nil
}

// Of returns a certificate's validity.
func Of(c *x509.Certificate) Period { return Period{c.NotBefore, c.NotAfter} }

// Empty reports whether the period holds no moment.
func (p Period) Empty() bool { return p.Until.Before(p.From) }

// Holds reports whether t is in the period.
func (p Period) Holds(t time.Time) bool { return !t.Before(p.From) && !t.After(p.Until) }

// Intersect returns the moments that are in both.
func (p Period) Intersect(q Period) Period {
	if q.From.After(p.From) {
		p.From = q.From
	}
	if q.Until.Before(p.Until) {
		p.Until = q.Until
	}
	return p
}

// Missed says why something that is valid in p is of no use in asked.
func (p Period) Missed(asked Period) string {
	why := "is not valid at the same moment as the rest"
	switch {
	case p.Until.Before(asked.From):
		why = "has expired"
	case p.From.After(asked.Until):
		why = "is not yet valid"
	}
	return fmt.Sprintf("%s (its validity is %s to %s)", why, Stamp(p.From), Stamp(p.Until))
}

func (p Period) String() string {
	if p.From.Equal(p.Until) {
		return "at " + Stamp(p.From)
	}
	return fmt.Sprintf("from %s to %s", Stamp(p.From), Stamp(p.Until))
}

// Stamp writes a time as messages do.
func Stamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }
