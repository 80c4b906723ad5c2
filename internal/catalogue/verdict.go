package catalogue

import "strings"

// A Code says why a call was denied. Codes are part of the records, and never change.
type Code string

// Allowed is no denial.
const Allowed Code = ""

// The codes that do not depend on a call's arguments, in the order in which they are checked.
const (
	// UnknownTask and TaskEnded are for the gateway to give, outside any graph.
	UnknownTask  Code = "unknown-task"
	TaskEnded    Code = "task-ended"
	Forbidden    Code = "forbidden"
	UnlistedTool Code = "unlisted-tool"
	TooManyCalls Code = "too-many-calls"
	WrongOrder   Code = "wrong-order"
)

// The codes for arguments that no rule gets to see.
const (
	OversizedArguments Code = "oversized-arguments"
	MalformedArguments Code = "malformed-arguments"
	AmbiguousArguments Code = "ambiguous-arguments"
	UnexpectedArgument Code = "unexpected-argument"
	MissingArgument    Code = "missing-argument"
	WrongType          Code = "wrong-type"
)

// The codes for a rule's expression.
const (
	OutsideLimit Code = "outside-limit"
	Undecidable  Code = "undecidable"
	TooCostly    Code = "too-costly"
)

var meanings = map[Code]string{
	Allowed:            "the call matches the manifest",
	UnknownTask:        "no task has this id",
	TaskEnded:          "the task has ended",
	Forbidden:          "a rule forbids the tool",
	UnlistedTool:       "the manifest does not list the tool",
	TooManyCalls:       "the task has used up these calls",
	WrongOrder:         "the call comes before a step that it needs, or after one that rules it out",
	OversizedArguments: "the arguments are too long, too many or too deeply nested",
	MalformedArguments: "the arguments are not one JSON object",
	AmbiguousArguments: "parsers could read the arguments differently: a key twice in any case, bad Unicode, NUL, or a number that would be rounded",
	UnexpectedArgument: "the catalogue does not list one of the arguments",
	MissingArgument:    "a required argument is missing",
	WrongType:          "an argument is not of the catalogue's type",
	OutsideLimit:       "the arguments are outside a rule's limit",
	Undecidable:        "a rule could not be decided: a path, address or URL is not spelt plainly, or a value that the rule reads is missing",
	TooCostly:          "the arguments are too costly to check",
}

// A Verdict holds nothing of the call. The zero value allows it.
type Verdict struct {
	Code Code
	// Rule is the id of the rule that denied the call, if one did.
	Rule string
}

// Allowed reports whether the call may run.
func (v Verdict) Allowed() bool { return v == Verdict{} }

// String spells the verdict as a record holds it: "CODE", "CODE:RULE", or "" if the call is allowed.
func (v Verdict) String() string {
	if v.Rule == "" {
		return string(v.Code)
	}
	return string(v.Code) + ":" + v.Rule
}

// ParseVerdict undoes [Verdict.String]. A code that this release does not know is a denial like any other.
func ParseVerdict(text string) Verdict {
	code, rule, _ := strings.Cut(text, ":")
	if code == "" || rule == "" {
		return Verdict{Code: Code(text)}
	}
	return Verdict{Code(code), rule}
}

// Explain puts the verdict in words, with the rule's text and citation if m, which may be nil, has them.
func (v Verdict) Explain(m *Manifest) string {
	text, known := meanings[v.Code]
	if !known {
		text = "denied for a reason that this release does not know"
	}
	if m == nil || m.Rule(v.Rule) == nil {
		return text
	}
	rule := m.Rule(v.Rule)
	text += "; rule " + rule.ID
	if rule.Cites != "" {
		text += " (" + rule.Cites + ")"
	}
	if rule.Text != "" {
		text += ": " + rule.Text
	}
	return text
}
