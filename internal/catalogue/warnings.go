package catalogue

import (
	"fmt"
	"slices"
)

// Warnings names what is valid, and yet unlikely to be what the catalogue's writer meant.
func (c *Catalogue) Warnings() (warnings []string) {
	warn := func(format string, args ...any) { warnings = append(warnings, fmt.Sprintf(format, args...)) }
	for _, tool := range c.Tools {
		if !slices.ContainsFunc(c.Tasks, func(t *Task) bool { return t.Calls[tool.Name] > 0 }) {
			warn("No task type lists the tool %s.", tool.Name)
		}
	}
	for _, r := range c.Regulations {
		if r.when == nil && !slices.ContainsFunc(c.Tasks, func(t *Task) bool { return slices.Contains(t.Regulations, r.Name) }) {
			warn(`The regulation %s has no "when" and no task type names it, so it applies only if a model planner adds it.`, r.Name)
		}
	}
	for _, t := range c.Tasks {
		if t.when == nil && t != c.fallback {
			warn(`The task type %s has no "when" and is not the default, so only a model planner can pick it.`, t.Name)
		}
		widest, err := c.narrow(Choice{Task: t.Name, Calls: t.Calls}, func(string) ([]string, error) { return nil, nil })
		if err != nil {
			warn("The task type %s cannot start: %v.", t.Name, err)
			continue
		}
		reachable := widest.reachable()
		for _, a := range widest.Tools {
			if !reachable[a.Name] {
				warn(`In %s, %s can never run: it comes "after" a tool that is absent or that waits for it.`, t.Name, a.Name)
			}
			if len(a.Arguments) > 0 && !slices.ContainsFunc(widest.rulesOn(a.Name), func(r *Rule) bool { return r.Require != "" }) {
				warn("In %s, no rule limits the arguments of %s.", t.Name, a.Name)
			}
		}
	}
	return warnings
}

// reachable returns the tools whose rules of "after" can be met.
func (m *Manifest) reachable() map[string]bool {
	reached := map[string]bool{}
	waits := func(r *Rule) bool {
		return slices.ContainsFunc(r.After, func(tool string) bool { return !reached[tool] })
	}
	for before := -1; before != len(reached); {
		before = len(reached)
		for _, a := range m.Tools {
			if !reached[a.Name] && !slices.ContainsFunc(m.rulesOn(a.Name), waits) {
				reached[a.Name] = true
			}
		}
	}
	return reached
}
