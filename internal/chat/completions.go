package chat

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// completions is OpenAI's chat completions API.
type completions struct{}

var (
	callShape    = shape{"name": nil, "arguments": nil, "input": nil}
	messageShape = shape{
		"role": nil, "refusal": nil, "reasoning": nil, "reasoning_content": nil, "audio": nil, "images": nil,
		"content":       {"type": nil, "text": nil, "refusal": nil},
		"function_call": callShape,
		"tool_calls":    {"index": nil, "id": nil, "type": nil, "function": callShape, "custom": callShape},
	}
	toolShape              = shape{"type": nil, "function": {}, "custom": {}}
	completionRequestShape = shape{
		"model": nil, "stream": nil, "modalities": nil, "audio": nil, "image_data": nil, "prompt_embeds": nil, "web_search_options": nil,
		"messages":        messageShape,
		"prediction":      messageShape,
		"tools":           toolShape,
		"tool_choice":     toolShape,
		"functions":       {},
		"function_call":   {},
		"stream_options":  {},
		"response_format": {"json_schema": {}},
	}
	completionShape = shape{
		"error": nil,
		"usage": {},
		"choices": {
			"index": nil, "finish_reason": nil,
			"message":  messageShape,
			"delta":    messageShape,
			"logprobs": {"content": tokenShape, "refusal": tokenShape},
		},
	}
)

func (completions) history(r *reader, request object) []object { return r.listed(request, nil) }

func (completions) read(r *reader, message object) (string, choice) {
	return r.roleOf(message), r.assemble([]object{message}, false)
}

func (completions) choices(r *reader, response object) []choice {
	var choices []choice
	for _, pieces := range r.byIndex(r.objects(response, "choices"), false) {
		if pieces[0]["message"] == nil {
			r.fail(`a choice has no "message"`)
		}
		choices = append(choices, r.assemble([]object{r.object(pieces[0], "message")}, false))
	}
	if choices == nil {
		r.fail(`it has no "choices"`)
	}
	return choices
}

// byIndex sorts objects by their index. In a stream, those that share one are pieces of one whole.
func (r *reader) byIndex(objects []object, stream bool) [][]object {
	groups := map[int][]object{}
	for _, o := range objects {
		i := r.index(o, "index")
		groups[i] = append(groups[i], o)
	}
	var wholes [][]object
	for _, i := range slices.Sorted(maps.Keys(groups)) {
		if stream {
			wholes = append(wholes, groups[i])
		} else {
			wholes = slices.AppendSeq(wholes, slices.Chunk(groups[i], 1))
		}
	}
	return wholes
}

// assemble joins the deltas of one choice. A plain message is its own only delta.
func (r *reader) assemble(deltas []object, stream bool) choice {
	var content, refusal []string
	var callPieces, oldStylePieces []object
	for _, delta := range deltas {
		content = append(content, r.pieces(delta, "content")...)
		refusal = append(refusal, r.string(delta, "refusal"))
		callPieces = append(callPieces, r.objects(delta, "tool_calls")...)
		if function := r.object(delta, "function_call"); function != nil {
			oldStylePieces = append(oldStylePieces, object{"function": function})
		}
	}
	calls := slices.Collect(slices.Chunk(callPieces, 1))
	if stream {
		calls = r.byIndex(callPieces, true)
	}
	if oldStylePieces != nil {
		calls = append(calls, oldStylePieces)
	}
	whole := choice{Content: strings.Join(content, ""), Refusal: strings.Join(refusal, "")}
	for _, pieces := range calls {
		whole.ToolCalls = append(whole.ToolCalls, r.assembleCall(pieces))
	}
	return whole
}

func (r *reader) assembleCall(pieces []object) toolCall {
	var id string
	var name, arguments strings.Builder
	for _, piece := range pieces {
		id = cmp.Or(r.string(piece, "id"), id)
		function, custom := r.object(piece, "function"), r.object(piece, "custom")
		// Some servers repeat the whole name in every piece.
		if more := r.string(function, "name") + r.string(custom, "name"); more != name.String() {
			name.WriteString(more)
		}
		// Some send an object where the API has a string of JSON.
		arguments.WriteString(r.arguments(function["arguments"]))
		arguments.WriteString(r.string(custom, "input"))
	}
	return toolCall{ID: id, Name: name.String(), Arguments: arguments.String()}
}

func (c completions) inspectRequest(in *inspection, request object) {
	completionRequestShape.check(&in.reader, request)
	in.foundIn(Audio, request, "audio")
	in.foundIn(Images, request, "image_data")
	in.foundIn(Files, request, "prompt_embeds")
	in.foundIn(HostedTools, request, "web_search_options")
	for _, modality := range member[[]any](&in.reader, request, "modalities", "a list") {
		if name, _ := modality.(string); mediaKind(name) != "" {
			in.found(mediaKind(name), nil)
		} else if name != "text" {
			in.fail(`"modalities" holds something that is neither text nor a known kind of media`)
		}
	}
	for _, tool := range in.objects(request, "tools") {
		if !slices.Contains([]string{"", "function", "custom"}, in.string(tool, "type")) {
			in.found(HostedTools, nil)
		}
	}
	c.inspectMessage(in, in.object(request, "prediction"))
}

func (completions) inspectMessage(in *inspection, message object) {
	in.foundIn(Audio, message, "audio")
	in.foundIn(Images, message, "images")
	in.inspectParts(message, "content")
}

func (c completions) inspectResponse(in *inspection, response object) {
	completionShape.check(&in.reader, response)
	for _, piece := range in.objects(response, "choices") {
		c.inspectMessage(in, in.object(piece, "message"))
		in.addTokens(in.objects(in.object(piece, "logprobs"), "content"))
		in.addTokens(in.objects(in.object(piece, "logprobs"), "refusal"))
	}
}

func (completions) errorBody(status int, code, message string) object {
	return openAIError(status, code, message)
}

func (completions) errorEvents(body object) []Event { return []Event{{Data: marshal(body)}, Done} }
