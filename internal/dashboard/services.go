package dashboard

import (
	"fmt"
	"slices"
	"time"

	"github.com/rollcall-log/rollcall/internal/watch"
	"github.com/rollcall-log/rollcall/monitor/audit"
)

// servicesPage is the front page of a monitor with several services.
var servicesPage = page{name: "services", title: "Services", gather: services}

type servicesBody struct {
	Headline    string
	Unaccounted uint64
	// Through is the earliest of the services', or zero if one has none.
	Through      time.Time
	Simulated    bool
	Fresh, Total int
	Cards        []card
	Pager        pager
}

type card struct {
	*service
	// Window is nil until the log has a roll call.
	Window *window
	Strip  strip
}

const cardsPerPage = 20

func services(v *visit) (_ any, err error) {
	body := summarise(v.Services)
	var shown []*service
	if shown, body.Pager, err = paged(v, slices.SortedStableFunc(slices.Values(v.Services), bySeverity), cardsPerPage); err != nil {
		return nil, err
	}
	for _, s := range shown {
		c := card{service: s}
		err := v.read(s, func(a *audit.Auditor) error {
			g, err := newGrid(a, s, nil)
			if g != nil {
				c.Window, c.Strip = g.window, g.strip(g.overall)
			}
			return err
		})
		if err != nil {
			return nil, err
		}
		body.Cards = append(body.Cards, c)
	}
	return body, nil
}

func summarise(services []*service) (body servicesBody) {
	var troubled int
	fresh := map[*watch.Snapshot]bool{}
	for i, s := range services {
		var through time.Time
		if a := s.Audit; a != nil {
			body.Unaccounted, body.Simulated = saturated(body.Unaccounted, a.Unaccounted), body.Simulated || a.Simulated
			if a.Through != nil {
				through = *a.Through
			}
		}
		if i == 0 || through.Before(body.Through) {
			body.Through = through
		}
		if s.Standing.Tone != good {
			troubled++
		}
		if !fresh[s.Log] && s.Standing.View.Fresh() {
			body.Fresh++
		}
		fresh[s.Log] = true
	}
	body.Total = len(fresh)
	switch troubled {
	case 0:
		body.Headline = fmt.Sprintf("All %s are complete", plural(len(services), "service"))
	case 1:
		body.Headline = fmt.Sprintf("1 of %s needs attention", plural(len(services), "service"))
	default:
		body.Headline = fmt.Sprintf("%s of %s need attention", count(troubled), plural(len(services), "service"))
	}
	return body
}
