package statement

import (
	"time"

	"github.com/rollcall-log/rollcall/entry"
)

// ParseEvaluation reads an evaluation, and checks its signature. Whether its auditor is trusted is the caller's question.
func ParseEvaluation(data []byte) (*entry.Evaluation, error) {
	doc, err := parse("the evaluation", data, MaxEvaluationSize, "evaluation", "model", "date", "result", "report", "auditor", "signature")
	if err != nil {
		return nil, err
	}
	e := &entry.Evaluation{
		Name: name(doc.Need("evaluation")), Model: hash(doc.Need("model")), Date: doc.Need("date").Time(), Result: doc.Need("result").Text(),
		Report: hash(doc.Get("report")), Auditor: entry.PublicKey(hash(doc.Need("auditor"))), Signature: signature(doc.Need("signature")),
	}
	if err := doc.Err(); err != nil {
		return nil, err
	}
	if err := e.Verify(); err != nil {
		return nil, err
	}
	return e, nil
}

// MarshalEvaluation returns the file of a signed evaluation.
func MarshalEvaluation(e *entry.Evaluation) []byte {
	var f file
	f.line("# An auditor's evaluation of a model. Changing any value breaks its signature.")
	f.line("version: 1\nevaluation: %s\nmodel: '%v'", quote(e.Name), e.Model)
	f.line("date: %s\nresult: %s", e.Date.UTC().Format(time.DateOnly), quote(e.Result))
	if e.Report != (entry.Hash{}) {
		f.line("report: '%v'", e.Report)
	}
	f.line("auditor: '%v'\nsignature: %s", e.Auditor, encodeSignature(e.Signature))
	return f
}
