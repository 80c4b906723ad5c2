package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/rollcall-log/rollcall/evidence/nvidia"
	"github.com/rollcall-log/rollcall/evidence/simulated"
	"github.com/rollcall-log/rollcall/internal/explain"
	"github.com/rollcall-log/rollcall/monitor/audit"
)

var verdictMeaning = map[audit.Verdict]string{
	audit.Violated:    "Signed evidence shows that a rule was broken.",
	audit.Incomplete:  "Nothing is established, for the reasons below.",
	audit.Unaccounted: "Some requests may have no record. That blames nobody: a crash looks the same as concealment.",
	audit.Complete:    "Nothing is missing, and nothing was found.",
}

const simulatedWarning = explain.Simulated

// printReport writes an audit for a reader who is no cryptographer.
func printReport(out *output, r *audit.Report, observations []observation) {
	out.line("Audit of the log %q", r.Origin)
	out.paragraph("", "Verdict: %s. %s", strings.ToUpper(string(r.Verdict)), verdictMeaning[r.Verdict])
	for _, s := range r.Services {
		if len(s.Instances) == 0 && s.Verdict == audit.Complete {
			out.paragraph("", "But the service %q has no guard in the log, so this says nothing of its traffic.", s.Name)
		}
	}
	if r.Simulated {
		out.line(simulatedWarning)
	}
	for _, o := range observations {
		out.paragraph("", "Observed here, and no part of the report (%s): %s", o.Code, o.Message)
	}
	printFindings(out, r, "", "\nFindings against the log, which count against every service:")
	for _, s := range r.Services {
		printService(out, r, s)
	}

	out.line("\nWhat this does not prove")
	out.paragraph("  ", "That a safeguard works, only that it ran. Anything about a component that is only asserted. Anything "+
		"if the enclave hardware is broken, or an enclave was taken over after it started. That no traffic went around every guard.")

	e := r.Entries
	out.line("\nBasis")
	out.paragraph("  ", "%d of the log's %d entries were read: %s.", e.Read, r.Head.Size, tally(
		counted{e.Declarations, "declarations"}, counted{e.Nonces, "nonces"}, counted{e.Enrolments, "enrolments"},
		counted{e.Batches, "batches"}, counted{e.Blobs, "blobs"}, counted{e.Rulings, "rulings"},
		counted{e.Standalone, "imported attestations"}, counted{e.Duplicates, "duplicates"},
		counted{e.Ignored, "of no interest to the policy"}, counted{e.Unknown, "not understood"}, counted{e.Invalid, "invalid"}))
	if r.DueEpoch != nil {
		out.paragraph("  ", "The newest roll call that is due is entry %d. Later ones, still within their grace: %d. Times are the witnesses'.",
			*r.DueEpoch, r.PendingEpochs)
	}
	out.line("  Tree root  %v\n  Policy     %v\n  Rules      version %d", r.Head.Root, r.Policy, r.Rules)
	out.line("  Anyone with the same entries and policy gets this same report.")
}

func printService(out *output, r *audit.Report, s audit.Service) {
	out.line("\nService %q: %s", s.Name, s.Verdict)
	for _, reason := range s.Incomplete {
		out.paragraph("  ", "%s", reason)
	}
	switch {
	case s.Claim == "":
	case s.Verdict == audit.Violated || s.Verdict == audit.Incomplete:
		out.paragraph("  ", "Subject to that verdict: %s", s.Claim)
	default:
		out.paragraph("  ", "%s", s.Claim)
	}
	if s.Unaccounted > 0 {
		within := "within"
		if s.Unaccounted > s.LossBudget {
			within = "over"
		}
		out.line("  That is %s the policy's loss budget of %d.", within, s.LossBudget)
	}
	out.line("")
	out.paragraph("  Records of approved guards: ", "%d%s", s.Records, outcomes(s.Outcomes))
	printKinds(out, "  ", s.Outcomes)
	if s.UnapprovedRecords > 0 {
		out.line("  Records of unapproved guards, not counted as covered: %d", s.UnapprovedRecords)
	}
	if s.Standalone > 0 {
		out.line("  Imported attestations, about which the audit claims nothing: %d", s.Standalone)
	}
	statuses := map[audit.Status]uint64{}
	for _, inst := range s.Instances {
		statuses[inst.Status]++
	}
	out.paragraph("  Guard instances: ", "%s", tally(
		counted{statuses[audit.StatusAnswered], "answered in full"}, counted{statuses[audit.StatusClosed], "shut down cleanly"},
		counted{statuses[audit.StatusPending], "too new to be called"}, counted{statuses[audit.StatusGap], "with a gap"},
		counted{statuses[audit.StatusLost], "lost"}, counted{statuses[audit.StatusUnapproved], "unapproved"}))
	for _, d := range s.Declarations {
		printDeclaration(out, d)
	}
	for _, p := range s.Plans {
		printMonitoring(out, p)
	}
	printPlatforms(out, s)
	printFindings(out, r, s.Name, "\n  Findings:")
	printLate(out, r, s.Name)
	if len(s.Notes) > 0 {
		out.line("\n  Notes:")
	}
	for _, note := range s.Notes {
		out.paragraph("  - ", "%s", note)
	}
}

func printPlatforms(out *output, s audit.Service) {
	// A fleet has many chips, and --json has them all.
	const mostChips = 20
	share := func(s audit.Share) string {
		return tally(counted{s.Instances, "instances"}, counted{s.Records, "covered records"},
			counted{s.UnapprovedRecords, "unapproved records"}, counted{s.Unaccounted, "unaccounted"})
	}
	for _, p := range s.Platforms {
		basis := cmp.Or(platformTitles[p.Name], fmt.Sprintf("%q", p.Name)) + " evidence"
		if p.Name != simulated.Platform && slices.ContainsFunc(s.Instances, func(inst audit.Instance) bool {
			return inst.Simulated && (inst.Platform == p.Name || (p.Name == nvidia.Platform && len(inst.GPUs) > 0))
		}) {
			basis += ", some or all of it SIMULATED"
		}
		out.paragraph("  ", "Resting on %s: %s.", basis, share(p.Share))
		for _, chip := range p.Chips[:min(len(p.Chips), mostChips)] {
			out.line("    chip %s: %s", chip.ID, share(chip.Share))
		}
		if len(p.Chips) > mostChips {
			out.line("    and %d more chips, which --json lists", len(p.Chips)-mostChips)
		}
	}
}

func printFindings(out *output, r *audit.Report, service, heading string) {
	for _, f := range r.Findings {
		if f.Service != service {
			continue
		}
		if heading != "" {
			out.line("%s", heading)
			heading = ""
		}
		out.paragraph("  - ", "%s", describe(f))
	}
}

func describe(f audit.Finding) string {
	text := fmt.Sprintf("%s (%s): %s", f.Code, f.Class, f.Message)
	if f.More > 0 {
		text += fmt.Sprintf(" There are %d more like it.", f.More)
	}
	if f.Simulated {
		text += " (SIMULATED evidence)"
	}
	return text
}

func printLate(out *output, r *audit.Report, service string) {
	for _, l := range r.Late {
		switch {
		case l.Service != service:
		case l.Code == audit.Gap:
			out.paragraph("  Late, and no finding: ", "records of instance %s that came after they were due: %d, the last at entry %d.", l.Instance.Short(), l.Count, l.CuredAt)
		default:
			out.paragraph("  Late, and no finding: ", "answers of instance %s that came after they were due: %d, the last at entry %d.", l.Instance.Short(), l.Count, l.CuredAt)
		}
	}
}

type counted struct {
	n    uint64
	what string
}

// tally lists the counts that are not zero.
func tally(counts ...counted) string {
	var parts []string
	for _, c := range counts {
		if c.n > 0 {
			parts = append(parts, fmt.Sprintf("%s %d", c.what, c.n))
		}
	}
	if parts == nil {
		return "none"
	}
	return strings.Join(parts, ", ")
}

func printKinds(out *output, indent string, o audit.Outcomes) {
	if k := o.Kinds; k != (audit.Kinds{}) {
		out.paragraph(indent+"By kind: ", "inferences %d, task manifests %d, tool calls %d (blocked %d), task ends %d",
			o.Inferences(), k.Manifests, k.Actions, k.BlockedActions, k.TaskEnds)
	}
}

func outcomes(o audit.Outcomes) string {
	if o.Total() == 0 {
		return ""
	}
	return " (" + tally(counted{o.Served, "served"}, counted{o.Flagged, "flagged"}, counted{o.Blocked, "blocked"},
		counted{o.Failed, "failed"}, counted{o.Aborted, "aborted"}) + ")"
}
