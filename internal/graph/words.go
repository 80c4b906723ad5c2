package graph

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/explain"
	"github.com/rollcall-log/rollcall/policy"
)

// quote spells a name that a model or a tool chose in ASCII, so that it cannot pass for another or reorder its line.
func quote(name string) string { return strconv.QuoteToASCII(name) }

func (g *Graph) notReplayed(format string, args ...any) {
	g.NotReplayed = append(g.NotReplayed, fmt.Sprintf(format, args...))
}

func (g *Graph) sumUp() {
	var partial, stopped, asserted []int
	skipped, c := map[string]bool{}, &g.Counts
	for i, n := range g.Nodes {
		switch n.Kind {
		case entry.Inference:
			c.Inferences++
		case entry.Action:
			c.Actions++
		}
		for _, call := range n.Calls {
			c.Verdicts++
			switch {
			case n.Kind == entry.Action && !call.Allowed:
				c.Denied++
			case call.Stopped != "":
				stopped = append(stopped, i)
			case call.Binding == entry.Asserted:
				asserted = append(asserted, i)
			}
			if call.Partial {
				partial = append(partial, i)
			}
			for _, rule := range call.Skipped {
				skipped[rule] = true
			}
		}
	}
	c.Partial, c.Stopped = len(partial), len(stopped)
	if len(partial) > 0 {
		rules := "No rule reads them."
		if len(skipped) > 0 {
			rules = "Nor were these rules: " + strings.Join(slices.Sorted(maps.Keys(skipped)), ", ") + "."
		}
		g.notReplayed("The file lacks the arguments of %s. Tool, count and order were replayed there, and the arguments' syntax and types were not. %s",
			nodeList(slices.Compact(partial)), rules)
	}
	if len(g.unreadReplies) > 0 {
		g.notReplayed("The file has no readable reply of %s. That the model's tool calls there are the ones that were judged was not replayed.", nodeList(g.unreadReplies))
	}
	if len(stopped) > 0 {
		g.notReplayed("What the kernel stopped in %s cannot be replayed. The guard attests it.", nodeList(stopped))
	}
	if len(asserted) > 0 {
		g.notReplayed("The tools of %s ran outside the enclave (asserted). Only their calls were checked, and not what they did.", nodeList(asserted))
	}
}

func nodeList(sequences []int) string {
	const most = 12
	if len(sequences) == 1 {
		return fmt.Sprint("node ", sequences[0])
	}
	var words []string
	for _, n := range sequences[:min(len(sequences), most)] {
		words = append(words, strconv.Itoa(n))
	}
	if len(sequences) > most {
		return fmt.Sprintf("nodes %s and %d more", strings.Join(words, ", "), len(sequences)-most)
	}
	return "nodes " + strings.Join(words, ", ")
}

// Facts lists what the task's file shows, apart from its nodes.
func (g *Graph) Facts() (facts []explain.Fact) {
	fact := func(name, format string, args ...any) {
		facts = append(facts, explain.Fact{Name: name, Text: fmt.Sprintf(format, args...)})
	}
	c, first := g.Counts, g.records[0]
	fact("Service", "%q", g.Service)
	fact("Task", "%s, of the type %q. All %d nodes are here, and in the log", g.Task.Short(), g.Manifest.Type, len(g.Nodes))
	fact("Catalogue", "%q (%s). %s", g.Manifest.Catalogue, g.Agents.Catalogue.Short(), g.Manifest.Notice)
	fact("Planner", "%s", explain.Components([]entry.Component{g.Agents.Planner}))
	fact("Steps", "inferences %d; tool calls %d, of which denied %d and stopped by the kernel %d", c.Inferences, c.Actions, c.Denied, c.Stopped)
	fact("Verdicts", "%d agree with the manifest: replayed in full %d, in part %d", c.Verdicts, c.Verdicts-c.Partial, c.Partial)
	fact("Time", "after %s, when the guard enrolled, and by %s", explain.Moment(first.EvidenceTime), explain.Moment(first.Witnessed))
	seen := map[entry.Hash]bool{}
	for i, r := range g.records {
		if id := r.Record.Instance; !seen[id] {
			seen[id] = true
			fact("Guard", "from node %d, instance %s under declaration %s: release %q on %s", i, id.Short(), r.Record.Declaration.Short(), r.Release, r.Platform)
		}
	}
	if !first.RulingsThrough.IsZero() {
		fact("Revocations", "none strikes a node, in the log as of %s", explain.Moment(first.RulingsThrough))
	}
	return facts
}

// Caveats say what the nodes' proofs leave open. The advice says how to learn of revocations.
func (g *Graph) Caveats(p *policy.Policy, advice string) []string {
	notes := []string{}
	for _, r := range g.records {
		for _, note := range explain.Caveats(p, r, explain.Advice{Revocations: advice}) {
			if !slices.Contains(notes, note) {
				notes = append(notes, note)
			}
		}
	}
	return append(notes, "The graph holds what went through the guard under this task's id. It cannot show what the agent did by other routes.")
}
