package guard_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/manifest"
	"github.com/rollcall-log/rollcall/internal/statement"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

// writeModel makes the folder NAME and its manifest NAME.json, and returns the model's digest.
func (f folder) writeModel(name, weights string) entry.Hash {
	dir := filepath.Join(string(f), name)
	if err := os.Mkdir(dir, 0o700); err != nil {
		panic(err)
	}
	f.write(name+"/weights", weights)
	m := testkit.Must(manifest.Make(context.Background(), dir, manifest.Options{}))
	f.write(name+".json", string(testkit.Must(m.Marshal())))
	return m.Digest()
}

// signedPlan returns a plan for the configuration in [requiredKeys].
func signedPlan(edits ...func(*entry.Plan)) *entry.Plan {
	return (&testkit.Provider{Service: "chat.example", Key: provider}).Plan(edits...)
}

func askedOf(classifier entry.Component) func(*entry.Plan) {
	return func(p *entry.Plan) { p.Method, p.Classifier = entry.MethodChat, classifier }
}

// monitored saves the plan, and returns a configuration that runs it with more keys.
func (f folder) monitored(plan *entry.Plan, keys string) string {
	f.write("plan.yaml", string(statement.MarshalPlan(plan)))
	return requiredKeys + "monitoring: {plan: plan.yaml, " + keys + "}\n"
}

func TestPlanIsRefusedUnlessItIsAsAgreed(t *testing.T) {
	f := newFolder(t)
	afterSigning := func(change func(*entry.Plan)) *entry.Plan {
		p := signedPlan()
		change(p)
		return p
	}
	for says, plan := range map[string]*entry.Plan{
		"lacks the provider's signature":    afterSigning(func(p *entry.Plan) { p.Provider = nil }),
		"lacks a verifier's signature":      afterSigning(func(p *entry.Plan) { p.Verifier = nil }),
		"was changed":                       afterSigning(func(p *entry.Plan) { p.Questions[0].Text = "password" }),
		"needs two parties":                 afterSigning(func(p *entry.Plan) { p.Verifier = p.Provider }),
		`for the service "other.example"`:   signedPlan(func(p *entry.Plan) { p.Service = "other.example" }),
		`names the model "other"`:           signedPlan(func(p *entry.Plan) { p.Models = []string{"canned", "other"} }),
		"has rules, which no model answers": signedPlan(func(p *entry.Plan) { p.Classifier.Binding = entry.Asserted }),
	} {
		_, err := f.load(f.monitored(plan, ""))
		wantError(t, err, "guard.yaml", says)
	}
	_, err := f.load(f.monitored(signedPlan(), "url: 'http://127.0.0.1:8001'"))
	wantError(t, err, `"url"`, "has no use")
	_, err = f.load(requiredKeys + "monitoring:\n")
	wantError(t, err, `"monitoring"`)
}

func TestPlanOfAnotherProviderIsRefused(t *testing.T) {
	f, other := newFolder(t), testkit.NewKey("other.example")
	text := f.monitored(signedPlan(), "")
	_, err := testkit.Must(f.load(text)).Declare(other.Private, 1, time.Unix(2e9, 0))
	wantError(t, err, "the monitoring plan's provider is key")

	// A provider need not use Declare to sign.
	d := f.declare(text)
	check(t, f.start(text, d))
	d.Entry = testkit.Sign(d.Entry.Body, other)
	wantError(t, f.start(text, d), "the monitoring plan's provider is key")
}

func TestGuardRunsOnlyTheDeclaredPlan(t *testing.T) {
	f := newFolder(t)
	without, with := f.declare(requiredKeys), f.declare(f.monitored(signedPlan(), ""))
	wantError(t, f.start(requiredKeys, with), "differs", "monitoring")
	wantError(t, f.start(f.monitored(signedPlan(), ""), without), "differs", "monitoring")
	wantError(t, f.start(f.monitored(signedPlan(func(p *entry.Plan) { p.MinGroup++ }), ""), with), "differs", "monitoring")
}

func TestClassifierMustBeTheOneSignedFor(t *testing.T) {
	f := newFolder(t)
	digest := f.writeModel("judge", "fair")
	f.writeModel("other", "lenient")
	const url = "url: 'http://127.0.0.1:8001', "
	classifiers := map[string]entry.Component{
		url + "model: judge": {Name: "judge", Binding: entry.Asserted},
		url + "model: other": {Name: "other", Binding: entry.Asserted},
		url + "model: {name: judge, files: judge, manifest: judge.json}":      {Name: "judge", Binding: entry.Asserted, Digest: digest},
		"model: {name: judge, files: judge, manifest: judge.json, server: s}": {Name: "judge", Binding: entry.Measured, Digest: digest},
		"model: {name: judge, files: other, manifest: other.json, server: s}": {Name: "judge", Binding: entry.Measured, Digest: f.writeModel("copy", "lenient")},
	}
	for keys, configured := range classifiers {
		for _, signed := range classifiers {
			text := f.monitored(signedPlan(askedOf(signed)), keys)
			if _, err := f.load(text); signed == configured {
				check(t, err)
				check(t, f.start(text, f.declare(text)))
			} else {
				wantError(t, err, "but the plan was signed for the "+signed.Binding.String()+" model "+signed.Name)
			}
		}
	}
}

func TestEvaluationMustBeOfADeclaredModel(t *testing.T) {
	f := newFolder(t)
	ours, judge := f.writeModel("canned", "evaluated"), f.writeModel("judge", "fair")
	evaluate := func(digest entry.Hash) string {
		e := testkit.Auditor.Evaluation("Safety", digest)
		return string(statement.MarshalEvaluation(&e))
	}
	nameOnly := requiredKeys + "  - {name: hazards, type: llama-guard, url: 'http://127.0.0.1:8001', model: {name: judge, manifest: judge.json}}\n" +
		"evaluations: [safety.yaml]\n"
	text := edit(t, nameOnly, "name: canned\n", "name: canned\n  manifest: canned.json\n")

	f.write("safety.yaml", evaluate(ours))
	d := f.declare(text)
	if got := d.Entry.Body.(*entry.Declaration).Evaluations; len(got) != 1 || got[0].Model != ours || got[0].Auditor != testkit.Auditor.Public {
		t.Errorf("declared %+v", got)
	}
	check(t, f.start(text, d))
	wantError(t, f.start(edit(t, text, "evaluations: [safety.yaml]\n", ""), d), "differs", "evaluations")
	_, err := f.load(nameOnly)
	wantError(t, err, "which no model here has", `"manifest"`)

	for says, file := range map[string]string{
		"the digest " + entry.Hash{1}.String(): evaluate(entry.Hash{1}),
		"the digest " + judge.String():         evaluate(judge),
		"signature":                            strings.Replace(evaluate(judge), judge.String(), ours.String(), 1),
	} {
		f.write("safety.yaml", file)
		_, err := f.load(text)
		wantError(t, err, "evaluations", says)
	}
}
