package explain

import (
	"cmp"
	"fmt"
	"strconv"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/verify"
)

var kindMeaning = map[entry.Kind]string{
	entry.Inference: "a request to a model, inside an agent's task",
	entry.Manifest:  "a request to start an agent's task",
	entry.Action:    "a tool call at the guard's gateway",
	entry.TaskEnd:   "the end of an agent's task",
}

var taskOutcomeMeaning = map[entry.Kind]map[entry.Outcome]string{
	entry.Manifest: {
		entry.Served:  "no safeguard objected to the prompt, and the task got its manifest",
		entry.Flagged: "a safeguard flagged the prompt, and the task got its manifest",
		entry.Blocked: "a safeguard stopped the prompt, or no task type fits it",
		entry.Failed:  "the request, the planner or a safeguard could not be handled",
	},
	entry.Action: {
		entry.Served:  "the monitor allowed the call, and the tool answered",
		entry.Blocked: "the monitor denied the call, or the kernel stopped the tool",
		entry.Failed:  "the monitor allowed the call, and the tool failed",
		entry.Aborted: "the guard shut down before the tool was done",
	},
	entry.TaskEnd: {entry.Served: "the task took no step after this"},
}

func meaningOf(rec *verify.Record) string {
	if rec.Kind == entry.Inference && rec.Outcome == entry.Blocked && rec.Agents != nil {
		return "a safeguard or a task's monitor stopped it"
	}
	return cmp.Or(taskOutcomeMeaning[rec.Kind][rec.Outcome], outcomeMeaning[rec.Outcome])
}

func isOfTask(rec *verify.Record) bool {
	return rec.Kind != entry.Inference || (rec.Details != nil && rec.Details.Node != nil)
}

func addTask(field adder, rec *verify.Record) {
	if !isOfTask(rec) {
		return
	}
	field("Kind", "%v: %s", rec.Kind, kindMeaning[rec.Kind])
	if rec.Agents != nil {
		field("Agents", "%s", Agents(rec.Agents))
	}
	if rec.Details == nil {
		field("Task", "not disclosed")
		return
	}
	switch n := rec.Details.Node; {
	case n == nil:
		field("Task", "none was open for it, so it is in no graph")
	case n.End != nil:
		field("Task", "node %d of task %s, which it ends for the reason %q", n.Sequence, n.Task.Short(), n.End.Reason)
	default:
		field("Task", "node %d of task %s", n.Sequence, n.Task.Short())
	}
	for _, call := range rec.Details.Calls {
		field("Call", "%s: %s", strconv.QuoteToASCII(call.Tool), Call(call))
	}
}

// Call says what became of a tool call.
func Call(c entry.Call) string {
	switch {
	case !c.Allowed:
		return fmt.Sprintf("denied as %q", c.Rule)
	case c.Stopped != "":
		return "allowed, and the kernel stopped it at the system call " + strconv.QuoteToASCII(c.Stopped)
	case c.Binding == entry.Measured:
		return "allowed; ran under the executor (measured)"
	case c.Binding == entry.Asserted:
		return "allowed; sent to a remote server (asserted)"
	}
	return "allowed"
}

// Agents says where a declaration's tasks get their manifests.
func Agents(a *entry.Agents) string {
	return fmt.Sprintf("manifests are picked from catalogue %s by the planner %s", a.Catalogue.Short(), Components([]entry.Component{a.Planner}))
}
