package cli

import (
	"strings"

	"github.com/rollcall-log/rollcall/internal/explain"
	"github.com/rollcall-log/rollcall/internal/report"
	"github.com/rollcall-log/rollcall/monitor/audit"
)

func printHeadline(out *output, r *report.Report) {
	out.paragraph("", "Report on the service %q for %s", r.Service, r.Span())
	out.paragraph("", "Verdict: %s. %s.", strings.ToUpper(string(r.Verdict)), r.Headline())
	if r.Simulated {
		out.line(explain.Simulated)
	}
}

// printPeriod gives the gist of a report, whose files have the rest.
func printPeriod(out *output, d *report.Document) {
	const mostFindings = 20
	r := d.Report
	printHeadline(out, r)
	for _, reason := range r.Incomplete {
		out.paragraph("  ", "%s", reason)
	}
	if r.Claim != "" && (r.Verdict == audit.Violated || r.Verdict == audit.Incomplete) {
		out.paragraph("  ", "Subject to that verdict: %s", r.Claim)
	} else if r.Claim != "" {
		out.paragraph("  ", "%s", r.Claim)
	}
	if budget := r.Budget(); budget != "" {
		out.paragraph("  ", "%s", budget)
	}
	if weakened := d.Weakened(); weakened != "" {
		out.paragraph("  ", "%s", weakened)
	}
	out.line("")
	out.paragraph("Records of approved guards: ", "%d%s", r.Records, outcomes(r.Outcomes))
	printKinds(out, "", r.Outcomes)
	if r.UnapprovedRecords > 0 {
		out.line("Records of unapproved guards, not counted as covered: %d", r.UnapprovedRecords)
	}
	out.paragraph("", "%s", r.Census())
	for _, declared := range r.Declarations {
		printChanges(out, d, declared)
	}
	for i, f := range r.Findings[:min(len(r.Findings), mostFindings)] {
		if i == 0 {
			out.line("\nFindings:")
		}
		out.paragraph("- ", "%s [%s]", describe(f.Finding), report.Bearing(f))
	}
	if more := uint64(max(0, len(r.Findings)-mostFindings)) + r.MoreFindings; more > 0 {
		out.line("- and %d more", more)
	}
	for i, note := range r.Notes {
		if i == 0 {
			out.line("\nNotes:")
		}
		out.paragraph("- ", "%s", note)
	}
	for i, o := range d.Observations {
		if i == 0 {
			out.line("\nThe signer's own observations, which change no verdict:")
		}
		out.paragraph("- ", "%s (%d, %s): %s", o.Code, o.Count, o.When(), o.Message)
	}
	out.line("\nWhat this does not prove:")
	for _, limit := range r.NotProved {
		out.paragraph("- ", "%s", limit)
	}
	out.line("\nReport digest   %v, on the log's first %d entries", d.Digest, r.Head.Size)
	out.paragraph("Signed by       ", "%s", d.Signatory())
}

func printChanges(out *output, d *report.Document, declared report.Declaration) {
	out.paragraph("", "Declaration %s (serial %d): covered records %d; safeguards %s; models %s.", declared.ID.Short(), declared.Serial,
		declared.Records, explain.Components(declared.Safeguards), explain.Components(declared.Models))
	list := func(heading string, changes []report.Change) {
		if len(changes) == 0 {
			heading += " none."
		}
		out.line("  %s", heading)
		for _, c := range changes {
			out.paragraph("  - ", "%s: %s", c.Effect, c.Text)
		}
	}
	if declared.HasPrevious() {
		list("Changes since "+declared.Previous.Short()+":", declared.Changes)
	}
	if h := d.HiddenOf(declared); h != nil {
		list("Changes in the hidden configuration, from files that match the log:", h.Changes)
	}
}
