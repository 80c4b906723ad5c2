package testkit

import (
	"crypto/sha256"
	"errors"
	"time"

	"github.com/rollcall-log/rollcall/entry"
)

// Auditor signs evaluations. No policy lists it unless a test does.
var Auditor = NewKey("auditor.example")

// Evaluation returns the key's signed evaluation of a model's digest.
func (k Key) Evaluation(name string, model entry.Hash) entry.Evaluation {
	e := entry.Evaluation{Model: model, Name: name, Date: time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC), Result: "passed", Report: sha256.Sum256([]byte(name))}
	if err := e.Sign(k.Private); err != nil {
		panic(err)
	}
	return e
}

// Plan returns a plan that the provider and [Verifier] have signed. Unless it is edited, it puts the rules "cats"
// and "dogs" to all traffic, in groups of 2.
func (p *Provider) Plan(edits ...func(*entry.Plan)) *entry.Plan {
	plan := &entry.Plan{
		Service: p.Service, MinGroup: 2, Method: entry.MethodRules, Classifier: entry.Component{Name: "pets", Binding: entry.Measured},
		ReadsPrompt: true, ReadsReply: true, Questions: []entry.Question{{Name: "cats", Text: `\bcat\b`}, {Name: "dogs", Text: `\bdog\b`}},
	}
	for _, edit := range edits {
		edit(plan)
	}
	if err := errors.Join(plan.SignAsProvider(p.Key.Private), plan.SignAsVerifier(Verifier.Private)); err != nil {
		panic(err)
	}
	return plan
}
