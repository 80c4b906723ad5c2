package graph

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/explain"
)

// A Label says in words what a node is, and how it ended. Its text needs escaping, and has no control character.
type Label struct {
	Title string
	// Stamp is empty if all went well, and otherwise a word in capitals.
	Stamp string
	Lines []string
}

// Heading is the title with its stamp.
func (l Label) Heading() string {
	if l.Stamp == "" {
		return l.Title
	}
	return l.Title + ": " + l.Stamp
}

var endWords = map[string]string{
	entry.EndRequested: "as the client asked", entry.EndTimeLimit: "at its time limit",
	entry.EndNodeLimit: "at its limit of nodes", entry.EndDrain: "because the guard shut down",
}

// Label describes the node with that sequence.
func (g *Graph) Label(i int) Label {
	n := g.Nodes[i]
	var l Label
	line := func(format string, args ...any) {
		l.Lines = append(l.Lines, explain.Printable(fmt.Sprintf(format, args...)))
	}
	if n.Outcome != entry.Served {
		l.Stamp = strings.ToUpper(n.Outcome.String())
	}
	switch n.Kind {
	case entry.Manifest:
		var tools []string
		for _, tool := range slices.Sorted(maps.Keys(g.Manifest.Calls)) {
			tools = append(tools, fmt.Sprintf("%s (%d)", tool, g.Manifest.Calls[tool]))
		}
		l.Title = "Manifest " + quote(g.Manifest.Type)
		line("regulations: %s", explain.ListOrNothing(g.Manifest.Regulations))
		line("may call: %s", explain.ListOrNothing(tools))
	case entry.Inference:
		if l.Title = "Inference"; n.Model != "" {
			l.Title += " by " + quote(n.Model)
		}
		for _, call := range n.Calls {
			line("asks for %s: %s", quote(call.Tool), call.words())
		}
	case entry.Action:
		call := n.Calls[0]
		l.Title = "Call " + quote(call.Tool)
		line("%s", call.words())
		if !call.Allowed {
			l.Stamp = "DENIED"
		} else if call.Stopped != "" {
			l.Stamp = "STOPPED"
		}
	case entry.TaskEnd:
		why, known := endWords[g.End]
		if !known {
			why = "for the reason " + quote(g.End)
		}
		l.Title = "End"
		line("%s; commits to all %d earlier nodes", why, i)
	}
	for _, v := range n.Safeguards {
		line("safeguard %s on the %s: %s", quote(v.Safeguard), v.On, v.Result)
	}
	if i > 0 && n.Instance != g.Nodes[i-1].Instance {
		line("recorded by instance %s", n.Instance.Short())
	}
	return l
}

func (c Call) words() string {
	words := explain.Call(c.Call)
	if c.Reason != "" {
		words = "denied, since " + c.Reason
	}
	if c.Partial {
		words += " [replayed in part, without its arguments]"
	}
	return words
}

func (n Node) partial() bool {
	return slices.ContainsFunc(n.Calls, func(c Call) bool { return c.Partial })
}

// caption heads a picture, which may travel without its file.
func (g *Graph) caption() []string {
	lines := []string{
		fmt.Sprintf("Task %s of %s", g.Task.Short(), quote(g.Service)),
		fmt.Sprintf("Nodes %d. Tool calls %d, denied %d, stopped %d. Verdicts replayed in full: %d of %d.",
			len(g.Nodes), g.Counts.Actions, g.Counts.Denied, g.Counts.Stopped, g.Counts.Verdicts-g.Counts.Partial, g.Counts.Verdicts),
		`A picture proves nothing: check the task's file with "rollcall graph".`,
	}
	if g.Simulated {
		lines = append(lines, explain.Simulated)
	}
	return lines
}
