package guard

import (
	"slices"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/chat"
	"github.com/rollcall-log/rollcall/internal/safeguard"
	"github.com/rollcall-log/rollcall/internal/statement"
	"github.com/rollcall-log/rollcall/internal/yamlfile"
)

func (c *Config) loadEvaluations(list yamlfile.Value) {
	for _, file := range list.List() {
		e, err := statement.ParseEvaluation(c.read(file, statement.MaxEvaluationSize))
		if err != nil {
			file.Check(err)
			return
		}
		if !slices.ContainsFunc(c.declaration.Models, func(m entry.Component) bool { return m.Digest == e.Model }) {
			file.Fail(`is about the digest %v, which no model here has; give that model its "manifest", or remove the evaluation`, e.Model)
		}
		c.declaration.Evaluations = append(c.declaration.Evaluations, *e)
	}
	if n := len(c.declaration.Evaluations); n > entry.MaxEvaluations {
		list.Fail("lists %d files, over the limit of %d", n, entry.MaxEvaluations)
	}
}

// loadMonitoring refuses a plan that the guard cannot carry out exactly as it was signed.
func (c *Config) loadMonitoring(v yamlfile.Value) {
	v.Keys(append([]string{"plan"}, safeguard.ServerKeys...)...)
	file := v.Need("plan")
	plan, err := statement.ParsePlan(c.read(file, statement.MaxPlanSize))
	if err != nil {
		file.Check(err)
		return
	}
	var provider entry.PublicKey // Whether it is this declaration's is known once that is signed.
	if plan.Provider != nil {
		provider = plan.Provider.Key
	}
	file.Check(plan.Verify(c.declaration.Service, provider))
	for _, api := range plan.APIs {
		if chat.ForName(api) == nil {
			file.Fail("names the API %q, which this guard does not know", api)
		}
	}
	for _, name := range plan.Models {
		if !slices.ContainsFunc(c.declaration.Models, func(m entry.Component) bool { return m.Name == name }) {
			file.Fail("names the model %q, which this configuration does not have", name)
		}
	}
	signed := plan.Classifier
	if plan.Method == entry.MethodChat {
		c.classifier, c.classifierRemote = c.loadServer(v, false)
		if ours := c.classifier.model.component; ours != signed {
			v.Get("model").Fail("is %s, but the plan was signed for %s; configure that classifier, or have a new plan signed", describe(ours), describe(signed))
		}
	} else {
		refuseKeys(v, "has no use, since the guard matches the plan's rules itself; remove it", safeguard.ServerKeys...)
		if signed.Binding != entry.Measured || signed.Digest != (entry.Hash{}) {
			file.Fail(`has rules, which no model answers; remove its "classifier", and have it signed again`)
		}
	}
	_, err = safeguard.NewClassifier(plan, c.classifierRemote, safeguard.Endpoint{})
	file.Check(err)
	c.declaration.Plan = plan
}

func describe(c entry.Component) string {
	text := "the " + c.Binding.String() + " model " + c.Name
	if c.Digest != (entry.Hash{}) {
		text += " with the digest " + c.Digest.String()
	}
	return text
}
