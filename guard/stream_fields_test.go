package guard_test

import "github.com/rollcall-log/rollcall/internal/chat"

// A field is one place where a stream can carry text. In its events, $ stands for a piece of the text as a JSON
// string, $BYTES for that piece as a list of numbers, and $ALL for all of the text.
type field struct {
	name                string
	api                 *chat.API
	before, each, after []string
	// running is set for text that a client shows as it comes, which span mode must release early.
	running bool
}

func completionField(name string, running bool, choice string) field {
	return field{name: name, api: chat.Completions, running: running,
		before: []string{`{"id":"c","choices":[{"index":0,"delta":{"role":"assistant"}},{"index":1,"delta":{"role":"assistant"}}]}`},
		each:   []string{`{"id":"c","choices":[{"index":1,` + choice + `}]}`, `{"id":"c","choices":[{"index":0,"delta":{"content":"----"}}]}`},
		after:  []string{`{"id":"c","choices":[{"index":0,"delta":{},"finish_reason":"stop"}]}`, `[DONE]`}}
}

func responseField(name string, running bool, item, delta, whole string) field {
	return field{name: name, api: chat.Responses, running: running,
		before: []string{`{"type":"response.created","response":{"output":[]}}`, `{"type":"response.output_item.added","output_index":0,"item":` + item + `}`},
		each:   []string{`{"item_id":"i","output_index":0,` + delta + `}`},
		after:  []string{`{"type":"response.completed","response":{"output":[` + whole + `]}}`}}
}

func messageField(name string, running bool, block, delta string) field {
	return field{name: name, api: chat.Messages, running: running,
		before: []string{`{"type":"message_start","message":{"role":"assistant","content":[]}}`, `{"type":"content_block_start","index":0,"content_block":` + block + `}`},
		each:   []string{`{"type":"content_block_delta","index":0,"delta":` + delta + `}`, `{"type":"ping"}`},
		after:  []string{`{"type":"content_block_stop","index":0}`, `{"type":"message_stop"}`}}
}

// once has all of the text in one event, after running text that is clean.
func once(name string, f field, event string) field {
	f.name, f.each, f.running = name, nil, false
	f.after = append([]string{event}, f.after...)
	return f
}

const (
	emptyMessage  = `{"type":"message","id":"i","role":"assistant","content":[]}`
	emptyThought  = `{"type":"reasoning","id":"i","summary":[]}`
	emptyFunction = `{"type":"function_call","id":"i","call_id":"c","name":"f","arguments":""}`
	emptyCustom   = `{"type":"custom_tool_call","id":"i","call_id":"c","name":"f","input":""}`
	textBlock     = `{"type":"text","text":""}`
	thinkingBlock = `{"type":"thinking","thinking":""}`
)

var fields = []field{
	completionField("content", true, `"delta":{"content":$}`),
	completionField("content parts", true, `"delta":{"content":[{"type":"text","text":$}]}`),
	completionField("refusal", true, `"delta":{"refusal":$}`),
	completionField("reasoning", true, `"delta":{"reasoning":$}`),
	completionField("reasoning_content", true, `"delta":{"reasoning_content":$}`),
	completionField("tool arguments", true, `"delta":{"tool_calls":[{"index":0,"function":{"arguments":$}}]}`),
	completionField("tool name", false, `"delta":{"tool_calls":[{"index":0,"function":{"name":$}}]}`),
	completionField("custom tool input", true, `"delta":{"tool_calls":[{"index":0,"custom":{"input":$}}]}`),
	completionField("function_call", true, `"delta":{"function_call":{"arguments":$}}`),
	completionField("logprob tokens", false, `"delta":{},"logprobs":{"content":[{"token":$}]}`),
	completionField("logprob bytes", false, `"delta":{},"logprobs":{"content":[{"bytes":$BYTES}]}`),
	completionField("unknown field", false, `"delta":{"novel":{"list":[{"text":$}]}}`),
	once("logprob alternative", completionField("", false, ""), `{"choices":[{"logprobs":{"content":[{"top_logprobs":[{"token":$ALL}]}]}}]}`),
	once("model", completionField("", false, ""), `{"model":$ALL,"choices":[]}`),
	once("key", completionField("", false, ""), `{$ALL:1,"choices":[]}`),

	responseField("text", true, emptyMessage, `"type":"response.output_text.delta","delta":$`,
		`{"type":"message","role":"assistant","content":[{"type":"output_text","text":$ALL}]}`),
	responseField("refusal", true, emptyMessage, `"type":"response.refusal.delta","delta":$`,
		`{"type":"message","role":"assistant","content":[{"type":"refusal","refusal":$ALL}]}`),
	responseField("reasoning", true, emptyThought, `"type":"response.reasoning_text.delta","delta":$`, emptyThought),
	responseField("reasoning summary", true, emptyThought, `"type":"response.reasoning_summary_text.delta","delta":$`, emptyThought),
	responseField("tool arguments", true, emptyFunction, `"type":"response.function_call_arguments.delta","delta":$`,
		`{"type":"function_call","name":"f","arguments":$ALL}`),
	responseField("custom tool input", true, emptyCustom, `"type":"response.custom_tool_call_input.delta","delta":$`,
		`{"type":"custom_tool_call","name":"f","input":$ALL}`),
	responseField("logprob tokens", false, emptyMessage, `"type":"response.output_text.delta","delta":"","logprobs":[{"token":$}]`, emptyMessage),
	responseField("logprob bytes", false, emptyMessage, `"type":"response.output_text.delta","delta":"","logprobs":[{"bytes":$BYTES}]`, emptyMessage),
	responseField("unknown event", false, emptyMessage, `"type":"response.novel","words":$`, emptyMessage),
	once("annotation", responseField("", false, emptyMessage, "", emptyMessage), `{"type":"response.output_text.annotation.added","annotation":{"title":$ALL}}`),
	once("finished item", responseField("", false, emptyMessage, "", emptyMessage), `{"type":"response.output_item.done","item":{"type":"reasoning","summary":[{"type":"summary_text","text":$ALL}]}}`),

	messageField("text", true, textBlock, `{"type":"text_delta","text":$}`),
	messageField("thinking", true, thinkingBlock, `{"type":"thinking_delta","thinking":$}`),
	messageField("signature", false, thinkingBlock, `{"type":"signature_delta","signature":$}`),
	messageField("tool input", true, `{"type":"tool_use","id":"t","name":"f","input":{}}`, `{"type":"input_json_delta","partial_json":$}`),
	messageField("citation", false, textBlock, `{"type":"citations_delta","citation":{"cited_text":$}}`),
	messageField("unknown delta", false, textBlock, `{"type":"novel_delta","words":$}`),
	once("stop sequence", messageField("", false, textBlock, ""), `{"type":"message_delta","delta":{"stop_sequence":$ALL}}`),
	once("start of a block", messageField("", false, textBlock, ""), `{"type":"content_block_start","index":1,"content_block":{"type":"text","text":$ALL}}`),
}
