package dashboard

import (
	"slices"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/monitor/audit"
)

const (
	overviewRows  = 5
	overviewItems = 3
)

type overviewBody struct {
	// History is nil until the log has a roll call.
	History   *history
	Findings  []finding
	Notes     []string
	Cosigning int
	// InUse has the newest declarations under which instances still answer.
	InUse []audit.Declaration
}

func overview(v *visit) (any, error) {
	s := v.Service
	h, err := v.history(s, v.here.query)
	if err != nil {
		return nil, err
	}
	body := overviewBody{History: h, Findings: s.withEvidence(s.Findings[:min(len(s.Findings), overviewItems)]), Cosigning: cosigning(s.Log.Witnesses)}
	if h != nil {
		h.Rows = h.rows(h.members[:min(len(h.members), overviewRows)], s)
	}
	if s.Audit == nil {
		return body, nil
	}
	// The newest notes are last.
	if body.Notes = s.Audit.Notes; len(body.Notes) > maxListed {
		left := len(body.Notes) - maxListed
		body.Notes = append(slices.Clone(body.Notes[left:]), "The audit's JSON has "+plural(left, "earlier note")+".")
	}
	running := map[entry.Hash]bool{}
	for i := range s.Audit.Instances {
		if inst := &s.Audit.Instances[i]; slices.Contains([]audit.Status{audit.StatusAnswered, audit.StatusPending, audit.StatusGap}, inst.Status) {
			running[inst.Declaration] = true
		}
	}
	for _, d := range slices.Backward(s.Audit.Declarations) {
		if running[d.ID] && len(body.InUse) < overviewItems {
			body.InUse = append(body.InUse, d)
		}
	}
	return body, nil
}
