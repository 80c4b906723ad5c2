package report

import (
	"testing"
	"time"
)

func TestParsePeriod(t *testing.T) {
	now := time.Date(2026, 4, 1, 1, 0, 0, 0, time.FixedZone("", 2*3600)) // Still March in UTC.
	span := func(period, from, to string) string {
		start, end, err := ParsePeriod(period, from, to, now)
		if err != nil {
			return err.Error()
		}
		return (&Report{}).spanning(start, end)
	}
	for want, spellings := range map[string][]string{
		"February 2026 (UTC)":  {"2026-02", "2026/2", "02/2026", "February 2026", " feb  2026 ", "FEB-2026", "2026 Feb", "Feb. 2026", "last month", "Last-Month"},
		"September 2026 (UTC)": {"Sept 2026"},
		"31 March 2026 (UTC)": {"2026-03-31", "2026/3/31", "20260331", "31 March 2026", "31st mar 2026", "March 31, 2026", "31-Mar-2026",
			"31.03.2026", "31/03/2026", "3/31/2026", "2026–03–31", "today", "31\u00a0March\u00a02026"},
		"1 February 2026 (UTC)": {"1.2.2026", "1 Feb 2026"},
		"2 February 2026 (UTC)": {"02/02/2026"},
		"1 August 2026 (UTC)":   {"August 1st, 2026"},
		"1 October 2025 to 31 December 2025 (UTC, both included)": {"2025-Q4", "q4 2025", "2025Q4", "last quarter"},
		"1 January 2025 to 31 December 2025 (UTC, both included)": {"2025", "last year"},
	} {
		for _, text := range spellings {
			equal(t, text, span(text, "", ""), want)
		}
	}
	equal(t, "days", span("", "2026-01-01", "2026-01-31"), "January 2026 (UTC)")
	equal(t, "one day", span("", "yesterday", "yesterday"), "30 March 2026 (UTC)")
	equal(t, "moments", span("", "2026-01-01 10:00", "2026-01-31T22:00+01:00"), "2026-01-01 10:00:00 UTC to 2026-01-31 21:00:00 UTC")
	equal(t, "no start", span("", "", "2026-01"), "up to 2026-02-01 00:00:00 UTC")
	equal(t, "nothing", span("", "", ""), "the whole log")
	for says, c := range map[string][3]string{
		"could be 1 February or 2 January": {"01/02/2026"},
		`"2026-02-30" is not a date`:       {"2026-02-30"},
		`"1/2/26" is not a date`:           {"1/2/26"},
		`"January" is not a date`:          {"January"},
		`"3.31.2026" is not a date`:        {"3.31.2026"},
		"is a moment":                      {"2026-01-01T10:00"},
		"years 1970":                       {"0001"},
		"either --period":                  {"2026", "2026"},
		"before it starts":                 {"", "2026-02", "2026-01"},
	} {
		mentions(t, span(c[0], c[1], c[2]), says)
	}
}

func (r *Report) spanning(from, until time.Time) string {
	r.From, r.Until = from, until
	return r.Span()
}
