package chat

import (
	"index/suffixarray"
	"slices"
	"strings"
)

// The roles of a [Turn].
const (
	RoleSystem    = "system"
	RoleUser      = "user"
	RoleAssistant = "assistant"
	RoleTool      = "tool"
)

// Content is what there is to check in a request or a response.
type Content struct {
	// Texts holds each distinct text that a model or a client could read in it, decoded, in no particular order.
	Texts []string
	// Open holds those texts of an unfinished stream that later events may lengthen.
	Open []string
	// Turns are a request's messages, or a response's choices.
	Turns []Turn
	// Unchecked lists, in ascending order, the [Kinds] of content in it that are not text.
	Unchecked []string
}

// A Turn is a message as a person or a classifier would read it, with its tool calls written out.
type Turn struct {
	Role string `json:"role"`
	Text string `json:"content"`
}

// UserContent returns what there is to check in a prompt that is only text.
func UserContent(text string) Content {
	var set textSet
	set.add("", text)
	return Content{Texts: set.list, Turns: []Turn{{RoleUser, text}}}
}

// Rest returns, in ascending order, the texts that are neither in a turn nor the APIs' own words: reasoning, tool
// descriptions, unknown fields. It is for safeguards that read a conversation and not a set of texts.
func (c Content) Rest() []string {
	var said []byte
	for _, turn := range c.Turns {
		said = append(append(said, turn.Text...), 0)
	}
	index := suffixarray.New(said)
	rest := slices.DeleteFunc(slices.Concat(c.Texts, c.Open), func(text string) bool {
		return vocabulary[text] || index.Lookup([]byte(text), 1) != nil
	})
	slices.Sort(rest)
	return slices.Compact(rest)
}

var vocabulary = func() map[string]bool {
	words := map[string]bool{}
	for word := range strings.FieldsSeq(`
		annotations arguments assistant auto background bytes cache_control cache_creation_input_tokens
		cache_read_input_tokens cached_tokens call_id chat.completion chat.completion.chunk choices citations completed
		completed_at completion_tokens completion_tokens_details content content_block content_block_delta
		content_block_start content_block_stop content_index created created_at default delta description developer
		end_turn ephemeral error finish_reason format function function_call function_call_output id in_progress
		include_usage incomplete_details index input input_json_delta input_schema input_text input_tokens
		input_tokens_details instructions item item_id length logprob logprobs max_completion_tokens max_output_tokens
		max_tokens message message_delta message_start message_stop messages metadata model n name obfuscation object
		output output_index output_text output_tokens output_tokens_details parallel_tool_calls parameters part
		partial_json ping previous_response_id prompt_tokens prompt_tokens_details properties reasoning
		reasoning_content reasoning_tokens refusal required response response.completed response.content_part.added
		response.content_part.done response.created response.function_call_arguments.delta
		response.function_call_arguments.done response.in_progress response.output_item.added response.output_item.done
		response.output_text.delta response.output_text.done response_format role seed sequence_number service_tier
		signature status stop stop_reason stop_sequence store stream stream_options strict string summary system
		system_fingerprint temperature text text_delta thinking thinking_delta token tool tool_call_id tool_calls
		tool_choice tool_result tool_use tool_use_id tools top_logprobs top_p total_tokens truncation type usage user`) {
		words[word] = true
	}
	return words
}()

// An inspection collects the [Content] of one request or response, and the first reason to refuse it.
type inspection struct {
	reader
	texts     textSet
	unchecked []string
}

// addChoices adds what a receipt would attest, however it was put together, and returns it as turns.
func addChoices(texts *textSet, choices []choice) []Turn {
	turns := make([]Turn, len(choices))
	for i, c := range choices {
		texts.add("", c.Content)
		texts.add("", c.Refusal)
		for _, call := range c.ToolCalls {
			texts.add("", call.Name)
			texts.add("arguments", call.Arguments)
		}
		turns[i] = Turn{RoleAssistant, c.text()}
	}
	return turns
}

func (in *inspection) content(turns []Turn) (Content, error) {
	if in.err != nil {
		return Content{}, in.err
	}
	return Content{Texts: slices.Clip(in.texts.list), Turns: turns, Unchecked: slices.Sorted(slices.Values(in.unchecked))}, nil
}

// roleOf takes an unknown role for the model's, so that a history cannot hold a made-up reply under another name.
func (r *reader) roleOf(message object) string {
	switch r.string(message, "role") {
	case "system", "developer":
		return RoleSystem
	case "user":
		return RoleUser
	case "tool", "function":
		return RoleTool
	}
	return RoleAssistant
}

// parts returns a member that is a string or a list of parts, as a list.
func (r *reader) parts(o object, key string) []object {
	if text, ok := o[key].(string); ok {
		return []object{{"type": "text", "text": text}}
	}
	var parts []object
	for _, part := range member[[]any](r, o, key, "a string or a list of parts") {
		switch part := part.(type) {
		case string:
			parts = append(parts, object{"type": "text", "text": part})
		case object:
			parts = append(parts, part)
		default:
			r.fail("each part of %q must be an object or a string", key)
		}
	}
	return parts
}

// pieces returns the text of each part.
func (r *reader) pieces(o object, key string) []string {
	if text, ok := o[key].(string); ok {
		return []string{text}
	}
	var pieces []string
	for _, part := range r.parts(o, key) {
		pieces = append(pieces, r.string(part, "text")+r.string(part, "refusal"))
	}
	return pieces
}
