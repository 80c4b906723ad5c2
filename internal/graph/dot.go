package graph

import (
	"fmt"
	"strings"

	"github.com/rollcall-log/rollcall/entry"
)

// DOTMark starts every graph in DOT.
const DOTMark = "digraph rollcall_task {"

const dotColumns = 44

var dotShapes = map[entry.Kind]string{entry.Manifest: "note", entry.Inference: "box", entry.Action: "box", entry.TaskEnd: "box"}

// Graphviz reads backslashes and HTML entities inside a label's quotes.
var dotEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, `&`, `&amp;`)

// DOT returns the graph in Graphviz's language.
func (g *Graph) DOT() []byte {
	out := fmt.Appendf(nil, DOTMark+"\n  graph [label=%s, labelloc=t, labeljust=l, fontname=monospace, fontsize=11];\n"+
		"  node [fontname=monospace, fontsize=11, margin=\"0.15,0.08\"];\n", dotLabel(g.caption(), 2*dotColumns))
	for i, n := range g.Nodes {
		label := g.Label(i)
		style, more := "solid", ""
		if n.partial() {
			style = "dashed"
		}
		switch n.Kind {
		case entry.Inference:
			style += ",rounded"
		case entry.TaskEnd:
			more = ", peripheries=2"
		}
		if label.Stamp != "" {
			style, more = style+",filled", more+fmt.Sprintf(", penwidth=3, color=%q, fillcolor=%q", alarm, alarmFill)
		}
		lines := append([]string{fmt.Sprintf("%d %s", i, label.Heading())}, label.Lines...)
		out = fmt.Appendf(out, "  n%d [shape=%s, style=%q%s, label=%s];\n", i, dotShapes[n.Kind], style, more, dotLabel(lines, dotColumns))
		for _, parent := range n.Parents {
			out = fmt.Appendf(out, "  n%d -> n%d;\n", parent, i)
		}
	}
	return append(out, "}\n"...)
}

// dotLabel quotes each line alone, since Graphviz limits the length of one string.
func dotLabel(paragraphs []string, width int) string {
	var quoted []string
	for _, paragraph := range paragraphs {
		for _, line := range wrap(paragraph, width) {
			quoted = append(quoted, `"`+dotEscaper.Replace(line)+`\l"`)
		}
	}
	return strings.Join(quoted, " + ")
}
