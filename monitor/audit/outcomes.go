package audit

import (
	"math"

	"github.com/rollcall-log/rollcall/entry"
)

// Outcomes counts records by how their requests ended.
type Outcomes struct {
	Served  uint64 `json:"served"`
	Flagged uint64 `json:"flagged"`
	Blocked uint64 `json:"blocked"`
	Failed  uint64 `json:"failed"`
	Aborted uint64 `json:"aborted"`
	// Kinds counts those of the same records that are not inferences.
	Kinds Kinds `json:"kinds,omitzero"`
}

// Kinds counts the records of agents' tasks, apart from their inferences.
type Kinds struct {
	// Manifests includes tasks that were refused, and so have no end.
	Manifests uint64 `json:"manifests"`
	Actions   uint64 `json:"actions"`
	TaskEnds  uint64 `json:"task_ends"`
	// BlockedActions are those of Actions that the reference monitor denied, or that were stopped.
	BlockedActions uint64 `json:"blocked_actions"`
}

// Total returns the number of records.
func (o Outcomes) Total() uint64 { return o.Served + o.Flagged + o.Blocked + o.Failed + o.Aborted }

// Inferences returns the number of requests to a model, inside tasks or not.
func (o Outcomes) Inferences() uint64 {
	return o.Total() - o.Kinds.Manifests - o.Kinds.Actions - o.Kinds.TaskEnds
}

// counters lists every field, in the order of the saved audit.
func (o *Outcomes) counters() [9]*uint64 {
	return [...]*uint64{&o.Served, &o.Flagged, &o.Blocked, &o.Failed, &o.Aborted,
		&o.Kinds.Manifests, &o.Kinds.Actions, &o.Kinds.TaskEnds, &o.Kinds.BlockedActions}
}

func (o *Outcomes) add(other Outcomes) {
	own := o.counters()
	for i, n := range other.counters() {
		*own[i] += *n
	}
}

func (o Outcomes) minus(part Outcomes) Outcomes {
	own := o.counters()
	for i, n := range part.counters() {
		*own[i] -= *n
	}
	return o
}

func (o *Outcomes) count(r entry.Record) {
	switch r.Kind {
	case entry.Manifest:
		o.Kinds.Manifests++
	case entry.Action:
		o.Kinds.Actions++
		if r.Outcome == entry.Blocked {
			o.Kinds.BlockedActions++
		}
	case entry.TaskEnd:
		o.Kinds.TaskEnds++
	}
	switch r.Outcome {
	case entry.Served:
		o.Served++
	case entry.Flagged:
		o.Flagged++
	case entry.Blocked:
		o.Blocked++
	case entry.Failed:
		o.Failed++
	case entry.Aborted:
		o.Aborted++
	}
}

// sum adds without wrapping round: enough huge gaps must not add up to nothing.
func sum(a, b uint64) uint64 { return a + min(b, math.MaxUint64-a) }
