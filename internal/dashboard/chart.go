package dashboard

import (
	"fmt"
	"strings"

	"github.com/rollcall-log/rollcall/monitor/audit"
)

const (
	chartTop    = 16.0
	chartHeight = 128.0
	// thinnest keeps one blocked request among millions from vanishing.
	thinnest = 1.5
)

// A series is one layer of the traffic chart.
type series struct {
	Class, Label string
	Total        uint64
	of           func(audit.Traffic) uint64
}

func newSeries() []series {
	return []series{
		{Class: "m-served", Label: "Served", of: func(t audit.Traffic) uint64 { return t.Outcomes.Served }},
		{Class: "m-flagged", Label: "Flagged", of: func(t audit.Traffic) uint64 { return t.Outcomes.Flagged }},
		{Class: "m-blocked", Label: "Blocked", of: func(t audit.Traffic) uint64 { return t.Outcomes.Blocked }},
		{Class: "m-failed", Label: "Failed", of: func(t audit.Traffic) uint64 { return t.Outcomes.Failed }},
		{Class: "m-aborted", Label: "Aborted", of: func(t audit.Traffic) uint64 { return t.Outcomes.Aborted }},
		{Class: "m-violation", Label: "Unapproved", of: func(t audit.Traffic) uint64 { return t.UnapprovedRecords }},
	}
}

// A chart shows records by outcome, in the columns of a window.
type chart struct {
	Summary string
	Series  []series
	Bars    []bar
	// Rules are the heights of the horizontal lines, and Top is the value of the first.
	Rules []float64
	Top   string
	// Arose is the part of the unaccounted that arose in the window.
	Arose uint64
}

type bar struct {
	cell
	When, Title, URL string
	Layers           []layer
	// Counts runs parallel to the chart's series.
	Counts []uint64
	Arose  uint64
}

type layer struct{ Class, Y, Height string }

func newChart(a *audit.Auditor, w *window, service string, zoom link) (*chart, error) {
	buckets, err := a.Traffic(service, w.bounds())
	if err != nil {
		return nil, err
	}
	c := &chart{Series: newSeries()}
	var peak, total uint64
	for _, b := range buckets {
		records := b.Records + b.UnapprovedRecords
		peak, total, c.Arose = max(peak, records), total+records, saturated(c.Arose, b.Arose)
	}
	top := roundUp(peak)
	c.Rules = []float64{chartTop, chartTop + chartHeight/2, chartTop + chartHeight}
	c.Top = plural(top, "request")
	for i, b := range buckets {
		next := c.stack(b.Traffic, top)
		next.X, next.Width = w.place(i)
		next.When = w.columns[i].String()
		next.Title = next.When + next.Title
		if w.step > 0 {
			next.URL = zoom.with(w.columns[i].query()...)
		}
		c.Bars = append(c.Bars, next)
	}
	c.Summary = fmt.Sprintf("Bar chart of %s, with up to %s in a column of %s.", plural(total, "record"), count(peak), w.Scale())
	return c, nil
}

func (c *chart) stack(t audit.Traffic, top uint64) bar {
	b := bar{Arose: t.Arose}
	y := chartTop + chartHeight
	for i, s := range c.Series {
		n := s.of(t)
		c.Series[i].Total += n
		if b.Counts = append(b.Counts, n); n == 0 {
			continue
		}
		height := max(thinnest, chartHeight*float64(n)/float64(top))
		y -= height
		b.Layers = append(b.Layers, layer{s.Class, fmt.Sprintf("%.1f", y), fmt.Sprintf("%.1f", height)})
		b.Title += fmt.Sprintf("\n%s %s", count(n), strings.ToLower(s.Label))
	}
	if t.Arose > 0 {
		b.Title += fmt.Sprintf("\nat most %s unaccounted", count(t.Arose))
	}
	return b
}

// roundUp returns a round and even number that is at least n.
func roundUp(n uint64) uint64 {
	for unit := uint64(1); ; unit *= 10 {
		for _, m := range []uint64{2, 4, 6, 8, 10, 12, 16} {
			if m*unit >= n || unit == 1e18 {
				return m * unit
			}
		}
	}
}

// saturated adds without wrapping round, since a guard whose key is stolen can claim any count.
func saturated(a, b uint64) uint64 { return a + min(b, ^a) }
