package catalogue

import (
	"maps"
	"slices"
)

// A Call is a tool's name and its arguments as JSON. The tool must be given these very bytes.
type Call struct {
	Tool      string
	Arguments []byte
}

// A State is what a task has done. The zero value is its start. Whoever owns it judges a call and counts it in one step.
type State struct {
	// Allowed counts, by tool, the actions that were allowed, however they ended and even if they still run.
	Allowed map[string]int
	// Succeeded has the tools of which an action has ended as served.
	Succeeded map[string]bool
}

// Allow counts an action that was allowed.
func (s *State) Allow(tool string) {
	if s.Allowed == nil {
		s.Allowed = map[string]int{}
	}
	s.Allowed[tool]++
}

// Succeed notes that an action has ended as served.
func (s *State) Succeed(tool string) {
	if s.Succeeded == nil {
		s.Succeeded = map[string]bool{}
	}
	s.Succeeded[tool] = true
}

// Clone returns a state that shares nothing with s.
func (s State) Clone() State { return State{maps.Clone(s.Allowed), maps.Clone(s.Succeeded)} }

// Judge gives the verdict on an action. It does not change the state.
func (m *Manifest) Judge(s State, call Call) Verdict {
	rules := m.rulesOn(call.Tool)
	// Arguments come last, so that as much as possible replays without them.
	if v := m.judgeTool(s, call.Tool, rules); !v.Allowed() {
		return v
	}
	return m.judgeArguments(call, rules)
}

// JudgeDry gives the verdicts on the calls in one reply of a model. Each is judged as if those allowed before it had
// succeeded, so that a reply may plan steps in order and cannot plan more than are left. It uses up no count.
func (m *Manifest) JudgeDry(s State, calls []Call) []Verdict {
	s = s.Clone()
	verdicts := make([]Verdict, len(calls))
	for i, call := range calls {
		if verdicts[i] = m.Judge(s, call); verdicts[i].Allowed() {
			s.Allow(call.Tool)
			s.Succeed(call.Tool)
		}
	}
	return verdicts
}

func (m *Manifest) judgeTool(s State, tool string, rules []*Rule) Verdict {
	if rule := find(rules, func(r *Rule) bool { return r.Forbid }); rule != nil {
		return Verdict{Forbidden, rule.ID}
	}
	if a := m.Tool(tool); a == nil {
		return Verdict{Code: UnlistedTool}
	} else if s.Allowed[tool] >= a.Calls {
		return Verdict{Code: TooManyCalls}
	}
	if rule := find(rules, s.usedUp); rule != nil {
		return Verdict{TooManyCalls, rule.ID}
	}
	if rule := find(rules, s.outOfOrder); rule != nil {
		return Verdict{WrongOrder, rule.ID}
	}
	return Verdict{}
}

func (s State) usedUp(r *Rule) bool {
	used := 0
	for _, tool := range r.Tools {
		used += s.Allowed[tool]
	}
	return r.AtMost > 0 && used >= r.AtMost
}

func (s State) outOfOrder(r *Rule) bool {
	return slices.ContainsFunc(r.After, func(tool string) bool { return !s.Succeeded[tool] }) ||
		slices.ContainsFunc(r.NotAfter, func(tool string) bool { return s.Allowed[tool] > 0 })
}

func (m *Manifest) judgeArguments(call Call, rules []*Rule) Verdict {
	args, code := parseArguments(call.Arguments)
	if code == Allowed {
		code = m.Tool(call.Tool).Arguments.conform(args)
	}
	if code != Allowed {
		return Verdict{Code: code}
	}
	variables := map[string]any{"args": args, "prompt": m.Prompt}
	var spent uint64
	for _, rule := range rules {
		if rule.Require == "" {
			continue
		}
		if code := rule.programs[call.Tool].run(variables, &spent); code != Allowed {
			return Verdict{code, rule.ID}
		}
	}
	return Verdict{}
}
