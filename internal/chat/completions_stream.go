package chat

import "strings"

var (
	chunkLabels = shape{"id": nil, "object": nil, "model": nil, "system_fingerprint": nil, "service_tier": nil}
	chunkText   = shape{"choices": {"delta": {
		"content": {}, "refusal": {}, "reasoning": {}, "reasoning_content": {},
		"audio":         {"transcript": {}},
		"function_call": {"arguments": {}},
		"tool_calls":    {"function": {"arguments": {}}, "custom": {"input": {}}},
	}}}
)

// chunks holds the "choices" of every chunk so far.
type chunks struct{ pieces []object }

func (completions) newGatherer() gatherer { return new(chunks) }

func (g *chunks) gather(r *reader, chunk object) {
	for _, piece := range r.objects(chunk, "choices") {
		if piece["message"] != nil {
			// Some clients would let it replace what the deltas have built, and others would not.
			r.fail(`a streamed choice has a "message"`)
		}
		g.pieces = append(g.pieces, piece)
	}
}

func (g *chunks) choices(r *reader) []choice {
	var choices []choice
	for _, pieces := range r.byIndex(g.pieces, true) {
		deltas := make([]object, len(pieces))
		for i, piece := range pieces {
			deltas[i] = r.object(piece, "delta")
		}
		choices = append(choices, r.assemble(deltas, true))
	}
	return choices
}

func (*chunks) inspect(s *Stream, chunk object) {
	completionShape.check(&s.reader, chunk)
	for _, piece := range s.objects(chunk, "choices") {
		delta := s.object(piece, "delta")
		completions{}.inspectMessage(&s.inspection, delta)
		if parts, isList := delta["content"].([]any); isList {
			// Parts and plain strings run on into one another.
			s.join(s.root.at("parts", s.index(piece, "index")), shape{"text": {}, "refusal": {}}, parts)
			delta["content"] = strings.Join(s.pieces(delta, "content"), "")
		}
	}
	s.joinExcept(s.root.at("chunk"), chunkText, chunk, chunkLabels)
}
