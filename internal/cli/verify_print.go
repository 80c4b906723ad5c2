package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/explain"
	"github.com/rollcall-log/rollcall/verify"
)

var verifyAdvice = explain.Advice{Revocations: "Give a recent log with --log to learn of them.", Response: "Give yours with --response or --reply.",
	Task: `Check the task's file with "rollcall graph".`}

func verifiedWord(simulated bool) string {
	if simulated {
		return "VERIFIED (SIMULATED)"
	}
	return "VERIFIED"
}

func printResult(out *output, r *verify.Result, turn verify.Turn) {
	for _, fact := range explain.Facts(r) {
		out.paragraph(fmt.Sprintf("  %-13s", fact.Name), "%s", fact.Text)
	}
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
