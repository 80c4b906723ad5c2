package chat

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
)

// messages is Anthropic's messages API.
type messages struct{}

var (
	blockShape = func() shape {
		s := shape{"type": nil, "text": nil, "thinking": nil, "partial_json": nil, "id": nil, "name": nil, "input": nil}
		s["content"], s["source"] = s, shape{"type": nil, "data": nil, "content": s}
		return s
	}()
	messageRequestShape = shape{
		"model": nil, "stream": nil, "mcp_servers": nil, "container": nil,
		"system":      blockShape,
		"messages":    {"role": nil, "content": blockShape},
		"tools":       {"type": nil, "name": nil, "description": nil},
		"tool_choice": {},
		"thinking":    {},
	}
	messageReplyShape = shape{"type": nil, "error": nil, "role": nil, "usage": {}, "content": blockShape}

	// clientToolPrefixes start the dated types of tools that the client runs.
	clientToolPrefixes = []string{"bash_", "text_editor_", "computer_", "memory_"}

	errorTypes = map[int]string{
		http.StatusUnauthorized: "authentication_error", http.StatusForbidden: "permission_error", http.StatusNotFound: "not_found_error",
		http.StatusRequestEntityTooLarge: "request_too_large", http.StatusTooManyRequests: "rate_limit_error",
		http.StatusServiceUnavailable: "overloaded_error", http.StatusGatewayTimeout: "timeout_error",
	}
)

func (messages) history(r *reader, request object) []object {
	return r.listed(request, request["system"])
}

func (messages) read(r *reader, message object) (string, choice) {
	var pieces []choice
	for _, block := range r.parts(message, "content") {
		pieces = append(pieces, r.block(block))
	}
	return r.roleOf(message), merge(pieces)
}

func (r *reader) block(block object) choice {
	switch blockType := r.string(block, "type"); {
	case strings.HasSuffix(blockType, "tool_use"):
		return choice{ToolCalls: []toolCall{{r.string(block, "id"), r.string(block, "name"), r.arguments(block["input"])}}}
	case blockType == "tool_result":
		return choice{Content: strings.Join(r.pieces(block, "content"), "")}
	}
	return choice{Content: r.string(block, "text")}
}

func (d messages) choices(r *reader, response object) []choice {
	if response["content"] == nil {
		r.fail(`it has no "content"`)
	}
	_, said := d.read(r, response)
	return []choice{said}
}

func (messages) inspectRequest(in *inspection, request object) {
	messageRequestShape.check(&in.reader, request)
	in.foundIn(HostedTools, request, "mcp_servers", "container")
	for _, message := range in.objects(request, "messages") {
		for _, block := range in.parts(message, "content") {
			if block["type"] == "thinking" && in.string(block, "thinking") == "" { // It is all in the signature.
				in.foundIn(History, block, "signature")
			}
		}
	}
	for _, tool := range in.objects(request, "tools") {
		toolType := cmp.Or(in.string(tool, "type"), "custom")
		if toolType != "custom" && !slices.ContainsFunc(clientToolPrefixes, func(p string) bool { return strings.HasPrefix(toolType, p) }) {
			in.found(HostedTools, nil)
		}
	}
}

func (messages) inspectMessage(in *inspection, message object) { in.inspectBlocks(message, 0) }

// maxNesting allows for a document in a search result in a tool's result.
const maxNesting = 4

func (in *inspection) inspectBlocks(o object, depth int) {
	if depth > maxNesting {
		in.fail("blocks of content are nested more than %d deep", maxNesting)
		return
	}
	for _, block := range in.parts(o, "content") {
		in.inspectBlock(block, depth)
	}
	in.texts.addJoined(in.pieces(o, "content"))
}

func (in *inspection) inspectBlock(block object, depth int) {
	switch blockType := in.string(block, "type"); {
	case blockType == "tool_use", blockType == "tool_reference":
	case blockType == "tool_result", blockType == "search_result":
		in.inspectBlocks(block, depth+1)
	case blockType == "document":
		if source := in.object(block, "source"); source["type"] == "content" {
			in.inspectBlocks(source, depth+1)
		} else if source["type"] != "text" {
			in.found(Files, block)
		}
	case blockType == "container_upload":
		in.found(Files, block)
	case blockType == "redacted_thinking":
		in.found(History, block)
	case blockType == "compaction":
		in.foundIn(History, block, "encrypted_content")
	case strings.HasSuffix(blockType, "_tool_use"), strings.HasSuffix(blockType, "_tool_result"):
		in.found(HostedTools, block["content"])
	default:
		in.inspectPart(block)
	}
	in.inspectKeys(block)
}

func (messages) inspectResponse(in *inspection, response object) {
	messageReplyShape.check(&in.reader, response)
	in.inspectBlocks(response, 0)
}

func (messages) errorBody(status int, code, message string) object {
	kind := "invalid_request_error"
	if status >= http.StatusInternalServerError {
		kind = "api_error"
	}
	return object{"type": errorEvent, "error": object{"type": cmp.Or(errorTypes[status], kind), "message": message, "code": code}}
}

func (messages) errorEvents(body object) []Event { return []Event{{errorEvent, marshal(body)}} }
