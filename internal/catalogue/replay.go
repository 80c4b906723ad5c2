package catalogue

import "slices"

// A Recorded call is one from a task's records, with the verdict that the guard gave.
type Recorded struct {
	Call
	// Withheld is set if the arguments were not disclosed.
	Withheld bool
	Verdict  Verdict
}

// A Replayed verdict is what came of judging a recorded call again.
type Replayed struct {
	// Agrees is false if the recorded verdict cannot be right, whatever was withheld.
	Agrees bool
	// Verdict is the one that the manifest gives. If Partial, it allows the call as far as could be seen.
	Verdict Verdict
	// Partial is set if the verdict turns on withheld arguments. The tool, count and order were still replayed.
	Partial bool
	// Skipped has the ids of the rules that were then not replayed. Nor were the arguments' syntax and types.
	Skipped []string
}

// Replay judges again the calls of one node: an action's one call, or those of a reply as [Manifest.JudgeDry] does.
func (m *Manifest) Replay(s State, calls []Recorded) []Replayed {
	s = s.Clone()
	results := make([]Replayed, len(calls))
	for i, call := range calls {
		results[i] = m.replay(s, call)
		if call.Verdict.Allowed() {
			s.Allow(call.Tool)
			s.Succeed(call.Tool)
		}
	}
	return results
}

func (m *Manifest) replay(s State, call Recorded) Replayed {
	if !call.Withheld {
		v := m.Judge(s, call.Call)
		return Replayed{Agrees: v == call.Verdict, Verdict: v}
	}
	rules := m.rulesOn(call.Tool)
	if v := m.judgeTool(s, call.Tool, rules); !v.Allowed() {
		return Replayed{Agrees: v == call.Verdict, Verdict: v}
	}
	r := Replayed{Partial: true}
	for _, rule := range rules {
		if rule.Require != "" {
			r.Skipped = append(r.Skipped, rule.ID)
		}
	}
	switch call.Verdict.Code {
	case Allowed, OversizedArguments, MalformedArguments, AmbiguousArguments, UnexpectedArgument, MissingArgument, WrongType:
		r.Agrees = call.Verdict.Rule == ""
	case OutsideLimit, Undecidable, TooCostly:
		r.Agrees = slices.Contains(r.Skipped, call.Verdict.Rule)
	}
	return r
}
