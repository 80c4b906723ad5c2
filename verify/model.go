package verify

import (
	"slices"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/approval"
	"github.com/rollcall-log/rollcall/policy"
)

// An Evaluation is a statement about a model's files, from the declaration. Its signature has been checked.
type Evaluation struct {
	Name   string    `json:"name"`
	Date   time.Time `json:"date"`
	Result string    `json:"result"`
	// Report is the SHA-256 of the full report, or zero.
	Report entry.Hash `json:"report,omitzero"`
	// Model is the digest of the files that were evaluated.
	Model   entry.Hash      `json:"model"`
	Auditor entry.PublicKey `json:"auditor"`
	// Trusted means that the policy lists the auditor. Otherwise anyone may have made the key.
	Trusted bool `json:"trusted"`
	// Bound means that the chain is whole: the auditor is trusted, and [Record.Model] is measured and has those files.
	Bound bool `json:"bound"`
}

func evaluationsOf(p *policy.Policy, declaration approval.Logged) (list []Evaluation) {
	for _, e := range declaration.Body.(*entry.Declaration).Evaluations {
		list = append(list, Evaluation{Name: e.Name, Date: e.Date, Result: e.Result, Report: e.Report, Model: e.Model,
			Auditor: e.Auditor, Trusted: p.HasAuditor(e.Auditor, declaration.Index)})
	}
	return list
}

// traceModel finds the model whose reply was released, and the evaluations that reach it.
func (rec *Record) traceModel() {
	at := -1
	switch answered := rec.Outcome == entry.Served || rec.Outcome == entry.Flagged; {
	case !answered || rec.Kind != entry.Inference:
	case rec.Details != nil && rec.Details.ServedBy != "":
		at = slices.IndexFunc(rec.Models, func(m entry.Component) bool { return m.Name == rec.Details.ServedBy })
	case len(rec.Models) == 1:
		at = 0
	}
	if at < 0 {
		return
	}
	rec.Model = &rec.Models[at]
	for i, e := range rec.Evaluations {
		rec.Evaluations[i].Bound = e.Trusted && rec.Model.Binding == entry.Measured && rec.Model.Digest == e.Model
	}
}
