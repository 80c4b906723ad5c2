// Package chat reads the requests and responses of OpenAI's chat completions and Responses APIs, and of Anthropic's
// messages API. It gives two views of each: the canonical content that a receipt commits to, and the [Content]
// that safeguards check.
//
// The canonical content of a prompt is its messages, and that of a reply is its choices, in RFC 8785 JSON:
//
//	[{"content":"Hello","role":"user"}]
//	[{"content":"","tool_calls":[{"arguments":"{}","id":"call_1","name":"now"}]}]
//
// Errors never quote the input, so they may be logged, or shown to a client that must not see the input.
package chat
