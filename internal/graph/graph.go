// Package graph checks an agent's task from its file, and draws it. docs/graphs.md lists the checks.
//
// Package verify shows that an approved guard attested each node, and that it is in the log. This package shows that
// the nodes are the whole of one task, and that each verdict follows from the task's manifest. It uses no clock.
package graph

import (
	"context"
	"fmt"
	"slices"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/policy"
	"github.com/rollcall-log/rollcall/verify"
)

// A Graph is a task that has passed every check. It holds no prompt, argument or result.
type Graph struct {
	// Task is the task's link, which does not give away its id.
	Task    entry.Hash `json:"task"`
	Service string     `json:"service"`
	// Simulated means that no hardware stands behind some or all of the nodes.
	Simulated bool         `json:"simulated"`
	Agents    entry.Agents `json:"agents"`
	Manifest  Manifest     `json:"manifest"`
	// End is why the task ended.
	End    string `json:"end"`
	Counts Counts `json:"counts"`
	Nodes  []Node `json:"nodes"`
	// NotReplayed has a sentence for each thing that rests on the guard's word, with no second check.
	NotReplayed []string `json:"not_replayed"`

	records []*verify.Result
	// unreadReplies are the nodes whose released replies could not be compared with their verdicts.
	unreadReplies []int
}

// Manifest sums up what the task was allowed.
type Manifest struct {
	// Catalogue is the catalogue's name, and Notice what it says of itself.
	Catalogue   string   `json:"catalogue"`
	Notice      string   `json:"notice,omitempty"`
	Type        string   `json:"type"`
	Regulations []string `json:"regulations"`
	// Calls is the most calls of each tool.
	Calls map[string]int `json:"calls"`
}

// Counts sums up a task.
type Counts struct {
	Inferences int `json:"inferences"`
	// Actions are tool calls at the gateway. The monitor Denied some, and the kernel Stopped some that it allowed.
	Actions int `json:"actions"`
	Denied  int `json:"denied"`
	Stopped int `json:"stopped"`
	// Verdicts include those on the calls in models' replies. All but the Partial ones were replayed in full.
	Verdicts int `json:"verdicts"`
	Partial  int `json:"partial"`
}

// A Node is one record of a task.
type Node struct {
	Sequence int           `json:"sequence"`
	Kind     entry.Kind    `json:"kind"`
	Outcome  entry.Outcome `json:"outcome"`
	// Parents are sequences, ascending.
	Parents  []int      `json:"parents"`
	Instance entry.Hash `json:"instance"`
	Ticket   uint64     `json:"ticket"`
	// Index is where the record's batch is in the log.
	Index uint64 `json:"index"`
	// Model is the declared model that an inference went to.
	Model string `json:"model,omitempty"`
	// Safeguards has the results other than a pass.
	Safeguards []entry.Verdict `json:"safeguards,omitempty"`
	Calls      []Call          `json:"calls,omitempty"`
	// Checked names the parts whose content the file holds.
	Checked []string `json:"checked"`
}

// A Call is a recorded verdict that agrees with its replay.
type Call struct {
	entry.Call
	// Reason puts a denial in words.
	Reason string `json:"reason,omitempty"`
	// Partial means that the verdict turns on withheld arguments. Skipped then names the rules that read them.
	Partial bool     `json:"partial,omitzero"`
	Skipped []string `json:"skipped,omitempty"`
}

// Check verifies a task offline. A failed check is a [*verify.Error].
func Check(p *policy.Policy, task *entry.TaskFile) (*Graph, error) {
	records, err := verify.CheckTaskRecords(p, task)
	if err != nil {
		return nil, err
	}
	return assemble(task, records)
}

// CheckRecent is like [Check], with a log's rulings applied.
func CheckRecent(ctx context.Context, recent *verify.Recent, task *entry.TaskFile) (*Graph, error) {
	records, err := recent.CheckTaskRecords(ctx, task)
	if err != nil {
		return nil, err
	}
	return assemble(task, records)
}

func assemble(task *entry.TaskFile, records []*verify.Result) (*Graph, error) {
	s, err := readShape(task, records)
	if err != nil {
		return nil, err
	}
	agents, err := declaredAgents(records)
	if err != nil {
		return nil, err
	}
	last := s.steps[len(s.steps)-1]
	g := &Graph{Task: last.Task, Service: records[0].Service, Agents: *agents, End: last.End.Reason, NotReplayed: []string{}, records: records}
	for i, r := range records {
		rec := r.Record
		g.Simulated = g.Simulated || r.Simulated
		g.Nodes = append(g.Nodes, Node{Sequence: i, Kind: rec.Kind, Outcome: rec.Outcome, Parents: s.steps[i].parents,
			Instance: rec.Instance, Ticket: rec.Ticket, Index: r.Index, Model: rec.Details.ServedBy, Checked: r.Checked,
			Safeguards: slices.DeleteFunc(slices.Clone(rec.Details.Verdicts), func(v entry.Verdict) bool { return v.Result == "pass" })})
	}
	manifest, err := g.readManifest(task)
	if err != nil {
		return nil, err
	}
	if err := g.replay(task, s, manifest); err != nil {
		return nil, err
	}
	g.sumUp()
	return g, nil
}

// declaredAgents lets a task outlive an instance, and not its service or its catalogue.
func declaredAgents(records []*verify.Result) (*entry.Agents, error) {
	first := records[0]
	for i, r := range records {
		switch agents := r.Record.Agents; {
		case agents == nil:
			return nil, failed(verify.Manifest, "node %d was made under declaration %s, which has no catalogue", i, r.Record.Declaration.Short())
		case r.Service != first.Service:
			return nil, failed(verify.Task, "node %d is of the service %q, and the manifest of %q", i, r.Service, first.Service)
		case *agents != *first.Record.Agents:
			return nil, failed(verify.Manifest, "node %d was made under another catalogue or planner than the manifest", i)
		}
	}
	return first.Record.Agents, nil
}

func released(o entry.Outcome) bool { return o == entry.Served || o == entry.Flagged }

func failed(subject verify.Subject, format string, args ...any) error {
	return &verify.Error{Subject: subject, Err: fmt.Errorf(format, args...)}
}
