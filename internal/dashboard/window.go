package dashboard

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/rollcall-log/rollcall/monitor/audit"
)

const (
	day = 24 * time.Hour
	// maxColumns keeps a column's pattern visible on a phone.
	maxColumns = 60
	maxTicks   = 6
	// fieldLayout is how an input of the type datetime-local spells a time.
	fieldLayout = "2006-01-02T15:04:05"
)

// A preset is a range that ends at the newest roll call, and so moves with the log.
type preset struct {
	name, label string
	length      time.Duration
}

var presets = []preset{{"hour", "Hour", time.Hour}, {"day", "Day", day}, {"week", "Week", 7 * day},
	{"month", "30 days", 30 * day}, {"year", "Year", 365 * day}, {"all", "All", 200 * 365 * day}}

const defaultPreset = "month"

// steps are the widths that a column may have.
var steps = []time.Duration{time.Second, 2 * time.Second, 5 * time.Second, 10 * time.Second, 15 * time.Second, 30 * time.Second,
	time.Minute, 2 * time.Minute, 5 * time.Minute, 10 * time.Minute, 15 * time.Minute, 30 * time.Minute,
	time.Hour, 2 * time.Hour, 3 * time.Hour, 6 * time.Hour, 12 * time.Hour, day, 2 * day, 4 * day, 7 * day, 14 * day, 28 * day, 91 * day, 364 * day, 3640 * day}

// A period is a range of log time, without its end.
type period struct{ From, Until time.Time }

func (p period) String() string {
	from, until := p.From.UTC(), p.Until.UTC()
	const date = "2 Jan 2006"
	switch {
	case from.Truncate(day).Equal(from) && until.Sub(from) == day:
		return from.Format(date)
	case from.Truncate(day).Equal(from) && until.Truncate(day).Equal(until):
		return from.Format(date) + " to " + until.Add(-day).Format(date)
	case from.Truncate(day).Equal(until.Truncate(day)):
		return from.Format(date+", "+time.TimeOnly) + " to " + until.Format(time.TimeOnly)
	}
	return from.Format(date+", "+time.TimeOnly) + " to " + until.Format(date+", "+time.TimeOnly)
}

// query returns the parameters that select the period.
func (p period) query() []string {
	return []string{"range", "", "page", "", "from", p.From.UTC().Format(fieldLayout), "until", p.Until.UTC().Format(fieldLayout)}
}

// A column is a period, which is one epoch if the window is narrow enough.
type column struct {
	period
	// epoch is the log index of the roll call that closed it, or zero.
	epoch uint64
}

func (c column) String() string {
	if c.epoch == 0 {
		return c.period.String()
	}
	return fmt.Sprintf("Epoch %d (%v)", c.epoch, c.period)
}

// A window is the part of the history that a page shows, in columns.
type window struct {
	period
	timeline audit.Timeline
	// preset is "" if the reader chose the times.
	preset string
	// step is zero if the columns are epochs.
	step    time.Duration
	columns []column
}

// extent includes the second of the newest roll call, since entries that follow it bear its time.
func extent(t audit.Timeline) period { return period{t.First, t.Now.Add(time.Second)} }

// chosenPeriod reads range, or from and until.
func chosenPeriod(query url.Values, whole period) (p period, name string, err error) {
	if query.Get("from")+query.Get("until") == "" {
		if name = query.Get("range"); name == "" {
			name = defaultPreset
		}
		at := slices.IndexFunc(presets, func(p preset) bool { return p.name == name })
		if at < 0 {
			return p, "", badRequest("There is no range called %.40q. Choose one of those on the page.", name)
		}
		return period{whole.Until.Add(-presets[at].length), whole.Until}, name, nil
	}
	if p.From, err = parseTime(query.Get("from"), whole.From); err != nil {
		return p, "", err
	}
	if p.Until, err = parseTime(query.Get("until"), whole.Until); err != nil {
		return p, "", err
	}
	if !p.From.Before(p.Until) {
		return p, "", badRequest("The range must start before it ends. The log's history covers %v UTC.", whole)
	}
	return p, "", nil
}

func parseTime(text string, otherwise time.Time) (time.Time, error) {
	if text = strings.TrimSpace(text); text == "" {
		return otherwise, nil
	}
	for _, layout := range []string{fieldLayout, "2006-01-02T15:04", time.DateOnly, time.RFC3339} {
		if t, err := time.Parse(layout, strings.Replace(text, " ", "T", 1)); err == nil {
			return t.UTC().Truncate(time.Second), nil
		}
	}
	return time.Time{}, badRequest("%.40q is not a time. Write it as 2026-03-31 or 2026-03-31T14:00, in UTC.", text)
}

// newWindow returns nil if the log has no roll call yet.
func newWindow(a *audit.Auditor, query url.Values) (*window, error) {
	w := &window{timeline: a.Timeline()}
	if w.timeline.Epochs == 0 {
		return nil, nil
	}
	whole := extent(w.timeline)
	var err error
	if w.period, w.preset, err = chosenPeriod(query, whole); err != nil {
		return nil, err
	}
	w.From, w.Until = latest(w.From, whole.From), earliest(w.Until, whole.Until)
	if !w.From.Before(w.Until) {
		return nil, badRequest("The log has nothing in that range. Its history covers %v UTC.", whole)
	}
	fits, err := w.divideByEpochs(a)
	if err != nil {
		return nil, err
	} else if !fits {
		w.divideEvenly()
	}
	w.period = period{w.columns[0].From, w.columns[len(w.columns)-1].Until}
	return w, nil
}

// divideByEpochs gives each roll call the time since the one before, whose requests it is the first to ask about.
// Log time is in whole seconds, so a roll call in the same second as the last gets no column.
func (w *window) divideByEpochs(a *audit.Auditor) (fits bool, err error) {
	timeAt := func(index uint64) time.Time {
		t, failure := a.TimeAt(index)
		err = cmp.Or(err, failure)
		return t
	}
	var columns []column
	var epoch uint64
	for from := w.From; from.Before(w.Until); from = columns[len(columns)-1].Until {
		if len(columns) == maxColumns || err != nil {
			return false, err
		}
		if !from.Before(w.timeline.Now) {
			columns = append(columns, column{period: period{from, w.Until}})
			break
		}
		epoch += uint64(sort.Search(int(a.Size()-epoch), func(i int) bool { return timeAt(epoch + uint64(i)).After(from) }))
		columns = append(columns, column{period{timeAt(epoch - 1), timeAt(epoch)}, epoch})
	}
	w.columns = columns
	return true, err
}

func (w *window) divideEvenly() {
	for _, w.step = range steps {
		if w.Until.Sub(w.From.Truncate(w.step)) <= maxColumns*w.step {
			break
		}
	}
	for from := w.From.Truncate(w.step); from.Before(w.Until); from = from.Add(w.step) {
		w.columns = append(w.columns, column{period: period{from, from.Add(w.step)}})
	}
}

func (w *window) bounds() []time.Time {
	bounds := []time.Time{w.From}
	for _, c := range w.columns {
		bounds = append(bounds, c.Until)
	}
	return bounds
}

// overlap returns the range of columns that a period touches. One without length touches the column that holds it.
func (w *window) overlap(p period) (first, end int) {
	until := latest(p.Until, p.From.Add(time.Second))
	first, _ = slices.BinarySearchFunc(w.columns, p.From.Add(time.Second), func(c column, t time.Time) int { return c.Until.Compare(t) })
	end, _ = slices.BinarySearchFunc(w.columns, until, func(c column, t time.Time) int { return c.From.Compare(t) })
	return first, max(first, end)
}

// Scale says what one column is.
func (w *window) Scale() string {
	if w.step == 0 {
		return "one epoch"
	}
	return cmp.Or(map[time.Duration]string{time.Minute: "1 minute", time.Hour: "1 hour", day: "1 day"}[w.step], lapse(w.step))
}

func (w *window) presetChoices(here link) (choices []choice) {
	for _, p := range presets {
		choices = append(choices, choice{p.label, here.with("range", p.name, "from", "", "until", "", "page", ""), p.name == w.preset})
	}
	return choices
}

func (w *window) moves(here link) []choice {
	whole, length := extent(w.timeline), w.Until.Sub(w.From)
	move := func(label string, possible bool, from, until time.Time) choice {
		if !possible {
			return choice{Label: label}
		}
		return choice{Label: label, URL: here.with(period{from, until}.query()...)}
	}
	before, after := w.From.After(whole.From), w.Until.Before(whole.Until)
	return []choice{
		move("← Earlier", before, w.From.Add(-length), w.From),
		move("Zoom out", before || after, w.From.Add(-2*length), w.Until.Add(2*length)),
		move("Later →", after, w.Until, w.Until.Add(length)),
	}
}

// A tick labels some columns, and zooms in on them.
type tick struct {
	Label, Range, URL string
	// Span is how many columns it has.
	Span int
}

func (w *window) ticks(zoom link) (ticks []tick) {
	layout := time.TimeOnly
	switch length := w.Until.Sub(w.From); {
	case length > 400*day:
		layout = "Jan 2006"
	case length > 5*day:
		layout = "2 Jan"
	case length > day:
		layout = "Mon 15:04"
	case length > 20*time.Minute:
		layout = "15:04"
	}
	n := len(w.columns)
	groups := min(n, maxTicks)
	for i := range groups {
		first, end := i*n/groups, (i+1)*n/groups
		p := period{w.columns[first].From, w.columns[end-1].Until}
		t := tick{Label: p.From.UTC().Format(layout), Range: p.String(), Span: end - first}
		if w.step > 0 {
			t.URL = zoom.with(p.query()...)
		}
		ticks = append(ticks, t)
	}
	return ticks
}

// A percent places shapes in an SVG, so that it fits any width without stretching its text or patterns.
type percent float64

func share(part, whole int) percent { return 100 * percent(part) / percent(whole) }

func (p percent) String() string { return fmt.Sprintf("%.2f%%", float64(p)) }

// place returns where a column's bar goes.
func (w *window) place(column int) (x, width percent) {
	pitch := share(1, len(w.columns))
	gap := min(pitch*0.2, 0.5)
	return pitch*percent(column) + gap/2, pitch - gap
}

func earliest(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
