package dashboard

import (
	"maps"
	"slices"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/monitor/audit"
)

type instanceBody struct {
	*member
	// Audit is nil if the instance enrolled after the newest report.
	Audit    *audit.Instance
	History  *history
	Findings []finding
	// Spells are the newest.
	Spells []spell
	Pager  pager
}

type spell struct {
	audit.Spell
	Label, When, URL string
}

func instance(v *visit) (any, error) {
	s := v.Service
	var body instanceBody
	err := v.read(s, func(a *audit.Auditor) (err error) {
		if body.member, err = findMember(a, s, v.Param("id")); err != nil {
			return err
		}
		query := maps.Clone(v.here.query)
		if v.Param("range")+v.Param("from")+v.Param("until") == "" {
			query.Set("from", body.From.UTC().Format(fieldLayout))
			if body.Ended && body.Status != audit.StatusLost {
				query.Set("until", body.LastSeen.Add(time.Second).UTC().Format(fieldLayout))
			}
		}
		w, err := newWindow(a, query)
		if w != nil {
			g := &grid{window: w}
			body.History = &history{grid: g, Rows: g.rows([]*member{body.member}, s), Ticks: g.ticks(v.here), Presets: g.presetChoices(v.here), Moves: g.moves(v.here)}
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	if s.Audit != nil {
		if at := slices.IndexFunc(s.Audit.Instances, func(inst audit.Instance) bool { return inst.ID == body.ID }); at >= 0 {
			body.Audit = &s.Audit.Instances[at]
		}
	}
	body.Findings = s.withEvidence(s.about(body.ID))
	slices.SortFunc(body.spells, func(a, b audit.Spell) int { return b.From.Compare(a.From) })
	var shown []audit.Spell
	shown, body.Pager, err = paged(v, body.spells, rowsPerPage)
	for _, sp := range shown {
		p := period{sp.From, latest(sp.Until, sp.From.Add(time.Second))}
		body.Spells = append(body.Spells, spell{sp, looks[spellMarks[sp.Kind]].Label, p.String(), v.here.with(p.query()...)})
	}
	return body, err
}

func findMember(a *audit.Auditor, s *service, name string) (*member, error) {
	var id entry.Hash
	if err := id.UnmarshalText([]byte(name)); err != nil {
		return nil, badRequest("An instance is named by 64 hexadecimal digits. To find one by the first few, search the roll call.")
	}
	lives, err := a.Lives(s.Name, time.Time{}, time.Time{})
	if err != nil {
		return nil, err
	}
	at := slices.IndexFunc(lives, func(l audit.Life) bool { return l.ID == id })
	if at < 0 {
		return nil, notFound("The monitor knows no instance %s of this service.", id.Short())
	}
	accusations, err := accusationsIn(a, s.about(id))
	if err != nil {
		return nil, err
	}
	m := &member{Life: new(lives[at]), accusations: accusations[id]}
	m.spells, err = a.Spells(lives[at])
	return m, err
}
