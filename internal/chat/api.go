package chat

import (
	"net/http"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// An API is one way to talk to a model.
type API struct {
	// Name is how configurations and monitoring plans write it.
	Name string
	Path string
	// Layout names the form of what [API.Prompt] and [API.Reply] return. Any change to that form needs a new name.
	Layout string

	dialect dialect
	// listKey is the request's member that holds the messages.
	listKey string
	// lastEvents name the events that end a stream well. Where there are none, events have no names.
	lastEvents []string
}

// The APIs.
var (
	Completions = &API{"openai-chat", "/v1/chat/completions", "openai-chat/1", completions{}, "messages", nil}
	Responses   = &API{"openai-responses", "/v1/responses", "openai-responses/1", responses{}, "input", []string{"response.completed", "response.incomplete"}}
	Messages    = &API{"anthropic-messages", "/v1/messages", "anthropic-messages/1", messages{}, "messages", []string{"message_stop"}}

	APIs = []*API{Completions, Responses, Messages}
)

// A dialect is what differs between APIs. Its readers decide the canonical content, and so never change under one
// layout. Its inspectors decide what is checked and refused, and may.
type dialect interface {
	// history returns a request's messages, with any system prompt first.
	history(r *reader, request object) []object
	// read returns the role and the words of one message of a history.
	read(r *reader, message object) (role string, said choice)
	choices(r *reader, response object) []choice
	newGatherer() gatherer

	inspectRequest(in *inspection, request object)
	inspectMessage(in *inspection, message object)
	inspectResponse(in *inspection, response object)

	errorBody(status int, code, message string) object
	errorEvents(body object) []Event
}

// A gatherer follows one stream, as a [dialect] does a plain response.
type gatherer interface {
	gather(r *reader, event object)
	choices(r *reader) []choice
	// inspect is called after gather.
	inspect(s *Stream, event object)
}

// Names returns those of the APIs.
func Names() []string {
	names := make([]string, len(APIs))
	for i, a := range APIs {
		names[i] = a.Name
	}
	return names
}

// ForName returns the API of that name, or nil.
func ForName(name string) *API { return find(func(a *API) bool { return a.Name == name }) }

// ForPath returns the API that is served at path, or nil.
func ForPath(path string) *API { return find(func(a *API) bool { return a.Path == path }) }

// ForRequest returns the API in whose shape the sender of r expects errors, whatever its path.
func ForRequest(r *http.Request) *API {
	switch a := ForPath(r.URL.EscapedPath()); {
	case a != nil:
		return a
	case r.Header.Get("Anthropic-Version") != "":
		return Messages
	}
	return Completions
}

// ForLayout returns the API whose content has that layout, or nil.
func ForLayout(layout string) *API { return find(func(a *API) bool { return a.Layout == layout }) }

func find(matches func(*API) bool) *API {
	if i := slices.IndexFunc(APIs, matches); i >= 0 {
		return APIs[i]
	}
	return nil
}

// Error returns the body of an error response in the API's own shape.
func (a *API) Error(status int, code, message string) []byte {
	return marshal(a.dialect.errorBody(status, code, message))
}

// ErrorEvents returns events that make the API's SDKs raise an error, and that end a stream.
func (a *API) ErrorEvents(status int, code, message string) []byte {
	return WriteEvents(a.dialect.errorEvents(a.dialect.errorBody(status, code, message))...)
}

func openAIError(status int, code, message string) object {
	kind := "invalid_request_error"
	if status >= http.StatusInternalServerError {
		kind = "server_error"
	}
	return object{"error": object{"message": message, "type": kind, "param": nil, "code": code}}
}

func marshal(o object) []byte {
	data, err := json.Marshal(o, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		panic(err) // strings and numbers always encode
	}
	return data
}
