package dashboard

import (
	"errors"
	"fmt"
	"html/template"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/explain"
	"github.com/rollcall-log/rollcall/internal/graph"
)

// maxDrawn limits the nodes, and the verdicts, in a picture. A larger task is still checked in full.
const maxDrawn = 1024

// isTask reports whether a file says that it is a task's, of any version.
func isTask(text []byte) bool {
	var header struct {
		Format string `json:"format"`
	}
	_ = json.Unmarshal(text, &header) // The format comes first, so a file that was cut short still names it.
	return strings.HasPrefix(header.Format, "rollcall-task/")
}

func (v *visit) checkTask(text []byte) (*checked, error) {
	task, err := entry.ParseTaskFile(text)
	if err != nil {
		return nil, err
	}
	if task.Proofs == nil {
		return nil, errors.New(`this task has no proofs yet. Add them with "rollcall graph FILE --policy POLICY -o proved.json", and send that file`)
	}
	checkpoint := task.Proofs.Batches[0].Checkpoint
	of := v.logOf(checkpoint)
	p := of.source.Config().Policy
	g, err := graph.Check(p, task)
	if err != nil {
		return notVerified(err)
	}
	c := checkedTask(g)
	c.Notes = slices.Concat(g.NotReplayed, g.Caveats(p, proofAdvice.Revocations))
	c.holdAgainstEach(v.beside(of, g.Service), g.Nodes)
	return c, c.holdAgainstLog(v.request.Context(), of.source, checkpoint)
}

func checkedTask(g *graph.Graph) *checked {
	c := &checked{Tone: good, Headline: "Verified: a whole task of " + plural(len(g.Nodes), "node"), Simulated: g.Simulated, Facts: g.Facts(),
		Detail: "Approved guards attested each node, all are in the log, and each verdict follows from the task's manifest."}
	if g.Counts.Partial > 0 {
		c.Detail = fmt.Sprintf("Approved guards attested each node, and all are in the log. The file lacks arguments, so %s of %s could be replayed only in part.",
			count(g.Counts.Partial), plural(g.Counts.Verdicts, "verdict"))
	}
	if max(len(g.Nodes), g.Counts.Verdicts) > maxDrawn {
		c.Facts = append(c.Facts, explain.Fact{Name: "Graph",
			Text: fmt.Sprintf(`not drawn, since it has over %s nodes or verdicts. Use "rollcall graph --svg"`, count(maxDrawn))})
	} else {
		c.Picture = template.HTML(g.SVG()) //nolint:gosec // It escapes all its text, and has no script, link or style.
	}
	return c
}
