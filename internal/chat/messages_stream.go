package chat

import "strings"

var (
	messageEventShape = shape{"type": nil, "error": nil, "index": nil, "message": messageReplyShape, "content_block": blockShape, "delta": blockShape}
	blockText         = shape{"text": {}, "thinking": {}, "partial_json": {}}
	typeLabel         = shape{"type": nil}
)

// messageEvents follows a stream of the messages API.
type messageEvents struct {
	started bool
	blocks  []*streamedBlock
	order   textOrder
}

type streamedBlock struct {
	start       object
	text, input strings.Builder
}

func (messages) newGatherer() gatherer { return new(messageEvents) }

func (g *messageEvents) gather(r *reader, event object) {
	name := event["type"]
	switch {
	case name == "ping":
	case g.started == (name == "message_start"):
		r.fail(`it must have one "message_start", before all else`)
	case name == "message_start":
		g.started = true
		for _, block := range r.parts(r.object(event, "message"), "content") {
			g.blocks = append(g.blocks, &streamedBlock{start: block})
		}
	case name == "content_block_start":
		// Some clients append a block whatever its index says.
		if r.index(event, "index") != len(g.blocks) {
			r.fail("its blocks are not numbered in order from 0")
		}
		g.blocks = append(g.blocks, &streamedBlock{start: r.object(event, "content_block")})
	case name == "content_block_delta":
		i, delta := r.index(event, "index"), r.object(event, "delta")
		if i >= len(g.blocks) {
			r.fail("a delta belongs to a block that has not started")
			return
		}
		g.blocks[i].text.WriteString(r.string(delta, "text"))
		g.blocks[i].input.WriteString(r.string(delta, "partial_json"))
	}
}

func (g *messageEvents) choices(r *reader) []choice {
	var pieces []choice
	for _, b := range g.blocks {
		said := r.block(b.start)
		said.Content += b.text.String()
		if input := b.input.String(); input != "" && said.ToolCalls != nil {
			// A plain response has an object here. Input that was cut short stays as it came.
			if v, err := decodeObject([]byte(input)); err == nil {
				input = r.arguments(v)
			}
			said.ToolCalls[0].Arguments = input
		}
		pieces = append(pieces, said)
	}
	return []choice{merge(pieces)}
}

func (g *messageEvents) inspect(s *Stream, event object) {
	messageEventShape.check(&s.reader, event)
	name, i := s.string(event, "type"), s.index(event, "index")
	switch name {
	case "message_start":
		for i, b := range g.blocks {
			s.inspectBlock(b.start, 0)
			g.extend(s, i, b.start)
		}
		s.texts.addValue("", event)
		return
	case "content_block_start":
		s.inspectBlock(g.blocks[i].start, 0)
		g.extend(s, i, g.blocks[i].start)
		event["content_block"] = nil
	case "content_block_delta":
		delta := s.object(event, "delta")
		// Clients go by the types, and would drop or misplace a piece that does not fit them.
		blockType := s.string(g.blocks[i].start, "type")
		if (s.string(delta, "text") != "" && (delta["type"] != "text_delta" || blockType != "text")) ||
			(s.string(delta, "partial_json") != "" && (delta["type"] != "input_json_delta" || !strings.HasSuffix(blockType, "tool_use"))) {
			s.fail("a delta does not fit its own type or its block's")
		}
		s.inspectKeys(delta)
		g.extend(s, i, delta)
		event["delta"] = nil
	}
	s.joinExcept(s.root.at(name, i), nil, event, typeLabel)
}

// extend joins a block's start or a delta both within the block and as it comes.
func (g *messageEvents) extend(s *Stream, i int, o object) {
	s.joinExcept(s.root.at(i), blockText, o, typeLabel)
	for key := range blockText {
		if text, _ := o[key].(string); text != "" {
			if key == "text" {
				g.order.next(&s.reader, i)
			}
			s.hold.extend(s.root.at("blocks", key), text, false)
		}
	}
}
