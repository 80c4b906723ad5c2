package report

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/rollcall-log/rollcall/internal/yamlfile"
)

// ParsePeriod reads a period as people write one: either all of period, or from the start of from to the end of to.
// Any may be "". now gives words such as "yesterday" their meaning. Without a zone, all is in UTC.
func ParsePeriod(period, from, to string, now time.Time) (start, end time.Time, err error) {
	if period != "" {
		if from != "" || to != "" {
			return start, end, errors.New("give either --period, or --from and --to")
		}
		if start, end, err = parseSpan(period, now); err == nil && start.Equal(end) {
			err = fmt.Errorf("%q is a moment; give --period a day, a month, a quarter or a year, or use --from and --to", period)
		}
		return start, end, err
	}
	if from != "" {
		if start, _, err = parseSpan(from, now); err != nil {
			return start, end, err
		}
	}
	if to != "" {
		if _, end, err = parseSpan(to, now); err == nil && !end.After(start) {
			err = fmt.Errorf("the period would end (%q) before it starts (%q), or as it starts", to, from)
		}
	}
	return start, end, err
}

var (
	quarter  = regexp.MustCompile(`^(?:(\d{4}) ?q([1-4])|q([1-4]) ?(\d{4}))$`)
	ordinal  = regexp.MustCompile(`(\d)(?:st|nd|rd|th)\b`)
	dayFirst = regexp.MustCompile(`^\d{1,2}\. ?\d{1,2}\. ?\d{4}$`)
)

// parseSpan returns the start and end of a day, month, quarter or year. Those of a moment are the same.
func parseSpan(text string, now time.Time) (start, end time.Time, err error) {
	start, end, err = spanOf(text, now.UTC())
	if err == nil && (start.Year() < 1970 || end.Year() > 9999) {
		err = fmt.Errorf("%q is not in the years 1970 to 9998", text)
	}
	// Log time is in whole seconds.
	return start.Truncate(time.Second), end.Truncate(time.Second), err
}

func spanOf(text string, now time.Time) (start, end time.Time, err error) {
	text = strings.Join(strings.Fields(text), " ")
	words := strings.FieldsFunc(ordinal.ReplaceAllString(strings.ToLower(text), "$1"), func(r rune) bool { return strings.ContainsRune(" -/.,_–", r) })
	spelled := strings.Replace(strings.Join(words, " "), "sept ", "sep ", 1)
	days := func(t time.Time) (time.Time, time.Time, error) { return t, t.Add(day), nil }
	months := func(year int, month time.Month, n int) (time.Time, time.Time, error) {
		t := time.Date(year, month, 1, 0, 0, 0, 0, time.UTC)
		return t, t.AddDate(0, n, 0), nil
	}
	thisQuarter := now.Month() - (now.Month()-1)%3
	switch spelled {
	case "today":
		return days(now.Truncate(day))
	case "yesterday":
		return days(now.Truncate(day).Add(-day))
	case "this month":
		return months(now.Year(), now.Month(), 1)
	case "last month":
		return months(now.Year(), now.Month()-1, 1)
	case "this quarter":
		return months(now.Year(), thisQuarter, 3)
	case "last quarter":
		return months(now.Year(), thisQuarter-3, 3)
	case "this year":
		return months(now.Year(), 1, 12)
	case "last year":
		return months(now.Year()-1, 1, 12)
	}
	read := func(text string, layouts ...string) (time.Time, bool) {
		for _, layout := range layouts {
			if t, err := time.Parse(layout, text); err == nil {
				return t, true
			}
		}
		return time.Time{}, false
	}
	if m := quarter.FindStringSubmatch(spelled); m != nil {
		t, _ := read(m[1]+m[4], "2006")
		return months(t.Year(), time.Month((m[2] + m[3])[0]-'1')*3+1, 3)
	}
	if t, ok := read(spelled, "2006"); ok {
		return months(t.Year(), 1, 12)
	}
	if t, ok := read(spelled, "2006 1", "1 2006", "January 2006", "Jan 2006", "2006 January", "2006 Jan"); ok {
		return months(t.Year(), t.Month(), 1)
	}
	if t, ok := read(spelled, "2006 1 2", "20060102", "2 January 2006", "2 Jan 2006", "January 2 2006", "Jan 2 2006"); ok {
		return days(t)
	}
	european, isEuropean := read(spelled, "2 1 2006")
	switch american, isAmerican := read(spelled, "1 2 2006"); {
	case isEuropean && (!isAmerican || american.Equal(european) || dayFirst.MatchString(text)):
		return days(european)
	case isEuropean:
		return start, end, fmt.Errorf("%q could be %s or %s; write the year first, as in %s", text,
			european.Format("2 January"), american.Format("2 January"), european.Format(time.DateOnly))
	case isAmerican && !dayFirst.MatchString(text):
		return days(american)
	}
	if t, err := yamlfile.ParseTime(text); err == nil {
		return t, t, nil
	}
	return start, end, fmt.Errorf(`%.80q is not a date; write it as in 2026-01-31, "31 January 2026", 2026-01, 2026-Q1, 2026-01-31T22:00+01:00 or "last month"`, text)
}
