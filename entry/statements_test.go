package entry_test

import (
	"bytes"
	"crypto/ed25519"
	"slices"
	"testing"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

// planned returns the sample declaration with a plan that was changed after signing.
func planned(change func(*entry.Plan)) *entry.Declaration {
	d := *sample.monitored.Body.(*entry.Declaration)
	d.Plan = newPlan()
	change(d.Plan)
	return &d
}

// The provider signs the declaration, and so can put any bytes in it. None may pass for the other parties' word.
func TestProviderCannotChangeWhatOthersSigned(t *testing.T) {
	v := envelopeOf(sample.monitored)
	body, d := v.body, sample.monitored.Body.(*entry.Declaration)
	start := bytes.Index(body, encodedKey(auditor.Public[:]))
	end := bytes.Index(body, d.Plan.Verifier.Signature) + ed25519.SignatureSize
	passes := func(body []byte) bool {
		v.body = body
		e, err := entry.ParseUnverified(origin, v.leaf())
		if err != nil {
			return false
		}
		d := e.Body.(*entry.Declaration)
		return d.Evaluations[0].Verify() == nil && d.Plan.Verify(d.Service, provider.Public) == nil
	}
	if !passes(body) {
		t.Fatal("the unchanged declaration fails")
	}
	for at := start; at < end; at++ {
		if passes(patched(body, at, body[at]^1<<(at%8))) {
			t.Errorf("passed with a change at byte %d", at)
		}
	}
}

func TestSignedMessagesAreAsDocumented(t *testing.T) {
	body, d := envelopeOf(sample.monitored).body, sample.monitored.Body.(*entry.Declaration)
	e := d.Evaluations[0]
	signature := bytes.Index(body, e.Signature)
	statement := body[bytes.Index(body, encodedKey(auditor.Public[:])) : signature-2]
	digest := hash("rollcall/plan/v1\n" + string(body[signature+64+1:bytes.Index(body, encodedKey(provider.Public[:]))-1]))
	if !ed25519.Verify(auditor.Public[:], slices.Concat([]byte("rollcall/evaluation/v1\n"), statement), e.Signature) ||
		!ed25519.Verify(provider.Public[:], slices.Concat([]byte("rollcall/plan-provider/v1\n"), digest[:]), d.Plan.Provider.Signature) ||
		!ed25519.Verify(regulator.Public[:], slices.Concat([]byte("rollcall/plan-verifier/v1\n"), digest[:]), d.Plan.Verifier.Signature) {
		t.Error("a signature is of another message")
	}
}

func TestPlanNeedsBothParties(t *testing.T) {
	for says, change := range map[string]func(*entry.Plan){
		"lacks the provider's":          func(p *entry.Plan) { p.Provider = nil },
		"lacks a verifier's":            func(p *entry.Plan) { p.Verifier = nil },
		"needs two parties":             func(p *entry.Plan) { _ = p.SignAsVerifier(provider.Private) },
		"but the declaration's is":      func(p *entry.Plan) { _ = p.SignAsProvider(enroller.Private) },
		`for the service "other"`:       func(p *entry.Plan) { p.Service = "other" },
		"did not sign it as the provid": func(p *entry.Plan) { p.MinGroup = 2 },
		"did not sign it as the verifi": func(p *entry.Plan) {
			_ = p.SignAsProvider(regulator.Private)
			p.Verifier = p.Provider
			_ = p.SignAsProvider(provider.Private)
		},
	} {
		// Such a declaration is a valid entry: judging it is for a policy.
		e := testkit.Must(entry.Sign(origin, planned(change), provider.Private))
		expectError(t, e.Body.(*entry.Declaration).Plan.Verify("café", provider.Public), nil, says)
	}
}

func TestPlanScope(t *testing.T) {
	p := newPlan()
	if !p.Covers("openai-chat", "model-1", entry.Flagged) || !new(entry.Plan).Covers("any", "any", entry.Aborted) {
		t.Error("an exchange in scope is not covered")
	}
	if p.Covers("openai-responses", "model-1", entry.Served) || p.Covers("openai-chat", "model-2", entry.Served) || p.Covers("openai-chat", "model-1", entry.Blocked) {
		t.Error("an exchange out of scope is covered")
	}
}

func TestEvaluationLimits(t *testing.T) {
	for says, change := range map[string]func(*entry.Evaluation){
		"all zeros":     func(e *entry.Evaluation) { e.Model = entry.Hash{} },
		"must be a day": func(e *entry.Evaluation) { e.Date = e.Date.Add(time.Hour) },
		"1970":          func(e *entry.Evaluation) { e.Date = time.Time{} },
		"one line":      func(e *entry.Evaluation) { e.Result = "a\nb" },
		"the name":      func(e *entry.Evaluation) { e.Name = "" },
	} {
		e := newEvaluation()
		change(&e)
		expectError(t, e.Verify(), nil, says)
		expectError(t, e.Sign(auditor.Private), nil, says)
	}
}
