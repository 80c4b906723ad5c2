package agent

import (
	"slices"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/guard/internal/roll"
	"github.com/rollcall-log/rollcall/internal/catalogue"
)

// A Node is a ticket that was taken in a task's name. It is outside any graph if that task is not open, or does not
// start. Its holder must call [Node.Finish].
type Node struct {
	*roll.Ticket
	monitor *Monitor
	// task and place are nil outside a graph.
	task  *task
	place *entry.Node
	// verdict is that on an action's call, or says why the node is outside a graph. If it allows the call, tool is set.
	verdict    catalogue.Verdict
	tool       string
	holdsPlace bool
	content    map[string][]byte
	// record belongs to the task's lock, and is set once.
	record entry.TaskNode
}

// Refusal returns why the task that was named takes no more steps, or [catalogue.Allowed].
func (n *Node) Refusal() catalogue.Code {
	if n.task != nil {
		return catalogue.Allowed
	}
	return n.verdict.Code
}

// Start makes the node of [Monitor.AdmitTask] the manifest of a new task.
func (n *Node) Start(id string, manifest *catalogue.Manifest) {
	m := n.monitor
	t := &task{monitor: m, link: entry.TaskLink(id), manifest: manifest, ended: make(chan struct{})}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.add(n)
	t.timeLimit = time.AfterFunc(time.Duration(m.TimeLimitSeconds)*time.Second, func() { t.stop(entry.EndTimeLimit) })
	var draining bool
	m.update(func() {
		m.tasks[t.link], n.holdsPlace, draining = t, false, m.draining
		m.starting--
	})
	if draining {
		t.stopLocked(entry.EndDrain)
	}
}

// A Judgement is what the monitor made of the tool calls in a model's reply.
type Judgement struct {
	Calls []entry.Call
	// Denial explains the first that is not allowed, if there is one.
	Denial string

	at entry.Moment
}

// Judge judges a reply's calls against the task as it stands. They use up no count, and may be judged after Finish.
func (n *Node) Judge(calls []catalogue.Call) *Judgement {
	t := n.task
	t.mu.Lock()
	state, j := t.state.Clone(), &Judgement{at: t.moment()}
	t.mu.Unlock()
	for i, v := range t.manifest.JudgeDry(state, calls) {
		j.Calls = append(j.Calls, recordedCall(calls[i].Tool, v))
		if !v.Allowed() && j.Denial == "" {
			j.Denial = denial(v, t.manifest)
		}
	}
	return j
}

func recordedCall(tool string, v catalogue.Verdict) entry.Call {
	return entry.Call{Tool: entry.ToolName(tool), Allowed: v.Allowed(), Rule: v.String()}
}

func denial(v catalogue.Verdict, m *catalogue.Manifest) string {
	return string(v.Code) + ": " + v.Explain(m)
}

// Describe adds the node's place in its graph to its details, and the judgement, which may be nil.
func (n *Node) Describe(d *entry.Details, j *Judgement) {
	if n.place == nil {
		return
	}
	place := *n.place
	if d.Node = &place; j == nil {
		return
	}
	if d.Calls = j.Calls; j.at.Sequence != place.Sequence+1 || !slices.Equal(j.at.Parents, place.Parents) {
		place.Judged = &j.at
	}
}

// Part returns a part of the node's record, and offers its body to the task's file.
func (n *Node) Part(name string, meta, body []byte) entry.Part {
	if n.content == nil {
		n.content = map[string][]byte{}
	}
	n.content[name] = body
	return entry.NewPart(name, meta, body)
}

// Finish is [roll.Ticket.Finish], and adds the record to the task.
func (n *Node) Finish(outcome entry.Outcome, parts []entry.Part) (*entry.Receipt, error) {
	receipt, err := n.Ticket.Finish(outcome, parts)
	if n.task != nil {
		n.task.settle(n, receipt, n.content)
	}
	if n.content = nil; n.holdsPlace {
		n.monitor.update(func() { n.monitor.starting-- })
	}
	return receipt, err
}

// finish is Finish for a node that is no HTTP exchange.
func (n *Node) finish(outcome entry.Outcome, d entry.Details, parts []entry.Part) (*entry.Receipt, error) {
	n.Describe(&d, nil)
	details, err := d.Marshal()
	if err != nil {
		_, _ = n.Finish(entry.Failed, nil)
		return nil, err
	}
	return n.Finish(outcome, append(parts, entry.NewPart(entry.PartDetails, details, nil)))
}
