package cli

import (
	"strings"
	"testing"
	"unicode"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/report"
	"github.com/rollcall-log/rollcall/monitor/audit"
)

func TestHostileReportStaysTextInTheTerminal(t *testing.T) {
	const hostile = "x\x1b[2J\r\u202e\nCONFIRMED"
	texts, changes := []string{hostile}, []report.Change{{Effect: hostile, Text: hostile}}
	declared := report.Declaration{Models: []entry.Component{{Name: hostile}}, Changes: changes}
	declared.Previous[0] = 1
	d := &report.Document{Signer: hostile, Observations: []report.Observation{{Code: hostile, Message: hostile}},
		Hidden: []report.HiddenChanges{{Changes: changes}},
		Report: &report.Report{Declarations: []report.Declaration{declared}, NotProved: texts, Period: audit.Period{
			Service: hostile, Verdict: hostile, Claim: hostile, Incomplete: texts, Notes: texts,
			Findings: []audit.PeriodFinding{{Finding: audit.Finding{Code: hostile, Message: hostile}}}}}}
	differences := []report.Difference{{Path: hostile, Theirs: hostile, Ours: hostile}}
	var text strings.Builder
	out := &output{stdout: &text}
	printPeriod(out, d)
	printCheck(out, givenReport{Document: d, files: texts}, report.Checker{}, &report.Result{Failures: texts, Differences: differences}, false)
	if got := text.String(); strings.Contains(got, "\nCONFIRMED") || !strings.Contains(got, `x\x1b[2J`) ||
		strings.ContainsFunc(got, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) {
		t.Errorf("it printed %q", got)
	}
}
