package dashboard

import (
	"net/url"
	"slices"
	"strings"

	"github.com/rollcall-log/rollcall/monitor/audit"
)

const rowsPerPage = 25

// A history is the grid and the chart of one window, with the links that move it.
type history struct {
	*grid
	Overall        strip
	Rows           []row
	Chart          *chart
	Ticks          []tick
	Presets, Moves []choice
}

// history returns nil if the log has no roll call yet. It leaves the choice of rows to the page.
func (v *visit) history(s *service, query url.Values) (h *history, err error) {
	zoom := v.here
	if v.page.name == "overview" {
		zoom = s.link("rollcall")
	}
	err = v.read(s, func(a *audit.Auditor) error {
		g, err := newGrid(a, s, query)
		if g == nil {
			return err
		}
		h = &history{grid: g, Overall: g.strip(g.overall), Ticks: g.ticks(zoom), Presets: g.presetChoices(v.here), Moves: g.moves(v.here)}
		h.Chart, err = newChart(a, g.window, s.Name, zoom)
		return err
	})
	return h, err
}

// Instances counts those that lived in the window.
func (h *history) Instances() int { return len(h.members) }

type filter struct {
	name, label string
	keeps       func(*member) bool
}

var filters = []filter{
	{"", "All", func(*member) bool { return true }},
	{"trouble", "In trouble", (*member).troubled},
	{"running", "Running", (*member).running},
	{"closed", "Closed", func(m *member) bool { return m.Status == audit.StatusClosed }},
}

func (m *member) matches(search string) bool {
	return search == "" || strings.HasPrefix(m.ID.String(), search) || strings.HasPrefix(m.Declaration.String(), search) ||
		strings.Contains(strings.ToLower(m.Release), search) || m.Platform == search
}

type rollCallBody struct {
	History *history
	Filters []choice
	Pager   pager
}

func rollCall(v *visit) (any, error) {
	h, err := v.history(v.Service, v.here.query)
	if h == nil || err != nil {
		return rollCallBody{}, err
	}
	body, search := rollCallBody{History: h}, strings.ToLower(strings.TrimSpace(v.Param("q")))
	found := slices.DeleteFunc(slices.Clone(h.members), func(m *member) bool { return !m.matches(search) })
	if !slices.ContainsFunc(filters, func(f filter) bool { return f.name == v.Param("show") }) {
		return nil, badRequest("There is no filter called %.40q. Choose one of those on the page.", v.Param("show"))
	}
	var chosen []*member
	for _, f := range filters {
		kept, current := slices.DeleteFunc(slices.Clone(found), func(m *member) bool { return !f.keeps(m) }), f.name == v.Param("show")
		body.Filters = append(body.Filters, choice{f.label + " (" + count(len(kept)) + ")", v.here.with("show", f.name, "page", ""), current})
		if current {
			chosen = kept
		}
	}
	chosen, body.Pager, err = paged(v, chosen, rowsPerPage)
	h.Rows = h.rows(chosen, v.Service)
	return body, err
}
