package canned

import (
	"github.com/go-json-experiment/json/jsontext"

	"github.com/rollcall-log/rollcall/internal/chat"
)

type messages struct{}

func (m messages) plain(a answer) object {
	whole := m.envelope(a, a.replyWords())
	block, stopReason := m.block(a)
	if a.tool == "" {
		block["text"] = a.text
	} else {
		block["input"] = jsontext.Value(a.text)
	}
	whole["content"], whole["stop_reason"] = []object{block}, stopReason
	return whole
}

func (m messages) streamed(a answer) []chat.Event {
	block, stopReason := m.block(a)
	events := []chat.Event{
		named("message_start", object{"message": m.envelope(a, 0)}),
		named("content_block_start", object{"index": 0, "content_block": block}),
		named("ping", object{}),
	}
	for _, piece := range a.pieces() {
		delta := object{"type": "text_delta", "text": piece}
		if a.tool != "" {
			delta = object{"type": "input_json_delta", "partial_json": piece}
		}
		events = append(events, named("content_block_delta", object{"index": 0, "delta": delta}))
	}
	return append(events,
		named("content_block_stop", object{"index": 0}),
		named("message_delta", object{"delta": object{"stop_reason": stopReason, "stop_sequence": nil}, "usage": object{"output_tokens": a.replyWords()}}),
		named("message_stop", object{}))
}

func (messages) envelope(a answer, words int) object {
	return object{
		"id": "msg_" + a.id, "type": "message", "role": "assistant", "model": a.model, "content": []object{},
		"stop_reason": nil, "stop_sequence": nil, "usage": object{"input_tokens": a.promptWords, "output_tokens": words},
	}
}

// block returns the one block, still empty.
func (messages) block(a answer) (block object, stopReason string) {
	if a.tool != "" {
		return object{"type": "tool_use", "id": "toolu_" + a.id, "name": a.tool, "input": object{}}, "tool_use"
	}
	return object{"type": "text", "text": ""}, "end_turn"
}
