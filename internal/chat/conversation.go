package chat

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/go-json-experiment/json"
)

// Continues checks, on canonical contents, that a prompt is an earlier prompt, then one choice of the earlier
// reply, and then nothing more in the model's name. Reasoning is no part of a reply, and so is not compared.
func (a *API) Continues(earlierPrompt, earlierReply, prompt []byte) error {
	earlier, earlierOK := decodeHistory(earlierPrompt)
	history, ok := decodeHistory(prompt)
	var choices []choice
	if !earlierOK || !ok || json.Unmarshal(earlierReply, &choices) != nil {
		return errors.New("a prompt or reply is not in its canonical form")
	}
	if len(history) <= len(earlier) {
		return fmt.Errorf("it has %d messages, too few to hold the earlier turn's %d and its reply", len(history), len(earlier))
	}
	for i := range earlier {
		if !reflect.DeepEqual(essence(earlier[i]), essence(history[i])) {
			return fmt.Errorf("its message %d is not the earlier turn's message %d", i+1, i+1)
		}
	}
	var r reader
	var quoted []choice
	ended := false
	for i := len(earlier); i < len(history); i++ {
		switch role, said := a.dialect.read(&r, history[i]); {
		case role != RoleAssistant:
			ended = true
		case ended:
			return fmt.Errorf("its message %d is in the model's name, and is no attested reply", i+1)
		case extrasOf(history[i]).other:
			return fmt.Errorf("its message %d holds more than text, tool calls and reasoning, or has another role than assistant, and no proof attests that", i+1)
		default:
			quoted = append(quoted, said)
		}
	}
	whole := merge(quoted)
	if r.err == nil && (quoted == nil || !slices.ContainsFunc(choices, func(c choice) bool { return reflect.DeepEqual(c, whole) })) {
		return fmt.Errorf("its message %d is not the earlier turn's reply", len(earlier)+1)
	}
	return r.err
}

// Opens reports whether a canonical prompt holds nothing in the model's name.
func (a *API) Opens(prompt []byte) bool {
	history, ok := decodeHistory(prompt)
	var r reader
	return ok && !slices.ContainsFunc(history, func(message object) bool {
		role, _ := a.dialect.read(&r, message)
		return role == RoleAssistant
	})
}

// QuotesReasoning reports whether a canonical prompt holds reasoning in the model's name.
func (a *API) QuotesReasoning(prompt []byte) bool {
	history, _ := decodeHistory(prompt)
	var r reader
	return slices.ContainsFunc(history, func(message object) bool {
		role, _ := a.dialect.read(&r, message)
		return role == RoleAssistant && extrasOf(message).reasoning
	})
}

// essence leaves out cache marks, which clients move from turn to turn. To carry one, a string becomes a part.
func essence(message object) object {
	message = maps.Clone(message)
	delete(message, "cache_control")
	var r reader
	parts := r.parts(message, "content")
	if r.err != nil {
		return message
	}
	for i := range parts {
		parts[i] = maps.Clone(parts[i])
		delete(parts[i], "cache_control")
	}
	if message != nil {
		message["content"] = parts
	}
	return message
}
