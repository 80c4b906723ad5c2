package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/policy"
	"github.com/rollcall-log/rollcall/verify"
)

const notReviewed = "The policy accepts any declaration of this service: safeguards not reviewed."

var outcomeMeaning = map[entry.Outcome]string{
	entry.Served:  "every declared safeguard ran on all that was released, and none objected",
	entry.Flagged: "every declared safeguard ran on all that was released, and at least one flagged it",
	entry.Blocked: "a safeguard stopped it",
	entry.Failed:  "the request, the model or a safeguard could not be handled",
	entry.Aborted: "the client left, or the guard shut down",
}

func verifiedWord(simulated bool) string {
	if simulated {
		return "VERIFIED (SIMULATED)"
	}
	return "VERIFIED"
}

type fieldPrinter func(name, format string, args ...any)

func printResult(out *output, r *verify.Result, turn verify.Turn) {
	field := func(name, format string, args ...any) { out.paragraph(fmt.Sprintf("  %-13s", name), format, args...) }
	field("Service", "%q", r.Service)
	if rec := r.Record; rec != nil {
		field("Outcome", "%v: %s", rec.Outcome, outcomeMeaning[rec.Outcome])
		if m := rec.Request; m != nil {
			field("Request", "%q, nonce %q", m.Method+" "+m.Target, m.Nonce)
		}
		if rec.Response != nil {
			field("Status", "%d", rec.Response.Status)
		}
		field("Time", "after %s, when the guard enrolled, and by %s", moment(r.EvidenceTime), moment(r.Witnessed))
		printModels(field, r)
		field("Safeguards", "%s", components(rec.Safeguards))
		if rec.Details != nil {
			for _, v := range rec.Details.Verdicts {
				field("Verdict", "%q on the %s: %s %s", v.Safeguard, v.On, v.Result, v.Reason)
			}
		}
		if words := unreadContent(rec); words != "" {
			field("Unread", "%s", words)
		}
		for _, a := range rec.Approvals {
			field("Approved", "its %s, by verifier key %.12s at entry %d", a.Of, a.Verifier, a.Index)
		}
		field("Record", "ticket %d of instance %s, under declaration %s", rec.Ticket, rec.Instance.Short(), rec.Declaration.Short())
	}
	field("Enclave", "release %q on %s, with evidence of %s", r.Release, r.Platform, moment(r.EvidenceTime))
	if r.Chip != "" {
		field("Chip", "%s", r.Chip)
	}
	for _, gpu := range r.GPUs {
		field("GPU", "%s", gpu)
	}
	if r.Record != nil && !r.RulingsThrough.IsZero() {
		field("Revocations", "none strikes this record, in the log as of %s", moment(r.RulingsThrough))
	}
	field("Log", "entry %d, witnessed by %s", r.Index, moment(r.Witnessed))
	field("Checked", "%s", listOrNone(r.Checked))
	field("Not checked", "%s", listOrNone(r.Unchecked))
	for _, name := range slices.Sorted(maps.Keys(turn.Proof.Content)) {
		text := string(turn.Proof.Content[name])
		if name == entry.PartReply {
			text = cmp.Or(r.Record.Reply, text)
		}
		out.line("  Disclosed %s: %q", name, text)
	}
	// A file can be read in several ways, so this says which one the guard attested.
	if turn.Reply != nil && turn.Proof.Content[entry.PartReply] == nil {
		out.line("  %-13s%q", "Reply", r.Record.Reply)
	}
	if r.Imported != nil {
		printSigned(out, r.Imported.Signed)
	}
}

func printModels(field fieldPrinter, r *verify.Result) {
	rec := r.Record
	switch m := rec.Model; {
	case m == nil && rec.Details == nil:
		field("Model", "not disclosed; declared are %s", components(rec.Models))
	case m == nil:
		field("Model", "none is named as having answered; declared are %s", components(rec.Models))
	case m.Binding == entry.Measured:
		field("Model", "%q (measured): the guard itself started it inside the enclave, from files with the digest %v", m.Name, m.Digest)
	default:
		field("Model", "%q (asserted): only the provider's word says that this model answered", m.Name)
	}
	for _, e := range rec.Evaluations {
		if rec.Model == nil || rec.Model.Digest == e.Model {
			field("Evaluation", "%q of %s, by auditor key %.12s: %q", e.Name, e.Date.Format(time.DateOnly), e.Auditor, e.Result)
			field("Chain", "%s", chainOf(e, r))
		}
	}
}

// chainOf follows an evaluation as far as it leads.
func chainOf(e verify.Evaluation, r *verify.Result) string {
	switch model := r.Record.Model; {
	case e.Bound:
		return fmt.Sprintf("this evaluation -> files %s -> the measured model %q -> %s", e.Model.Short(), model.Name, checkedContent(r))
	case !e.Trusted:
		return "broken: your policy does not list this auditor, so anyone may have made the key"
	case model == nil:
		return "broken: the proof does not show that the evaluated model answered"
	}
	return "broken: the model is only asserted, so nothing ties the evaluated files to this response"
}

func checkedContent(r *verify.Result) string {
	switch prompt, response := checkedAny(r, entry.PartRequest, entry.PartPrompt), checkedAny(r, entry.PartResponse, entry.PartReply); {
	case prompt && response:
		return "this prompt and response"
	case response:
		return "this response (its prompt was not checked)"
	case prompt:
		return "this prompt (its response was not checked)"
	}
	return "this record (no prompt or response was checked)"
}

func checkedAny(r *verify.Result, parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return slices.Contains(r.Checked, part) })
}

// unreadContent is "" if the safeguards read everything, and had to.
func unreadContent(rec *verify.Record) string {
	switch declared := strings.Join(rec.UncheckedKinds, ", "); {
	case rec.Details != nil && len(rec.Details.Unchecked) > 0:
		return "this exchange held content that no safeguard read: " + strings.Join(rec.Details.Unchecked, ", ")
	case declared == "":
		return ""
	case rec.Details != nil:
		return "nothing in this exchange, though the declaration lets these pass unread: " + declared
	default:
		return "not disclosed; the declaration lets these pass with no safeguard reading them: " + declared
	}
}

func listOrNone(names []string) string {
	if len(names) == 0 {
		return "nothing"
	}
	return strings.Join(names, ", ")
}

// caveats say what a verified proof leaves open.
func caveats(p *policy.Policy, r *verify.Result) (notes []string) {
	if caveat := p.Caveat(); caveat != "" {
		notes = append(notes, caveat)
	}
	if r.Simulated {
		notes = append(notes, simulatedWarning)
	}
	if r.Record != nil && len(p.Rulers) > 0 && r.RulingsThrough.IsZero() {
		notes = append(notes, "Revocations were not looked for. Give a recent log with --log to learn of them.")
	}
	if len(r.GPUs) > 0 {
		notes = append(notes, "The GPUs' evidence could be relayed from another machine, and their firmware was not judged.")
	}
	if r.Imported != nil {
		return append(notes, "This is an attestation by another system, and carries no claim of coverage. "+r.Imported.Statement)
	}
	if !checkedAny(r, entry.PartResponse, entry.PartReply) {
		notes = append(notes, "No response was checked, so this shows only that the record is in the log. Give yours with --response or --reply.")
	}
	if !r.Record.Reviewed {
		notes = append(notes, notReviewed)
	}
	if slices.ContainsFunc(slices.Concat(r.Record.Models, r.Record.Safeguards), func(c entry.Component) bool { return c.Binding == entry.Asserted }) {
		notes = append(notes, "What is marked as asserted rests on the provider's word alone.")
	}
	return notes
}
