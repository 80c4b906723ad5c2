package graph

import (
	"errors"
	"fmt"
	"slices"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/catalogue"
	"github.com/rollcall-log/rollcall/internal/chat"
	"github.com/rollcall-log/rollcall/verify"
)

// replay judges every call again, in the state that the graph shows for its moment.
func (g *Graph) replay(task *entry.TaskFile, s *shape, m *catalogue.Manifest) error {
	for i := range g.Nodes {
		if err := checkConduct(i, g.records[i].Record); err != nil {
			return err
		}
	}
	for i, r := range g.records {
		calls := r.Record.Details.Calls
		recorded, err := recordedCalls(r.Record, task.Nodes[i].Content)
		if err == nil && r.Record.Kind == entry.Inference && released(r.Record.Outcome) {
			if reply, ok := readableReply(task.Nodes[i]); ok {
				err = checkReply(reply, recorded)
			} else {
				g.unreadReplies = append(g.unreadReplies, i)
			}
		}
		if err != nil {
			return failed(verify.Verdict, "node %d: %w", i, err)
		}
		if len(calls) == 0 {
			continue
		}
		for j, again := range m.Replay(g.stateAt(s.steps[i].judged), recorded) {
			verdict := recorded[j].Verdict
			if !again.Agrees {
				return failed(verify.Verdict, "node %d: the guard recorded %s as %s, and by the manifest it is %s",
					i, quote(calls[j].Tool), verdictWords(verdict), replayedWords(again))
			}
			call := Call{Call: calls[j], Partial: again.Partial, Skipped: again.Skipped}
			if !call.Allowed {
				call.Reason = verdict.Explain(m)
			}
			g.Nodes[i].Calls = append(g.Nodes[i].Calls, call)
		}
	}
	return nil
}

// checkConduct checks that a node's outcome fits its verdicts: nothing that was denied ran or was released.
func checkConduct(i int, rec *verify.Record) error {
	calls := rec.Details.Calls
	least, most := 0, 0
	switch rec.Kind {
	case entry.Action:
		least, most = 1, 1
	case entry.Inference:
		most = entry.MaxCalls
	}
	if len(calls) < least || len(calls) > most {
		return failed(verify.Verdict, "node %d, of the kind %v, cannot have %d calls", i, rec.Kind, len(calls))
	}
	for _, call := range calls {
		switch ran := call.Binding != 0 || call.Stopped != ""; {
		case call.Allowed != (call.Rule == ""):
			return failed(verify.Verdict, "node %d: the verdict on %s contradicts its own reason", i, quote(call.Tool))
		case !call.Allowed && (ran || released(rec.Outcome)):
			return failed(verify.Verdict, "node %d: %s was denied, and still ran or was released", i, quote(call.Tool))
		case call.Stopped != "" && released(rec.Outcome):
			return failed(verify.Verdict, "node %d: %s was stopped by the kernel, and still counts as %v", i, quote(call.Tool), rec.Outcome)
		}
	}
	return nil
}

func recordedCalls(rec *verify.Record, content map[string][]byte) (recorded []catalogue.Recorded, err error) {
	calls := rec.Details.Calls
	body, disclosed := content[entry.PartArguments]
	arguments := slices.Repeat([]string{string(body)}, len(calls))
	if disclosed && rec.Kind == entry.Inference {
		if arguments, err = entry.SplitArguments(body); err != nil {
			return nil, err
		}
		if len(arguments) != len(calls) {
			return nil, fmt.Errorf("it has %d verdicts, and the arguments of %d calls", len(calls), len(arguments))
		}
	}
	for i, call := range calls {
		recorded = append(recorded, catalogue.Recorded{
			Call: catalogue.Call{Tool: call.Tool, Arguments: []byte(arguments[i])}, Withheld: !disclosed, Verdict: catalogue.ParseVerdict(call.Rule)})
	}
	return recorded, nil
}

// readableReply returns a node's reply, if the file holds it in a layout that this release knows.
func readableReply(node entry.TaskNode) ([]byte, bool) {
	reply, disclosed := node.Content[entry.PartReply]
	return reply, disclosed && chat.ForLayout(string(node.Receipt.Opening(entry.PartReply).Meta)) != nil
}

// checkReply checks that the calls which were judged are those that the released reply holds.
func checkReply(reply []byte, judged []catalogue.Recorded) error {
	said, err := chat.ReplyCalls(reply)
	if err != nil || !slices.EqualFunc(said, judged, func(said chat.Call, judged catalogue.Recorded) bool {
		return entry.ToolName(said.Name) == judged.Tool && (judged.Withheld || said.Arguments == string(judged.Arguments))
	}) {
		return errors.New("its reply holds other tool calls than were judged")
	}
	return nil
}

func (g *Graph) stateAt(moment opened) (s catalogue.State) {
	for i, r := range g.records[:moment.count] {
		if rec := r.Record; rec.Kind == entry.Action && rec.Details.Calls[0].Allowed {
			tool := rec.Details.Calls[0].Tool
			s.Allow(tool)
			if rec.Outcome == entry.Served && moment.finished.Bit(i) == 1 {
				s.Succeed(tool)
			}
		}
	}
	return s
}

func verdictWords(v catalogue.Verdict) string {
	if v.Allowed() {
		return "allowed"
	}
	return fmt.Sprintf("denied as %q", v)
}

func replayedWords(r catalogue.Replayed) string {
	if r.Partial {
		return "not, whatever its arguments were"
	}
	return verdictWords(r.Verdict)
}
