package chat

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// responses is OpenAI's Responses API.
type responses struct{}

var (
	partShape = shape{"type": nil, "text": nil, "refusal": nil, "logprobs": tokenShape}
	itemShape = shape{
		"type": nil, "role": nil, "id": nil, "call_id": nil, "name": nil, "arguments": nil, "input": nil, "action": nil,
		"operation": nil, "encrypted_content": nil,
		"content": partShape, "summary": partShape, "output": partShape,
	}
	responseRequestShape = shape{
		"model": nil, "stream": nil, "background": nil, "previous_response_id": nil, "conversation": nil, "prompt": nil,
		"instructions": partShape,
		"input":        itemShape,
		"tools":        {"type": nil, "name": nil, "description": nil, "environment": {"type": nil}},
		"tool_choice":  {},
		"reasoning":    {},
		"text":         {"format": {}},
	}
	responseShape = shape{"error": nil, "status": nil, "usage": {}, "output": itemShape}

	// clientTools are run by the client, so their calls and results pass the guard.
	clientTools = []string{"function", "custom", "namespace", "local_shell", "shell", "apply_patch", "computer", "computer_use_preview"}
	clientCalls = []string{"function_call", "custom_tool_call", "local_shell_call", "shell_call", "apply_patch_call", "computer_call"}
)

func (responses) history(r *reader, request object) []object {
	history := []object{}
	if text, ok := request["input"].(string); ok {
		history = append(history, object{"role": "user", "content": text})
	} else {
		history = append(history, r.objects(request, "input")...)
	}
	if len(history) == 0 && request["prompt"] == nil && request["previous_response_id"] == nil && request["conversation"] == nil {
		r.fail(`"input" must be a string, or list at least one item`)
	}
	return withSystem(request["instructions"], history)
}

func (r *reader) itemType(item object) string {
	if item["role"] == nil {
		return cmp.Or(r.string(item, "type"), "item_reference")
	}
	return cmp.Or(r.string(item, "type"), "message")
}

func (responses) read(r *reader, item object) (string, choice) {
	switch itemType := r.itemType(item); {
	case itemType == "message":
		var pieces []choice
		for _, part := range r.parts(item, "content") {
			pieces = append(pieces, choice{Content: r.string(part, "text"), Refusal: r.string(part, "refusal")})
		}
		return r.roleOf(item), merge(pieces)
	case strings.HasSuffix(itemType, "_call"):
		arguments := cmp.Or(r.arguments(item["arguments"]), r.arguments(item["input"]), r.arguments(item["action"]), r.arguments(item["operation"]))
		call := toolCall{ID: r.string(item, "call_id"), Name: cmp.Or(r.string(item, "name"), itemType), Arguments: arguments}
		return RoleAssistant, choice{ToolCalls: []toolCall{call}}
	case itemType == "function_call_output", itemType == "custom_tool_call_output":
		return RoleTool, choice{Content: strings.Join(r.pieces(item, "output"), "")}
	case strings.HasSuffix(itemType, "_output"), itemType == "mcp_approval_response":
		return RoleTool, choice{}
	}
	return RoleAssistant, choice{}
}

func (d responses) choices(r *reader, response object) []choice {
	if response["error"] != nil || response["status"] == "failed" {
		r.fail("%w", errReported)
	} else if response["output"] == nil {
		r.fail(`it has no "output"`)
	}
	var pieces []choice
	for _, item := range r.objects(response, "output") {
		if role, said := d.read(r, item); role == RoleAssistant || r.itemType(item) == "message" {
			pieces = append(pieces, said)
		}
	}
	return []choice{merge(pieces)}
}

func (responses) inspectRequest(in *inspection, request object) {
	responseRequestShape.check(&in.reader, request)
	if member[bool](&in.reader, request, "background", "true or false") {
		in.fail(`"background" is not accepted, since its reply would be fetched past the guard`)
	}
	in.foundIn(History, request, "previous_response_id", "conversation", "prompt")
	items, _ := request["input"].([]any)
	for _, item := range items {
		// Given only its id, the server looks the reasoning up.
		if o, _ := item.(object); o["type"] == "reasoning" && o["id"] != nil && strings.Join(in.pieces(o, "content"), "") == "" {
			in.found(History, nil)
		}
	}
	for _, tool := range in.objects(request, "tools") {
		environment, _ := tool["environment"].(object)
		if !slices.Contains(clientTools, in.string(tool, "type")) || (environment != nil && environment["type"] != "local") {
			in.found(HostedTools, nil)
		}
	}
}

func (responses) inspectMessage(in *inspection, item object) {
	switch itemType := in.itemType(item); {
	case itemType == "message", itemType == "reasoning":
		in.inspectParts(item, "content")
		in.inspectParts(item, "summary")
		for _, part := range in.parts(item, "content") {
			in.addTokens(in.objects(part, "logprobs"))
		}
	case itemType == "function_call_output", itemType == "custom_tool_call_output":
		in.inspectParts(item, "output")
	case itemType == "computer_call_output":
		in.found(Images, item)
	case itemType == "item_reference", itemType == "compaction":
		in.found(History, item)
	case itemType == "image_generation_call":
		in.found(Images, item)
		in.found(HostedTools, nil)
	case !slices.Contains(clientCalls, strings.TrimSuffix(itemType, "_output")):
		in.found(HostedTools, nil)
	}
	in.foundIn(History, item, "encrypted_content")
	in.inspectKeys(item)
}

func (d responses) inspectResponse(in *inspection, response object) {
	responseShape.check(&in.reader, response)
	for _, item := range in.objects(response, "output") {
		d.inspectMessage(in, item)
	}
}

func (responses) errorBody(status int, code, message string) object {
	return openAIError(status, code, message)
}

// errorEvents has the error twice: flat, as the API's schema says, and under "error", on which the SDKs raise.
func (responses) errorEvents(body object) []Event {
	event := maps.Clone(body["error"].(object))
	event["type"], event["error"] = errorEvent, body["error"]
	return []Event{{errorEvent, marshal(event)}}
}
