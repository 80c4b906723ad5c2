package dashboard

import (
	"errors"
	"slices"
	"strings"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/report"
	"github.com/rollcall-log/rollcall/internal/review"
	"github.com/rollcall-log/rollcall/monitor/audit"
)

const (
	declarationsPerPage = 10
	maxLines            = 200
)

type declaration struct {
	audit.Declared
	// Audit is nil if it was logged after the newest report.
	Audit *audit.Declaration
	// Previous is the one in use before it, or else the one logged before it, or nil.
	Previous *audit.Declared
	// Changes are the differences in a report's words, and Lines are all of them as they are.
	Changes, Lines []change
	MoreLines      int
	// Planner and Tools are those of its agents.
	Planner, Tools []entry.Component
}

type change struct {
	badge
	Detail string
}

var (
	effectBadges = map[report.Effect]badge{report.Weaker: {bad, "Weaker"}, report.Changed: {unknown, "Changed"}, report.Stricter: {note, "Stricter"}}
	signBadges   = map[string]badge{"-": {unknown, "Removed"}, "+": {note, "Added"}, "~": {unknown, "Moved"}}
)

type declarationsBody struct {
	Declarations []declaration
	Pager        pager
}

func declarations(v *visit) (any, error) {
	s := v.Service
	var all []audit.Declared
	if err := v.read(s, func(a *audit.Auditor) (err error) {
		all, err = a.Declarations(s.Name)
		return err
	}); err != nil {
		return nil, err
	}
	// While the log cannot be reported on, the lines must do.
	reported := map[entry.Hash]report.Declaration{}
	if document, err := v.document(period{}); err == nil {
		for _, d := range document.Report.Declarations {
			reported[d.ID] = d
		}
	} else if !errors.Is(err, report.ErrUnread) {
		return nil, err
	}
	slices.Reverse(all)
	shown, pager, err := paged(v, all, declarationsPerPage)
	body := declarationsBody{Pager: pager}
	for i, declared := range shown {
		d, previous := declaration{Declared: declared}, pager.First+i
		if at := slices.IndexFunc(all, func(other audit.Declared) bool { return other.Entry.ID == reported[d.Entry.ID].Previous }); at >= 0 {
			previous = at
			for _, c := range reported[d.Entry.ID].Changes {
				d.Changes = append(d.Changes, change{effectBadges[c.Effect], c.Text})
			}
		}
		if agents := d.Body.Agents; agents != nil {
			d.Planner, d.Tools = []entry.Component{agents.Planner}, review.Tools(d.Body.Config)
		}
		if previous < len(all) {
			d.compare(&all[previous])
		}
		if s.Audit != nil {
			if at := slices.IndexFunc(s.Audit.Declarations, func(a audit.Declaration) bool { return a.ID == d.Entry.ID }); at >= 0 {
				d.Audit = &s.Audit.Declarations[at]
			}
		}
		body.Declarations = append(body.Declarations, d)
	}
	return body, err
}

func (d *declaration) compare(previous *audit.Declared) {
	lines := review.EntryChanges(previous.Entry, d.Entry)
	d.Previous, d.MoreLines = previous, max(0, len(lines)-maxLines)
	for _, line := range lines[:len(lines)-d.MoreLines] {
		sign, text, _ := strings.Cut(line, " ")
		d.Lines = append(d.Lines, change{signBadges[sign], text})
	}
}

func bindingBadge(b entry.Binding) badge {
	if b == entry.Measured {
		return badge{good, "Measured"}
	}
	return badge{warn, "Only asserted"}
}
