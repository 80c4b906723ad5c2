package chat

import (
	"slices"
	"strings"
)

var (
	responseEventShape = shape{
		"type": nil, "error": nil, "delta": nil, "item_id": nil, "output_index": nil, "content_index": nil, "summary_index": nil,
		"response": responseShape, "item": itemShape, "part": partShape, "logprobs": tokenShape,
	}
	deltaLabels = shape{"type": nil, "item_id": nil}
)

// responseEvents follows a stream of the Responses API, whose last event repeats the whole response.
type responseEvents struct {
	whole []choice
	// streamed is the text that deltas have brought.
	streamed strings.Builder
	order    textOrder
	// refusal, arguments and finished are what else a client may have taken from events before the last.
	refusal   strings.Builder
	arguments map[spot]*strings.Builder
	finished  []toolCall
	announced announcements
}

func (responses) newGatherer() gatherer {
	return &responseEvents{arguments: map[spot]*strings.Builder{}}
}

func (g *responseEvents) gather(r *reader, event object) {
	switch event["type"] {
	case "response.failed":
		r.fail("%w", errReported)
	case "response.output_text.delta":
		g.streamed.WriteString(r.string(event, "delta"))
	case "response.completed", "response.incomplete":
		g.whole = responses{}.choices(r, r.object(event, "response"))
	}
}

func (g *responseEvents) choices(*reader) []choice {
	if g.whole != nil {
		return g.whole
	}
	return []choice{{Content: g.streamed.String()}}
}

func (g *responseEvents) inspect(s *Stream, event object) {
	responseEventShape.check(&s.reader, event)
	name, at := s.string(event, "type"), s.spotOf(event)
	if kind := mediaKind(name); kind == Audio || kind == Images {
		s.found(kind, event)
	}
	response, item, part := s.object(event, "response"), s.object(event, "item"), s.object(event, "part")
	if response != nil {
		responses{}.inspectResponse(&s.inspection, response)
	}
	if item != nil {
		responses{}.inspectMessage(&s.inspection, item)
	}
	if part != nil {
		s.inspectPart(part)
		s.addTokens(s.objects(part, "logprobs"))
	}
	if at.repeats {
		s.addTokens(s.objects(event, "logprobs"))
	}
	g.remember(s, name, at, event)
	g.announced.note(&s.reader, name, event)
	if delta, isText := event["delta"].(string); isText {
		g.extend(s, familyOf(name), at, delta)
		event["delta"] = nil
	}
	switch {
	case g.whole != nil:
		if !g.agreesWithWhole() {
			s.fail("its deltas and its last event hold different texts")
		}
	case len(s.objects(response, "output")) > 0:
		s.fail("an event before the last has the response's output")
	case item != nil:
		g.begin(s, at, item)
	case part != nil:
		g.beginPart(s, at, part)
	case at.repeats:
		g.extend(s, familyOf(name), at, s.string(event, "text"))
	case response == nil:
		s.joinExcept(s.root.at(name, at), nil, event, deltaLabels)
		return
	}
	s.texts.addValue("", event)
}

func (g *responseEvents) remember(s *Stream, name string, at spot, event object) {
	switch name {
	case "response.refusal.delta":
		g.refusal.WriteString(s.string(event, "delta"))
	case "response.function_call_arguments.delta", "response.custom_tool_call_input.delta":
		if g.arguments[at] == nil {
			g.arguments[at] = new(strings.Builder)
		}
		g.arguments[at].WriteString(s.string(event, "delta"))
	case "response.function_call_arguments.done":
		g.finished = append(g.finished, toolCall{Arguments: s.string(event, "arguments")})
	case "response.output_item.done":
		_, said := responses{}.read(&s.reader, s.object(event, "item"))
		g.finished = append(g.finished, said.ToolCalls...)
	}
}

// agreesWithWhole matters because a receipt attests the last event, and most clients go by the earlier ones.
func (g *responseEvents) agreesWithWhole() bool {
	whole, calls := g.whole[0], g.finished
	for _, arguments := range g.arguments {
		calls = append(calls, toolCall{Arguments: arguments.String()})
	}
	attested := map[toolCall]bool{{}: true}
	for _, call := range whole.ToolCalls {
		arguments := gist(call.Arguments)
		attested[toolCall{Arguments: arguments}], attested[toolCall{Name: call.Name, Arguments: arguments}] = true, true
	}
	same := func(streamed, last string) bool {
		return streamed == "" || withoutSpace(streamed) == withoutSpace(last)
	}
	return same(g.streamed.String(), whole.Content) && same(g.refusal.String(), whole.Refusal) &&
		!slices.ContainsFunc(calls, func(call toolCall) bool { return !attested[toolCall{Name: call.Name, Arguments: gist(call.Arguments)}] })
}

// gist lets a server spell the same arguments anew.
func gist(arguments string) string {
	if v, err := decode([]byte(arguments)); err == nil {
		text, _ := canonical(v)
		return string(text)
	}
	return strings.TrimSpace(arguments)
}

// familyOf returns "output_text" for "response.output_text.delta".
func familyOf(name string) string {
	return strings.TrimSuffix(strings.TrimSuffix(strings.TrimPrefix(name, "response."), ".delta"), ".done")
}

func withoutSpace(text string) string { return strings.Join(strings.Fields(text), "") }

// A spot is where in the output an event belongs. Servers name it by index, by item or by both.
type spot struct {
	item         string
	output, part int
	// repeats is set for an event that states the whole of what deltas may have brought.
	repeats bool
}

func (r *reader) spotOf(event object) spot {
	return spot{r.string(event, "item_id"), r.index(event, "output_index"), r.index(event, "content_index") + r.index(event, "summary_index"),
		strings.HasSuffix(r.string(event, "type"), ".done") && event["delta"] == nil}
}

// begin takes what an item already holds as the first pieces, as clients do.
func (g *responseEvents) begin(s *Stream, at spot, item object) {
	at.item = s.string(item, "id")
	for key, family := range map[string]string{"arguments": "function_call_arguments", "input": "custom_tool_call_input", "code": "code_interpreter_call_code"} {
		if text, ok := item[key].(string); ok {
			g.extend(s, family, at, text)
		}
	}
	for _, key := range []string{"content", "summary"} {
		for i, part := range s.parts(item, key) {
			at.part = i
			g.beginPart(s, at, part)
		}
	}
}

func (g *responseEvents) beginPart(s *Stream, at spot, part object) {
	family := s.string(part, "type")
	if family == "summary_text" {
		family = "reasoning_summary_text"
	}
	g.extend(s, family, at, s.string(part, "text")+s.string(part, "refusal"))
}

// extend joins a piece in each way that a client might: by index, by item, and as it comes.
func (g *responseEvents) extend(s *Stream, family string, at spot, text string) {
	key := "text"
	if strings.HasSuffix(family, "arguments") {
		key = "arguments"
	}
	byIndex, byItem := s.root.at(family, at.output, at.part, key), s.root.at(family, "item", at.item, at.part, key)
	if text == "" || (at.repeats && byIndex.text.Len()+byItem.text.Len() > 0) {
		return
	}
	if family == "output_text" {
		g.order.next(&s.reader, at.output, at.part)
	}
	s.hold.extend(s.root.at(family, key), text, true)
	s.hold.extend(byIndex, text, false)
	s.hold.extend(byItem, text, false)
}

// A textOrder refuses text that comes before text already sent, which clients would join in different orders.
type textOrder []int

func (o *textOrder) next(r *reader, position ...int) {
	if slices.Compare(position, *o) < 0 {
		r.fail("its text comes out of order")
	}
	*o = position
}
