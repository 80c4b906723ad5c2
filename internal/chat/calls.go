package chat

import (
	"errors"

	"github.com/go-json-experiment/json"
)

// A Call is a tool call in a reply. Its arguments are the model's, and need not be JSON.
type Call struct{ Name, Arguments string }

func callsOf(choices []choice) (calls []Call) {
	for _, c := range choices {
		for _, call := range c.ToolCalls {
			calls = append(calls, Call{call.Name, call.Arguments})
		}
	}
	return calls
}

// ReplyCalls returns the tool calls in a canonical reply.
func ReplyCalls(canonicalReply []byte) ([]Call, error) {
	var choices []choice
	err := json.Unmarshal(canonicalReply, &choices)
	return callsOf(choices), err
}

// Calls returns the tool calls of every choice, in order.
func (resp *Response) Calls() ([]Call, error) { return callsOf(resp.choices), nil }

// Calls is [Response.Calls] for a stream that is done. It fails if a client could put another call together.
func (s *Stream) Calls() ([]Call, error) {
	calls := callsOf(s.gatherer.choices(&s.reader))
	if g, ok := s.gatherer.(*responseEvents); ok && !g.announced.within(calls) {
		return nil, errors.New("its events and its last event hold different tool calls")
	}
	return calls, s.err
}

// Calling reports whether any piece of a tool call is in.
func (s *Stream) Calling() bool {
	g, ok := s.gatherer.(*responseEvents)
	return (ok && g.announced.byKey != nil) || len(callsOf(s.gatherer.choices(&s.reader))) > 0
}
