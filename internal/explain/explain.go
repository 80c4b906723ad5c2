// Package explain puts what a proof shows into plain words, the same in the terminal and on the dashboard.
package explain

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/policy"
	"github.com/rollcall-log/rollcall/verify"
)

// Warnings that more than one result carries.
const (
	Simulated   = "SIMULATED: no hardware stands behind this result. Anyone could have made its evidence."
	NotReviewed = "The policy accepts any declaration of this service: safeguards not reviewed."
)

var outcomeMeaning = map[entry.Outcome]string{
	entry.Served:  "every declared safeguard ran on all that was released, and none objected",
	entry.Flagged: "every declared safeguard ran on all that was released, and at least one flagged it",
	entry.Blocked: "a safeguard stopped it",
	entry.Failed:  "the request, the model or a safeguard could not be handled",
	entry.Aborted: "the client left, or the guard shut down",
}

// A Fact is one line of a result.
type Fact struct{ Name, Text string }

type adder func(name, format string, args ...any)

// Facts lists what a verified proof shows, apart from the content that it discloses.
func Facts(r *verify.Result) (facts []Fact) {
	field := func(name, format string, args ...any) {
		facts = append(facts, Fact{name, fmt.Sprintf(format, args...)})
	}
	field("Service", "%q", r.Service)
	if rec := r.Record; rec != nil {
		field("Outcome", "%v: %s", rec.Outcome, meaningOf(rec))
		addTask(field, rec)
		if m := rec.Request; m != nil {
			field("Request", "%q, nonce %q", m.Method+" "+m.Target, m.Nonce)
		}
		if rec.Response != nil {
			field("Status", "%d", rec.Response.Status)
		}
		field("Time", "after %s, when the guard enrolled, and by %s", Moment(r.EvidenceTime), Moment(r.Witnessed))
		if rec.Kind == entry.Inference {
			addModels(field, r)
		}
		if rec.Kind == entry.Inference || rec.Kind == entry.Manifest {
			field("Safeguards", "%s", Components(rec.Safeguards))
		}
		if rec.Details != nil {
			for _, v := range rec.Details.Verdicts {
				field("Verdict", "%q on the %s: %s %s", v.Safeguard, v.On, v.Result, v.Reason)
			}
		}
		if words := unreadContent(rec); words != "" && rec.Kind == entry.Inference {
			field("Unread", "%s", words)
		}
		for _, a := range rec.Approvals {
			field("Approved", "its %s, by verifier key %.12s at entry %d", a.Of, a.Verifier, a.Index)
		}
		field("Record", "ticket %d of instance %s, under declaration %s", rec.Ticket, rec.Instance.Short(), rec.Declaration.Short())
	}
	field("Enclave", "release %q on %s, with evidence of %s", r.Release, r.Platform, Moment(r.EvidenceTime))
	if r.Chip != "" {
		field("Chip", "%s", r.Chip)
	}
	for _, gpu := range r.GPUs {
		field("GPU", "%s", gpu)
	}
	if r.Record != nil && !r.RulingsThrough.IsZero() {
		field("Revocations", "none strikes this record, in the log as of %s", Moment(r.RulingsThrough))
	}
	field("Log", "entry %d, witnessed by %s", r.Index, Moment(r.Witnessed))
	field("Checked", "%s", ListOrNothing(r.Checked))
	field("Not checked", "%s", ListOrNothing(r.Unchecked))
	return facts
}

// Components names models or safeguards, each with its binding.
func Components(list []entry.Component) string {
	if len(list) == 0 {
		return "none"
	}
	names := make([]string, len(list))
	for i, c := range list {
		names[i] = fmt.Sprintf("%q (%v)", c.Name, c.Binding)
	}
	return strings.Join(names, ", ")
}

// Moment writes a time in UTC, to the second.
func Moment(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") }

func addModels(field adder, r *verify.Result) {
	rec := r.Record
	switch m := rec.Model; {
	case m == nil && rec.Outcome != entry.Served && rec.Outcome != entry.Flagged:
		field("Model", "no model's whole reply was released; declared are %s", Components(rec.Models))
	case m == nil && rec.Details == nil:
		field("Model", "not disclosed; declared are %s", Components(rec.Models))
	case m == nil:
		field("Model", "none is named as having answered; declared are %s", Components(rec.Models))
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

// Printable escapes control characters, line ends and marks that reorder text.
func Printable(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsPrint(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}

// ListOrNothing joins names with commas.
func ListOrNothing(names []string) string {
	if len(names) == 0 {
		return "nothing"
	}
	return strings.Join(names, ", ")
}

// Advice says how the reader can close some of the things that a proof leaves open. A caller that closes
// one itself gives no advice on it.
type Advice struct{ Revocations, Response, Task string }

// Caveats say what a verified proof leaves open.
func Caveats(p *policy.Policy, r *verify.Result, advice Advice) (notes []string) {
	if caveat := p.Caveat(); caveat != "" {
		notes = append(notes, caveat)
	}
	if r.Simulated {
		notes = append(notes, Simulated)
	}
	if r.Record != nil && len(p.Rulers) > 0 && r.RulingsThrough.IsZero() && advice.Revocations != "" {
		notes = append(notes, "Revocations were not looked for. "+advice.Revocations)
	}
	if len(r.GPUs) > 0 {
		notes = append(notes, "The GPUs' evidence could be relayed from another machine, and their firmware was not judged.")
	}
	if r.Imported != nil {
		return append(notes, "This is an attestation by another system, and carries no claim of coverage. "+r.Imported.Statement)
	}
	if isOfTask(r.Record) && advice.Task != "" {
		notes = append(notes, "One record does not show that its task is whole, nor that a verdict follows from the manifest. "+advice.Task)
	}
	if r.Record.Kind == entry.Inference && !checkedAny(r, entry.PartResponse, entry.PartReply) && advice.Response != "" {
		notes = append(notes, "No response was checked, so this shows only that the record is in the log. "+advice.Response)
	}
	if !r.Record.Reviewed {
		notes = append(notes, NotReviewed)
	}
	components := slices.Concat(r.Record.Models, r.Record.Safeguards)
	if agents := r.Record.Agents; agents != nil && isOfTask(r.Record) {
		components = append(components, agents.Planner)
	}
	if slices.ContainsFunc(components, func(c entry.Component) bool { return c.Binding == entry.Asserted }) {
		notes = append(notes, "What is marked as asserted rests on the provider's word alone.")
	}
	return notes
}
