package dashboard

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/monitor/audit"
)

// A mark is what one cell of the grid shows. A cell shows the highest that applies.
type mark uint8

const (
	markNone mark = iota
	markPending
	markAnswered
	markLate
	markGap
	markLost
	markViolation
)

// A look tells a mark from the others by height and pattern, without colour.
type look struct {
	Class, Label string
	Y, Height    int
}

var looks = [...]look{
	markNone:      {"m-none", "Not running", 11, 2},
	markPending:   {"m-pending", "Not yet due", 6, 12},
	markAnswered:  {"m-answered", "In order", 6, 12},
	markLate:      {"m-late", "Late, since cured", 3, 18},
	markGap:       {"m-gap", "Records missing", 0, 24},
	markLost:      {"m-lost", "No answer", 0, 24},
	markViolation: {"m-violation", "Violation", 0, 24},
}

var spellMarks = map[audit.SpellKind]mark{
	audit.SpellLate: markLate, audit.SpellGap: markGap, audit.SpellLost: markLost, audit.SpellUnapproved: markViolation,
}

// A grid is a service's roll call in one window.
type grid struct {
	*window
	// members are sorted: trouble first, then the running, then the newest.
	members []*member
	// overall has the highest mark of each column.
	overall []mark
}

// A member is one instance, with what went wrong in its life.
type member struct {
	*audit.Life
	spells []audit.Spell
	// accusations are the moments of the proof findings about it that no spell shows.
	accusations []period
	// worst is its highest mark in the window, if that is above markAnswered.
	worst mark
}

// newGrid returns nil if the log has no roll call yet.
func newGrid(a *audit.Auditor, s *service, query url.Values) (*grid, error) {
	w, err := newWindow(a, query)
	if w == nil {
		return nil, err
	}
	lives, err := a.Lives(s.Name, w.From, w.Until)
	if err != nil {
		return nil, err
	}
	accusations, err := accusationsIn(a, s.Findings)
	if err != nil {
		return nil, err
	}
	g := &grid{window: w, members: make([]*member, len(lives)), overall: make([]mark, len(w.columns))}
	for _, moment := range accusations[entry.Hash{}] {
		w.paint(g.overall, moment, markViolation)
	}
	members, marks := make([]member, len(lives)), make([]mark, len(w.columns))
	for i := range lives {
		m := &members[i]
		*m = member{Life: &lives[i], accusations: accusations[lives[i].ID]}
		if m.Late || statusBadges[m.Status].Tone != good {
			if m.spells, err = a.Spells(lives[i]); err != nil {
				return nil, err
			}
		}
		g.members[i] = m
		m.paint(w, g.overall)
		if len(m.spells)+len(m.accusations) > 0 {
			clear(marks)
			m.paint(w, marks)
			if worst := slices.Max(marks); worst > markAnswered {
				m.worst = worst
			}
		}
	}
	// Lives come oldest first, so this leaves the sort little to do.
	slices.Reverse(g.members)
	slices.SortFunc(g.members, func(a, b *member) int {
		return cmp.Or(cmp.Compare(b.urgency(), a.urgency()), cmp.Compare(b.Unaccounted, a.Unaccounted), cmp.Compare(b.Index, a.Index))
	})
	return g, nil
}

// accusationsIn dates proof findings by their newest entry. Those against the log are under the zero hash.
func accusationsIn(a *audit.Auditor, findings []audit.Finding) (map[entry.Hash][]period, error) {
	moments := map[entry.Hash][]period{}
	for _, f := range findings {
		if f.Class != audit.Proof || f.Code == audit.Unapproved || len(f.Entries) == 0 {
			continue
		}
		t, err := a.TimeAt(slices.Max(f.Entries))
		if err != nil {
			return nil, err
		}
		moments[f.Instance] = append(moments[f.Instance], period{t, t})
	}
	return moments, nil
}

func (m *member) urgency() int {
	switch {
	case len(m.accusations) > 0:
		return int(markViolation)
	case m.worst > markNone:
		return int(m.worst)
	case m.running():
		return int(markAnswered)
	}
	return 0
}

func (m *member) troubled() bool { return m.urgency() > int(markAnswered) }
func (m *member) running() bool  { return !m.Ended && m.Status != audit.StatusLost }

// Badge is the instance's standing at the end of the log. One that a proof accuses may well have answered.
func (m *member) Badge() badge {
	if len(m.accusations) > 0 {
		return badge{bad, "Violation"}
	}
	return statusBadges[m.Status]
}

func (m *member) paint(w *window, marks []mark) {
	alive := period{m.From, w.Until}
	if m.Ended {
		alive.Until = m.LastSeen.Add(1)
	}
	first, end := w.overlap(alive)
	for i := first; i < end; i++ {
		if m.Status != audit.StatusPending && w.columns[i].From.Before(w.timeline.Through) {
			marks[i] = max(marks[i], markAnswered)
		} else {
			marks[i] = max(marks[i], markPending)
		}
	}
	for _, s := range m.spells {
		p := period{s.From, s.Until}
		if s.Kind == audit.SpellUnapproved {
			p.Until = latest(p.Until, alive.Until)
		}
		w.paint(marks, p, spellMarks[s.Kind])
	}
	for _, moment := range m.accusations {
		w.paint(marks, moment, markViolation)
	}
}

func (w *window) paint(marks []mark, p period, m mark) {
	first, end := w.overlap(p)
	for i := first; i < end; i++ {
		marks[i] = max(marks[i], m)
	}
}

// A strip is one row of the grid, ready to draw.
type strip struct {
	// Summary is the row in words, for a screen reader.
	Summary string
	Runs    []run
}

// A run is neighbouring cells with one mark.
type run struct {
	look
	Title string
	Cells []cell
}

type cell struct{ X, Width percent }

// maxSpoken keeps a screen reader from reciting sixty runs.
const maxSpoken = 8

func (w *window) strip(marks []mark) (s strip) {
	var titles, troubles []string
	for first, end := 0, 0; first < len(marks); first = end {
		r := run{look: looks[marks[first]]}
		for ; end < len(marks) && marks[end] == marks[first]; end++ {
			x, width := w.place(end)
			r.Cells = append(r.Cells, cell{x, width})
		}
		if marks[first] == markNone {
			last := r.Cells[len(r.Cells)-1]
			r.Cells = []cell{{r.Cells[0].X, last.X + last.Width - r.Cells[0].X}}
		}
		r.Title = r.Label + ": " + w.describe(first, end)
		s.Runs = append(s.Runs, r)
		if marks[first] > markNone {
			titles = append(titles, r.Title)
		}
		if marks[first] > markAnswered {
			troubles = append(troubles, r.Title)
		}
	}
	if len(titles) > maxSpoken && len(troubles) > 0 {
		titles = []string{fmt.Sprintf("%s of trouble, at worst: %s", plural(len(troubles), "period"), looks[slices.Max(marks)].Label),
			"First: " + troubles[0], "Last: " + troubles[len(troubles)-1]}
	}
	s.Summary = cmp.Or(strings.Join(titles, ". "), looks[markNone].Label)
	return s
}

func (w *window) describe(first, end int) string {
	a, b := w.columns[first], w.columns[end-1]
	switch whole := (period{a.From, b.Until}); {
	case end-first == 1:
		return a.String()
	case b.epoch > 0:
		return fmt.Sprintf("Epochs %d to %d (%v)", a.epoch, b.epoch, whole)
	default:
		return whole.String()
	}
}

// A row is an instance in the grid.
type row struct {
	*member
	URL   string
	Strip strip
}

func (g *grid) rows(members []*member, s *service) (rows []row) {
	for _, m := range members {
		marks := make([]mark, len(g.columns))
		m.paint(g.window, marks)
		rows = append(rows, row{m, s.InstanceURL(m.ID), g.strip(marks)})
	}
	return rows
}
