package chat

import (
	"slices"
	"strings"
)

// announcements follow the calls in a stream of the Responses API before its last event. Clients join their pieces
// by index, by item, or failing both as they come.
type announcements struct {
	byKey  map[any]*announcement
	latest int
}

// An announcement is all that a client could take for one call's name, and for its arguments.
type announcement struct {
	names, arguments []string
	joined           strings.Builder
}

func (a *announcements) note(r *reader, name string, event object) {
	id := r.string(event, "item_id")
	var call toolCall
	var piece string
	switch family, item := familyOf(name), r.object(event, "item"); {
	case item != nil:
		_, said := responses{}.read(r, item)
		if said.ToolCalls == nil {
			return
		}
		if id, call = r.string(item, "id"), said.ToolCalls[0]; strings.HasSuffix(name, ".added") {
			a.latest++
			piece, call.Arguments = call.Arguments, ""
			if item["arguments"] == nil && item["input"] == nil {
				piece = "" // The outline of an action, which no delta goes on with.
			}
		}
	case family == "function_call_arguments", family == "custom_tool_call_input":
		call = toolCall{Name: r.string(event, "name"), Arguments: r.string(event, "arguments") + r.string(event, "input")}
		piece = r.string(event, "delta")
	default:
		return
	}
	var keys []any
	if event["output_index"] != nil {
		keys = append(keys, r.index(event, "output_index"))
	}
	if id != "" {
		keys = append(keys, id)
	}
	if keys == nil {
		keys = append(keys, -1-a.latest)
	}
	for _, key := range keys {
		a.at(key).add(call, piece)
	}
}

func (a *announcements) at(key any) *announcement {
	if a.byKey == nil {
		a.byKey = map[any]*announcement{}
	}
	if a.byKey[key] == nil {
		a.byKey[key] = new(announcement)
	}
	return a.byKey[key]
}

func (a *announcement) add(call toolCall, piece string) {
	a.names, a.arguments = append(a.names, call.Name), append(a.arguments, call.Arguments)
	a.joined.WriteString(piece)
}

// within reports whether each announcement fits one of the calls, in all that it says.
func (a *announcements) within(calls []Call) bool {
	known := map[Call]bool{{}: true}
	for _, call := range calls {
		arguments := gist(call.Arguments)
		known[Call{call.Name, arguments}], known[Call{Name: call.Name}], known[Call{Arguments: arguments}] = true, true, true
	}
	for _, one := range a.byKey {
		arguments := append(slices.Clone(one.arguments), one.joined.String())
		for i := range arguments {
			if arguments[i] != "" {
				arguments[i] = gist(arguments[i])
			}
		}
		name, oneName := agreed(one.names)
		argument, oneArgument := agreed(arguments)
		if !oneName || !oneArgument || !known[Call{name, argument}] {
			return false
		}
	}
	return true
}

// agreed returns the one text that is not empty, however often it is repeated.
func agreed(texts []string) (text string, ok bool) {
	for _, t := range texts {
		if t != "" && text != "" && t != text {
			return "", false
		} else if t != "" {
			text = t
		}
	}
	return text, true
}
