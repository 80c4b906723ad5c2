package agent

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/catalogue"
)

// A task is open, then stopped, and has ended once its open nodes have and its end is recorded.
type task struct {
	monitor  *Monitor
	link     entry.Hash
	manifest *catalogue.Manifest
	sessions sessions
	ended    chan struct{}

	// These two belong to the monitor's lock. Both are zero until the task has ended.
	expiry    *time.Timer
	collected time.Time

	mu sync.Mutex // guards the rest
	// nodes are in order of sequence. Of them, open have no record yet.
	nodes    []*Node
	open     int
	frontier []entry.Hash
	state    catalogue.State
	// reason is set when the task stops.
	reason    string
	timeLimit *time.Timer
	keptBytes int
}

var errTooManyOpen = fmt.Errorf("the task has its limit of %d steps open at once", entry.MaxParents)

// admit takes a ticket, and makes it the task's next node if the task is open. It judges an action's call in the
// same step, so that two calls cannot share the last of a count.
func (m *Monitor) admit(id string, kind entry.Kind, call *catalogue.Call) (*Node, error) {
	n := &Node{monitor: m}
	t := m.find(id)
	if t == nil {
		n.verdict.Code = catalogue.UnknownTask
	} else {
		t.mu.Lock()
		defer t.mu.Unlock()
		switch {
		case t.reason != "":
			n.verdict.Code = catalogue.TaskEnded
		case t.open >= entry.MaxParents:
			return nil, errTooManyOpen
		case call != nil:
			n.verdict = t.manifest.Judge(t.state, *call)
		}
	}
	var err error
	if n.Ticket, err = m.Roll.AdmitAs(kind); err != nil {
		return nil, err
	}
	if t == nil || t.reason != "" {
		return n, nil
	}
	if call != nil && n.verdict.Allowed() {
		t.state.Allow(call.Tool)
		n.tool = call.Tool
	}
	t.add(n)
	if len(t.nodes) >= m.MaxNodes-1 {
		t.stopLocked(entry.EndNodeLimit)
	}
	return n, nil
}

func (t *task) moment() entry.Moment {
	return entry.Moment{Sequence: len(t.nodes), Parents: slices.Clone(t.frontier)}
}

func (t *task) add(n *Node) {
	n.task, n.place = t, &entry.Node{Task: t.link, Moment: t.moment()}
	t.nodes = append(t.nodes, n)
	t.open++
}

// settle takes in a node's record. The receipt is nil if none could be signed, and the graph then has a hole.
func (t *task) settle(n *Node, receipt *entry.Receipt, content map[string][]byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if receipt != nil {
		n.record = entry.TaskNode{Receipt: receipt, Content: t.keep(content, n.tool != "")}
		t.frontier = slices.DeleteFunc(t.frontier, func(h entry.Hash) bool { return slices.Contains(n.place.Parents, h) })
		t.frontier = append(t.frontier, receipt.Record.Commitment)
		if n.tool != "" && receipt.Record.Outcome == entry.Served {
			t.state.Succeed(n.tool)
		}
	}
	if t.open--; t.open == 0 && t.reason != "" && n.place.End == nil {
		go t.end()
	}
}

// keep returns the content that the task has room for. Verdicts replay from arguments, so results and replies may fill
// only half of the room. The last quarter is for calls that ran: an agent may make any number of the others, and could
// otherwise crowd out what it does next.
func (t *task) keep(content map[string][]byte, ran bool) map[string][]byte {
	kept, room := map[string][]byte{}, t.monitor.MaxTaskBytes
	forArguments := room
	if !ran {
		forArguments -= room / 4
	}
	if manifest, ok := content[entry.PartManifest]; ok {
		kept[entry.PartManifest] = manifest
	}
	for _, part := range []struct {
		name string
		room int
	}{{entry.PartPrompt, room}, {entry.PartArguments, forArguments}, {entry.PartResult, room / 2}, {entry.PartReply, room / 2}} {
		if body, ok := content[part.name]; ok && t.keptBytes+len(body) <= part.room {
			// A copy, since the body may be a small part of a large buffer.
			kept[part.name] = slices.Clone(body)
			t.keptBytes += len(body)
		}
	}
	return kept
}

func (t *task) stop(reason string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.stopLocked(reason)
}

func (t *task) stopLocked(reason string) {
	if t.reason != "" {
		return
	}
	t.reason = reason
	t.timeLimit.Stop()
	if t.open == 0 {
		go t.end()
	}
}

// end runs once, when the task has stopped and no node is open.
func (t *task) end() {
	m := t.monitor
	go t.sessions.close()
	if err := t.recordEnd(); err != nil {
		m.Logger.Warn("a task's end could not be recorded, so its graph will not verify", "error", err)
	}
	m.update(func() {
		t.expiry = time.AfterFunc(time.Duration(m.RetentionSeconds)*time.Second, func() {
			m.update(func() { delete(m.tasks, t.link) })
		})
	})
	close(t.ended)
}

func (t *task) recordEnd() error {
	ticket, err := t.monitor.Roll.AdmitEnd()
	if err != nil {
		return err
	}
	n := &Node{Ticket: ticket, monitor: t.monitor}
	t.mu.Lock()
	commitments := make([]entry.Hash, len(t.nodes))
	for i, other := range t.nodes {
		if r := other.record.Receipt; r != nil {
			commitments[i] = r.Record.Commitment
		}
	}
	t.add(n)
	n.place.End = &entry.End{Reason: t.reason, Nodes: entry.NodesDigest(commitments)}
	t.mu.Unlock()
	_, err = n.finish(entry.Served, entry.Details{}, nil)
	return err
}

// recorded returns the nodes that have a record, and whether the task has ended.
func (t *task) recorded() (nodes []*Node, whole bool) {
	select {
	case <-t.ended:
		whole = true
	default:
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(t.nodes), func(n *Node) bool { return n.record.Receipt == nil }), whole
}
