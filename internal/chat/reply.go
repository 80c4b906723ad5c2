package chat

import (
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"
)

// A choice holds only what every SDK hands to its user, and what a stream and a plain response share.
type choice struct {
	Content   string     `json:"content"`
	Refusal   string     `json:"refusal,omitempty"`
	ToolCalls []toolCall `json:"tool_calls,omitempty"`
}

type toolCall struct {
	ID        string `json:"id,omitempty"`
	Name      string `json:"name"`
	Arguments string `json:"arguments"`
}

// merge makes one choice of the items or blocks in which it came.
func merge(pieces []choice) choice {
	var content, refusal strings.Builder
	var calls []toolCall
	for _, piece := range pieces {
		content.WriteString(piece.Content)
		refusal.WriteString(piece.Refusal)
		calls = append(calls, piece.ToolCalls...)
	}
	return choice{content.String(), refusal.String(), calls}
}

// arguments returns a string as it is, and any other value as canonical JSON.
func (r *reader) arguments(v any) string {
	if text, ok := v.(string); ok || v == nil {
		return text
	}
	text, err := canonical(v)
	if err != nil {
		r.fail("%w", err)
	}
	return string(text)
}

func (c choice) text() string {
	var lines []string
	if c.Content != "" {
		lines = append(lines, c.Content)
	}
	if c.Refusal != "" {
		lines = append(lines, "[refusal] "+c.Refusal)
	}
	for _, call := range c.ToolCalls {
		lines = append(lines, fmt.Sprintf("[tool call] %s(%s)", call.Name, call.Arguments))
	}
	return strings.Join(lines, "\n")
}

// TextReply returns the canonical content of a reply that has one choice, and only text in it. It is nil if text
// is not UTF-8.
func TextReply(text string) []byte {
	reply, _ := canonical([]choice{{Content: text}})
	return reply
}

// ReplyContent returns what there is to check in a canonical reply, which lacks the rest of its response.
func ReplyContent(canonicalReply []byte) (Content, error) {
	var choices []choice
	if err := json.Unmarshal(canonicalReply, &choices); err != nil {
		return Content{}, err
	}
	var in inspection
	return in.content(addChoices(&in.texts, choices))
}

// ReplyText renders a canonical reply for a person to read, or returns "" if it is something else. The result
// is the model's text: quote it before it reaches a terminal.
func ReplyText(canonicalReply []byte) string {
	var choices []choice
	if json.Unmarshal(canonicalReply, &choices) != nil {
		return ""
	}
	var lines []string
	for i, c := range choices {
		if len(choices) > 1 {
			lines = append(lines, fmt.Sprintf("[choice %d]", i+1))
		}
		if text := c.text(); text != "" {
			lines = append(lines, text)
		}
	}
	return strings.Join(lines, "\n")
}
