package report

import (
	"slices"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/explain"
)

func (l *changeList) addAgents(before, after *entry.Agents) {
	switch {
	case before == nil && after == nil:
	case before == nil:
		l.add(Changed, "Guards now run agents' tasks: %s.", explain.Agents(after))
	case after == nil:
		l.add(Weaker, "Guards no longer run agents' tasks, so they hold no tool call against a catalogue.")
	default:
		if before.Catalogue != after.Catalogue {
			l.add(Changed, "The catalogue of agents' tasks was swapped: digest %v became %v. The log does not show whether it allows more.",
				before.Catalogue, after.Catalogue)
		}
		l.addPlanner(before.Planner, after.Planner)
	}
}

// addPlanner goes by the binding, so that a new name does not hide that the planner left the enclave.
func (l *changeList) addPlanner(before, after entry.Component) {
	if before.Name == after.Name {
		l.addComponents("planner", []entry.Component{before}, []entry.Component{after}, Changed, Changed)
		return
	}
	effect := Changed
	if before.Binding != after.Binding {
		effect = weakerIf(after.Binding == entry.Asserted)
	}
	l.add(effect, "The planner was swapped: %q (%v) became %q (%v).", before.Name, before.Binding, after.Name, after.Binding)
}

// addTools says which way a tool's binding went. The rest of a tool is compared setting by setting.
func (l *changeList) addTools(before, after []entry.Component) {
	kept := func(these, others []entry.Component) []entry.Component {
		return slices.DeleteFunc(slices.Clone(these), func(c entry.Component) bool { return !among(others, c) })
	}
	l.addComponents("tool", kept(before, after), kept(after, before), Changed, Changed)
	for _, c := range newlyAsserted(before, after) {
		l.add(Weaker, "The new tool %q is only asserted, and may do what a measured one did before.", c.Name)
	}
}
