package cli

import (
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/explain"
	"github.com/rollcall-log/rollcall/monitor/audit"
)

func printDeclaration(out *output, d audit.Declaration) {
	out.paragraph("  ", "Declaration %s (serial %d, entry %d): safeguards %s; window %d; covered records %d.",
		d.ID.Short(), d.Serial, d.Index, explain.Components(d.Safeguards), d.Window, d.Records)
	if d.Instances == 0 {
		out.line("    No approved guard has run under it, so what follows is only declared.")
	}
	for _, m := range d.Models {
		printModel(out, m, d.Evaluations)
	}
	if len(d.Unchecked) == 0 {
		out.line("    It declares no kind of content as unchecked.")
	} else {
		out.paragraph("    ", "Unchecked: %s. Such content passes without any safeguard seeing it.", quoted(d.Unchecked))
	}
	if d.Plan != (entry.Hash{}) {
		out.line("    Monitored under plan %s.", d.Plan.Short())
	}
	if d.Agents != nil {
		out.paragraph("    ", "Agents' tasks: %s.", explain.Agents(d.Agents))
	}
}

func printModel(out *output, m entry.Component, evaluations []audit.Evaluation) {
	digest := ""
	if m.Digest != (entry.Hash{}) {
		digest = " (digest " + m.Digest.Short() + ")"
	}
	out.paragraph("    ", "Model %q%s is %s.", m.Name, digest, bindingMeaning(m.Binding))
	for _, e := range evaluations {
		if e.Model != m.Digest {
			continue
		}
		trust, caveat := "whom the policy lists", ""
		if !e.Trusted {
			trust = "whom the policy does NOT list"
		}
		if m.Binding != entry.Measured {
			caveat = " Nothing shows that the evaluated files are what answered."
		}
		out.paragraph("      ", "Evaluation %q of %s says %q. Signed by the auditor %s, %s.%s",
			e.Name, e.Date.Format(time.DateOnly), e.Result, entry.Hash(e.Auditor).Short(), trust, caveat)
	}
}

func printMonitoring(out *output, p audit.Plan) {
	trust := "whom the policy lists"
	if !p.Trusted {
		trust = "whom the policy does NOT list"
	}
	out.paragraph("  ", "Monitoring plan %s, signed by the provider and by the verifier %s, %s:",
		p.Digest.Short(), entry.Hash(p.Terms.Verifier.Key).Short(), trust)
	printTerms(out, "    ", &p.Terms)
	out.paragraph("    Tallies     ", "cover %d of the %d requests that its guards admitted. Of those in scope, the classifier answered %d and failed on %d.",
		p.Covered, p.Tickets, p.Counted, p.Unanswered)
	for i, q := range p.Terms.Questions {
		out.line("    Question    %q: yes for %d of %d: %#q", q.Name, p.Yes[i], p.Counted, q.Text)
	}
}
