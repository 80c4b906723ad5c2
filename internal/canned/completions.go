package canned

import "github.com/rollcall-log/rollcall/internal/chat"

type completions struct{}

func (c completions) plain(a answer) object {
	message := object{"role": "assistant", "content": a.text, "refusal": nil}
	if a.tool != "" {
		message["content"], message["tool_calls"] = nil, []object{c.call(a, a.text)}
	}
	var choices []object
	for i := range a.choices {
		choices = append(choices, object{"index": i, "message": message, "logprobs": nil, "finish_reason": c.finishReason(a)})
	}
	return c.envelope(a, "chat.completion", object{"choices": choices, "usage": c.usage(a)})
}

func (c completions) streamed(a answer) []chat.Event {
	var events []chat.Event
	chunk := func(o object) {
		events = append(events, chat.Event{Data: marshal(c.envelope(a, "chat.completion.chunk", o))})
	}
	send := func(delta object, finishReason any) {
		for i := range a.choices {
			chunk(object{"choices": []object{{"index": i, "delta": delta, "finish_reason": finishReason}}})
		}
	}
	if a.tool == "" {
		send(object{"role": "assistant", "content": ""}, nil)
	} else {
		start := c.call(a, "")
		start["index"] = 0
		send(object{"role": "assistant", "content": nil, "tool_calls": []object{start}}, nil)
	}
	for _, piece := range a.pieces() {
		if a.tool == "" {
			send(object{"content": piece}, nil)
		} else {
			send(object{"tool_calls": []object{{"index": 0, "function": object{"arguments": piece}}}}, nil)
		}
	}
	send(object{}, c.finishReason(a))
	if a.withUsage {
		chunk(object{"choices": []object{}, "usage": c.usage(a)})
	}
	return append(events, chat.Done)
}

func (completions) call(a answer, arguments string) object {
	return object{"id": "call_" + a.id, "type": "function", "function": object{"name": a.tool, "arguments": arguments}}
}

func (completions) finishReason(a answer) string {
	if a.tool != "" {
		return "tool_calls"
	}
	return "stop"
}

func (completions) envelope(a answer, kind string, o object) object {
	o["id"], o["object"], o["created"], o["model"] = "chatcmpl-"+a.id, kind, created, a.model
	return o
}

func (completions) usage(a answer) object {
	words := a.choices * a.replyWords()
	return object{"prompt_tokens": a.promptWords, "completion_tokens": words, "total_tokens": a.promptWords + words}
}
