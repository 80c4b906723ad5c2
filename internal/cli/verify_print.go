package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/chat"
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

func printConversation(out *output, results []verified, turns []verify.Turn) {
	simulated := slices.ContainsFunc(results, func(v verified) bool { return v.Simulated })
	out.line("%s", verifiedWord(simulated))
	var except string
	if results[len(results)-1].ReasoningUncompared {
		except = ", but for the reasoning that it quotes, which no proof attests and anyone may have written"
	}
	out.paragraph("", "A conversation of %d turns. Each turn's history is exactly the earlier attested turns%s.", len(turns), except)
	notes := []string{}
	for i, v := range results {
		out.line("Turn %d", i+1)
		printResult(out, v.Result, turns[i])
		for _, note := range append(hiddenHistory(v.Record), v.Notes...) {
			if !slices.Contains(notes, note) {
				notes = append(notes, note)
			}
		}
	}
	for _, note := range notes {
		out.paragraph("", "%s", note)
	}
	out.object(fields{"verified": true, "outcome": results[len(results)-1].Outcome, "simulated": simulated, "notes": notes, "turns": results})
}

func hiddenHistory(rec *verify.Record) []string {
	kinds := rec.UncheckedKinds
	if rec.Details != nil {
		kinds = rec.Details.Unchecked
	}
	if !slices.Contains(kinds, chat.History) {
		return nil
	}
	return []string{"The model may also have been given history that the server keeps or encrypts. No proof shows what that held."}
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
