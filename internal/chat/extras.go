package chat

import (
	"maps"
	"slices"
	"strings"
)

// extras is what a message in the model's name holds besides that of which a reply is made.
type extras struct{ reasoning, other bool }

var (
	reasoningNames = []string{"reasoning", "reasoning_content", "reasoning_details", "thinking", "redacted_thinking"}
	replyTypes     = []string{"", "message", "text", "input_text", "output_text", "refusal", "function", "custom"}
	replyLists     = []string{"content", "tool_calls", "function", "custom", "function_call"}
	replyKeys      = []string{"text", "refusal", "name", "arguments", "input", "action", "operation"}
	// unreadKeys are sent back by SDKs, and put before no model.
	unreadKeys = []string{"role", "type", "id", "call_id", "status", "phase", "caller", "cache_control", "logprobs", "parsed", "parsed_arguments"}
)

func extrasOf(message object) (e extras) {
	if role := message["role"]; role != nil {
		e.other = role != RoleAssistant || hasText(message["name"])
	} else {
		e.other = message["type"] == nil
	}
	e.add(message)
	return e
}

func (e *extras) add(v any) {
	list, _ := v.([]any)
	for _, item := range list {
		e.add(item)
	}
	o, _ := v.(object)
	switch kind, _ := o["type"].(string); {
	case slices.Contains(reasoningNames, kind):
		e.reasoning = true
		return
	case !slices.Contains(replyTypes, kind) && !strings.HasSuffix(kind, "tool_use") && !strings.HasSuffix(kind, "_call"):
		e.other = true
	}
	for key, value := range o {
		switch {
		case slices.Contains(replyLists, key):
			e.add(value)
		case slices.Contains(replyKeys, key), slices.Contains(unreadKeys, key), !hasText(value):
		case slices.Contains(reasoningNames, key):
			e.reasoning = true
		default:
			e.other = true
		}
	}
}

func hasText(v any) bool {
	switch v := v.(type) {
	case string:
		return v != ""
	case []any:
		return slices.ContainsFunc(v, hasText)
	case object:
		return slices.ContainsFunc(slices.Collect(maps.Values(v)), hasText)
	}
	return false
}
