package cli

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/chat"
	"github.com/rollcall-log/rollcall/internal/userfile"
	"github.com/rollcall-log/rollcall/policy"
	"github.com/rollcall-log/rollcall/verify"
)

var userCommands = group{"For users:", commands{proofCommand, verifyCommand}}

func verifyCommand(out *output) *cobra.Command {
	var flags policyFlags
	var bodyFiles bodyFlags
	var proofFile string
	c := &cobra.Command{
		Use:   "verify --policy FILE --proof FILE [--request FILE] [--response FILE] [--log URL-or-DIR]",
		Short: "Check one response against its proof, offline",
		Args:  arguments(0),
		RunE: func(c *cobra.Command, _ []string) error {
			p, err := flags.load()
			if err != nil {
				return err
			}
			// What is signed sits inside JSON strings, which a change of line ends does not reach.
			text, err := userfile.ReadText(proofFile, entry.MaxProofSize)
			if err != nil {
				return err
			}
			proof, err := entry.ParseProof(text)
			if err != nil {
				return fmt.Errorf("%s: %w", proofFile, err)
			}
			bodies, err := bodyFiles.load(c)
			if err != nil {
				return err
			}
			result, err := checkProof(c, p, proof, bodies)
			if err != nil {
				return fmt.Errorf("NOT VERIFIED: %w", err)
			}
			notes := caveats(p, result)
			printVerified(out, result, proof, notes)
			object := struct {
				Verified bool          `json:"verified"`
				Outcome  entry.Outcome `json:"outcome,omitzero"`
				Notes    []string      `json:"notes"`
				*verify.Result
			}{Verified: true, Notes: notes, Result: result}
			if result.Record != nil {
				object.Outcome = result.Record.Outcome
			}
			out.object(object)
			return nil
		},
	}
	flags.add(c)
	required(c, &proofFile, "proof", "the proof `file`")
	bodyFiles.add(c)
	c.Flags().StringVar(&flags.log, "log", "", "also read this recent log, a `URL` or folder, to learn of revocations")
	return c
}

// checkProof stays offline unless it is given a log.
func checkProof(c *cobra.Command, p *policy.Policy, proof *entry.Proof, bodies verify.Bodies) (*verify.Result, error) {
	if !c.Flags().Changed("log") {
		return verify.Check(p, proof, bodies)
	}
	if c.Flag("log").Value.String() == "" {
		return nil, errors.New("--log names no URL or folder")
	}
	if len(p.Rulers) == 0 {
		return nil, errors.New(`the policy lists nobody under "rulings", so no revocation in a log would count; add them, or leave out --log`)
	}
	recent, err := verify.ReadRecent(c.Context(), p, c.Flag("log").Value.String())
	if err != nil {
		return nil, err
	}
	return recent.Check(c.Context(), proof, bodies)
}

var outcomeMeaning = map[entry.Outcome]string{
	entry.Served:  "every declared safeguard ran on all that was released, and none objected",
	entry.Flagged: "every declared safeguard ran on all that was released, and at least one flagged it",
	entry.Blocked: "a safeguard stopped it",
	entry.Failed:  "the request, the model or a safeguard could not be handled",
	entry.Aborted: "the client left, or the guard shut down",
}

func printVerified(out *output, r *verify.Result, proof *entry.Proof, caveats []string) {
	field := func(name, format string, args ...any) { out.paragraph(fmt.Sprintf("  %-13s", name), format, args...) }
	if r.Simulated {
		out.line("VERIFIED (SIMULATED)")
	} else {
		out.line("VERIFIED")
	}
	field("Service", "%q", r.Service)
	if rec := r.Record; rec != nil {
		field("Outcome", "%v: %s", rec.Outcome, outcomeMeaning[rec.Outcome])
		if m := rec.Request; m != nil {
			field("Request", "%q, nonce %q", m.Method+" "+m.Target, m.Nonce)
		}
		if rec.Response != nil {
			field("Status", "%d", rec.Response.Status)
		}
		field("Model", "%s", components(rec.Models))
		field("Safeguards", "%s", components(rec.Safeguards))
		if rec.Details != nil {
			for _, v := range rec.Details.Verdicts {
				field("Verdict", "%q on the %s: %s %s", v.Safeguard, v.On, v.Result, v.Reason)
			}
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
	for _, name := range slices.Sorted(maps.Keys(proof.Content)) {
		text := string(proof.Content[name])
		if name == entry.PartReply {
			text = chat.ReplyText(proof.Content[name])
		}
		out.line("  Disclosed %s: %q", name, text)
	}
	if r.Imported != nil {
		printSigned(out, r.Imported.Signed)
	}
	for _, caveat := range caveats {
		out.paragraph("", "%s", caveat)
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
	if !slices.Contains(r.Checked, entry.PartResponse) && !slices.Contains(r.Checked, entry.PartReply) {
		notes = append(notes, "No response was checked, so this shows only that the record is in the log. Give yours with --response.")
	}
	if !r.Record.Reviewed {
		notes = append(notes, "The policy accepts any declaration of this service: safeguards not reviewed.")
	}
	if slices.ContainsFunc(slices.Concat(r.Record.Models, r.Record.Safeguards), func(c entry.Component) bool { return c.Binding == entry.Asserted }) {
		notes = append(notes, "What is marked as asserted rests on the provider's word alone.")
	}
	return notes
}
