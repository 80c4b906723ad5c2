package roll

import (
	"slices"

	"github.com/rollcall-log/rollcall/entry"
)

// An observation is what the classifier made of one exchange. The zero value is out of the plan's scope.
type observation struct {
	inScope bool
	answers []bool // nil if the classifier failed
}

// Observe counts the exchange under the declaration's plan, with an answer for each question, or with nil if the
// classifier failed. The ticket's holder calls it at most once, before [Ticket.Finish]. A ticket that is never
// observed is out of the plan's scope.
func (t *Ticket) Observe(answers []bool) {
	plan := t.roll.declared.Plan
	if plan == nil || t.finished.Load() || t.observed.inScope {
		return
	}
	t.observed.inScope = true
	if len(answers) == len(plan.Questions) {
		t.observed.answers = slices.Clone(answers)
	}
}

// A tallier folds an instance's observations in ticket order, so that a tally covers a prefix of its tickets.
type tallier struct {
	// running covers the tickets before the oldest open one. It must never leave the guard.
	running entry.Tally
	// ahead has the tickets that ended while an older one was open.
	ahead map[uint64]observation
	// released is what running was when the last group became complete.
	released *entry.Tally
}

func (t *tallier) add(plan *entry.Plan, ticket uint64, o observation) {
	if t.ahead == nil {
		t.ahead, t.running.Yes = map[uint64]observation{}, make([]uint64, len(plan.Questions))
	}
	t.ahead[ticket] = o
	for {
		next, ended := t.ahead[t.running.Through]
		if !ended {
			return
		}
		delete(t.ahead, t.running.Through)
		t.fold(next, uint64(plan.MinGroup))
	}
}

func (t *tallier) fold(o observation, group uint64) {
	t.running.Through++
	if o.answers == nil {
		// Failures do not fill a group: they would shrink the crowd in which an answer hides.
		if o.inScope {
			t.running.Unanswered++
		}
		return
	}
	for i, yes := range o.answers {
		if yes {
			t.running.Yes[i]++
		}
	}
	if t.running.Counted++; t.running.Counted%group == 0 {
		t.released = new(t.running)
		t.released.Yes = slices.Clone(t.running.Yes)
	}
}
