package entry

import (
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"
)

const (
	taskDomain  = "rollcall/task/v1\n"
	nodesDomain = "rollcall/nodes/v1\n"
)

// The limits of a task. Within them, a node's details fit a receipt.
const (
	// MaxNodes is the most nodes in a task, its manifest and its end included.
	MaxNodes = 4096
	// MaxParents is the most nodes that a task may have open at once, and so the widest frontier.
	MaxParents = 32
	// MaxCalls is the most tool calls in one node.
	MaxCalls = 32
	// MaxCallText is the most bytes in a call's tool, rule or stopped system call.
	MaxCallText = 128
)

// The parts that a task's records have, besides those of an inference record.
const (
	// PartManifest, in a manifest record, has the manifest's JSON as its body.
	PartManifest = "manifest"
	// PartArguments, in an action, has the arguments that were judged as its body, byte for byte. In an inference
	// whose reply calls tools, its body is [JoinArguments] of theirs.
	PartArguments = "arguments"
	// PartResult, in an action, has the JSON of the tool's result, as released, as its body.
	PartResult = "result"
)

// ReceiptKey is where the _meta of a tool's result has its action's receipt, in base64.
const ReceiptKey = "rollcall/receipt"

// TaskPromptLayout is the meta of a manifest record's [PartPrompt], whose body is the user's prompt as UTF-8 text.
const TaskPromptLayout = "task-prompt/1"

// A Node places a record in a task's graph. Nodes name each other by their records' commitments.
type Node struct {
	// Task is the [TaskLink] of the task's id.
	Task Hash `json:"task"`
	// Moment is when the node was opened. Only the manifest has sequence 0 and no parents.
	Moment `json:",inline"`
	// Judged is when an inference's calls were judged, if that was not at its Moment.
	Judged *Moment `json:"judged,omitempty"`
	// End is set in the last node, which is opened once all others are recorded.
	End *End `json:"end,omitempty"`
}

// A Moment is a state of a task. A verdict depends on nothing else but the manifest and the call.
type Moment struct {
	// Sequence is how many nodes had been opened. An action is judged in the same step that opens it, so the
	// calls allowed so far are those of the allowed actions with a lower sequence.
	Sequence int `json:"sequence"`
	// Parents is the frontier: the recorded nodes that were not yet a parent of a recorded node, in any order.
	// They and their ancestors are the nodes that had finished.
	Parents []Hash `json:"parents,omitempty"`
}

// An End closes a task.
type End struct {
	// Reason is [EndRequested], [EndTimeLimit], [EndNodeLimit] or [EndDrain]. Later versions may add others.
	Reason string `json:"reason"`
	// Nodes is the [NodesDigest] of all other nodes.
	Nodes Hash `json:"nodes"`
}

// The reasons why a task ends.
const (
	EndRequested = "requested"
	EndTimeLimit = "time-limit"
	EndNodeLimit = "node-limit"
	EndDrain     = "drain"
)

// A Call is a tool call with the reference monitor's verdict. It never quotes an argument.
type Call struct {
	// Tool is the [ToolName] of the name that the caller gave.
	Tool    string `json:"tool"`
	Allowed bool   `json:"allowed"`
	// Rule is the code of the verdict that denied the call.
	Rule string `json:"rule,omitempty"`
	// Binding is set if the tool ran: [Measured] under the executor, or [Asserted] elsewhere.
	Binding Binding `json:"binding,omitzero"`
	// Stopped names the system call for which the kernel stopped the tool.
	Stopped string `json:"stopped,omitempty"`
}

// ToolName makes any name fit a [Call]. Whatever it changes is marked, so that the result cannot pass for a real tool.
func ToolName(given string) string {
	const cut = "…"
	name := strings.Map(func(r rune) rune {
		if r < ' ' {
			return '\uFFFD'
		}
		return r
	}, given)
	if len(name) > MaxCallText {
		return strings.ToValidUTF8(name[:MaxCallText-len(cut)], "") + cut
	}
	return name
}

// TaskLink names a task without giving away its secret id.
func TaskLink(id string) Hash { return hashOf(taskDomain, []byte(id)) }

// NodesDigest commits to nodes' commitments, in order of sequence.
func NodesDigest(nodes []Hash) Hash {
	fields := make([][]byte, len(nodes))
	for i := range nodes {
		fields[i] = nodes[i][:]
	}
	return hashOf(nodesDomain, fields...)
}

// JoinArguments encodes the arguments of a reply's calls as a JSON list of strings, since a model's need not be JSON.
func JoinArguments(arguments []string) ([]byte, error) { return json.Marshal(arguments) }

// SplitArguments undoes [JoinArguments].
func SplitArguments(body []byte) (arguments []string, err error) {
	if err := json.Unmarshal(body, &arguments); err != nil {
		return nil, fmt.Errorf("%w: the arguments of a reply's calls are not a list of strings", ErrMalformed)
	}
	return arguments, nil
}

// RulesPlanner names the planner that follows the catalogue's own triggers, whose choice anyone can replay.
const RulesPlanner = "rules"

// Agents is what a declaration says of agents' tasks.
type Agents struct {
	// Catalogue is the SHA-256 of the catalogue, as a [TaskFile] holds it.
	Catalogue Hash `json:"catalogue"`
	// Planner picks each task's manifest from the catalogue.
	Planner Component `json:"planner"`
}

func (w *writer) agents(a Agents) {
	w.hash(a.Catalogue)
	w.component(a.Planner)
}

func (r *reader) agents() Agents { return Agents{Catalogue: r.hash(), Planner: r.component()} }

func (a *Agents) check() error {
	if a == nil {
		return nil
	}
	return checkComponents([]Component{a.Planner})
}
