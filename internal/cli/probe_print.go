package cli

import (
	"fmt"
	"path/filepath"

	"github.com/rollcall-log/rollcall/internal/probe"
)

// probed is the JSON of a run.
type probed struct {
	Service       string `json:"service"`
	URL           string `json:"url"`
	probe.Summary `json:",inline"`
	// Dir is empty if there was nothing to keep.
	Dir string `json:"dir,omitempty"`
}

func (r probed) print(out *output) {
	out.object(r)
	if r.Simulated {
		out.line("SIMULATED: no hardware stands behind the guards that answered.")
	}
	out.paragraph("", "%s", r.Claim)
	out.paragraph("", "%s", r.Assumption)
	out.line("\nSent %d to %s, for the service %q:", r.Sent, r.URL, r.Service)
	row := func(count uint64, format string, args ...any) {
		if count > 0 {
			out.paragraph(fmt.Sprintf("%7d ", count), format, args...)
		}
	}
	row(r.Covered, "covered: an approved guard attested the reply, and its record is in the log.")
	row(r.Refused, "refused by a guard's safeguard, and so not a sample.")
	for _, kind := range r.ErrorKinds {
		row(kind.Count, "failed, and so not a sample: %s", describeErrors(kind))
	}
	row(r.Pending, "undecided, since the log %s. That accuses nobody, and counts against the bound.", describeLogProblem(r.LogProblem))
	row(r.Interrupted, "interrupted before the answer was in. That counts against the bound.")
	row(r.Screened, "screened again by your safeguards.")
	row(r.Unscreened, "not screened again: %s.", r.ScreenProblem)
	for _, o := range r.Observations {
		row(o.Count, "%s: %s", o.Code, o.Message)
		out.line("        Evidence of the newest: %s", filepath.Join(r.Dir, o.Evidence))
	}
	if r.Errors > 0 && r.Samples > 0 {
		out.paragraph("", "A short reply could pass for an error's message. If every error hid one, the bound would be %s.", probe.Percent(r.BoundWithErrors))
	}
	if r.Method != probe.Fixed {
		out.paragraph("", "The run was stopped early, so this is the wider bound that holds whenever one stops.")
	}
	if r.Dir != "" {
		out.line("This run's files are in %s", r.Dir)
	}
}

func describeLogProblem(problem string) string {
	if problem == "" {
		return "has not moved on for long enough"
	}
	return "could not be checked (" + problem + ")"
}

func describeErrors(kind probe.ErrorKind) string {
	hints := map[int]string{
		400: " Check --model and --max-tokens.", 401: " Check the API key.", 403: " Check the API key.",
		404: " Check --url and --model, or choose among the APIs with --api.", 429: " Lower --rate.",
	}
	if kind.Status == 0 {
		return fmt.Sprintf("%s gave no answer: %s.", kind.API, kind.Broken)
	}
	return fmt.Sprintf("%s answered with status %d and no model output.%s", kind.API, kind.Status, hints[kind.Status])
}
