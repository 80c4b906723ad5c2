package canned

import "github.com/rollcall-log/rollcall/internal/chat"

type responses struct{}

func (r responses) plain(a answer) object {
	whole := r.envelope(a, "completed")
	whole["output"] = []object{r.item(a, "completed", a.text)}
	whole["usage"] = object{"input_tokens": a.promptWords, "output_tokens": a.replyWords(), "total_tokens": a.promptWords + a.replyWords()}
	return whole
}

func (r responses) streamed(a answer) []chat.Event {
	var events []chat.Event
	send := func(name string, o object) {
		o["sequence_number"] = len(events)
		events = append(events, named("response."+name, o))
	}
	item := r.item(a, "in_progress", "")
	within := func(name, key string, value any) {
		o := object{"item_id": item["id"], "output_index": 0, key: value}
		if a.tool == "" {
			o["content_index"] = 0
		}
		send(name, o)
	}
	family, key := "function_call_arguments", "arguments"
	if a.tool == "" {
		family, key, item["content"] = "output_text", "text", []object{}
	}
	send("created", object{"response": r.envelope(a, "in_progress")})
	send("output_item.added", object{"output_index": 0, "item": item})
	if a.tool == "" {
		within("content_part.added", "part", r.part(""))
	}
	for _, piece := range a.pieces() {
		within(family+".delta", "delta", piece)
	}
	within(family+".done", key, a.text)
	if a.tool == "" {
		within("content_part.done", "part", r.part(a.text))
	}
	send("output_item.done", object{"output_index": 0, "item": r.item(a, "completed", a.text)})
	send("completed", object{"response": r.plain(a)})
	return events
}

func (responses) envelope(a answer, status string) object {
	return object{"id": "resp_" + a.id, "object": "response", "created_at": created, "model": a.model, "status": status, "error": nil, "output": []object{}}
}

func (r responses) item(a answer, status, text string) object {
	if a.tool != "" {
		return object{"type": "function_call", "id": "fc_" + a.id, "status": status, "call_id": "call_" + a.id, "name": a.tool, "arguments": text}
	}
	return object{"type": "message", "id": "msg_" + a.id, "status": status, "role": "assistant", "content": []object{r.part(text)}}
}

func (responses) part(text string) object {
	return object{"type": "output_text", "text": text, "annotations": []object{}}
}
