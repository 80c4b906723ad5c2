package cli

import (
	"strings"
	"testing"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/verify"
)

func TestVerifySaysWhatTheModelAndTheSafeguardsRestOn(t *testing.T) {
	for want, change := range map[string]func(*verify.Result, *verify.Record){
		`"big" (measured): the guard itself started it`:                        func(*verify.Result, *verify.Record) {},
		`files 010000000000 -> the measured model "big" -> this prompt and re`: func(*verify.Result, *verify.Record) {},
		"-> this response (its prompt was not checked)":                        func(r *verify.Result, _ *verify.Record) { r.Checked = []string{"reply"} },
		"-> this record (no prompt or response was checked)":                   func(r *verify.Result, _ *verify.Record) { r.Checked = nil },
		"broken: your policy does not list this auditor": func(_ *verify.Result, rec *verify.Record) {
			rec.Evaluations[0].Bound, rec.Evaluations[0].Trusted = false, false
		},
		"broken: the model is only asserted": func(_ *verify.Result, rec *verify.Record) {
			rec.Evaluations[0].Bound, rec.Model.Binding = false, entry.Asserted
		},
		"broken: the proof does not show":          func(_ *verify.Result, rec *verify.Record) { rec.Evaluations[0].Bound, rec.Model = false, nil },
		"no safeguard reading them: audio, images": func(*verify.Result, *verify.Record) {},
		"nothing in this exchange":                 func(_ *verify.Result, rec *verify.Record) { rec.Details = &entry.Details{} },
		"that no safeguard read: images": func(_ *verify.Result, rec *verify.Record) {
			rec.Details = &entry.Details{Unchecked: []string{"images"}}
		},
	} {
		r := &verify.Result{Checked: []string{"prompt", "reply"}, Record: &verify.Record{
			Kind:           entry.Inference,
			Model:          &entry.Component{Name: "big", Binding: entry.Measured, Digest: entry.Hash{1}},
			Evaluations:    []verify.Evaluation{{Name: "safety", Model: entry.Hash{1}, Trusted: true, Bound: true}},
			UncheckedKinds: []string{"audio", "images"},
		}}
		change(r, r.Record)
		var text strings.Builder
		printResult(&output{stdout: &text}, r, verify.Turn{Proof: &entry.Proof{}})
		if !strings.Contains(strings.Join(strings.Fields(text.String()), " "), want) {
			t.Errorf("no %q in:\n%s", want, &text)
		}
	}
}
