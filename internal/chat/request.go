package chat

import (
	"errors"
	"fmt"
	"maps"
)

// A Request is the decoded body of a request.
type Request struct {
	api  *API
	body object
}

// ParseRequest decodes a JSON object. Only [Request.Content] says whether it is fit to be forwarded.
func (a *API) ParseRequest(body []byte) (*Request, error) {
	if _, values, _ := measure(body); values > maxRequestValues {
		return nil, fmt.Errorf("the JSON has more than %d values", maxRequestValues)
	}
	o, err := decodeObject(body)
	if err != nil {
		return nil, err
	}
	return &Request{a, o}, nil
}

// Prompt returns the canonical content of a request: its messages, less their null members.
func (a *API) Prompt(requestBody []byte) ([]byte, error) {
	req, err := a.ParseRequest(requestBody)
	if err != nil {
		return nil, err
	}
	return req.Prompt()
}

// KeptPrompt is [API.Prompt] for what a user kept: a whole request, or only its list of messages.
func (a *API) KeptPrompt(kept []byte) ([]byte, error) {
	v, err := decode(kept)
	if err != nil {
		return nil, err
	}
	switch v := v.(type) {
	case object:
		return (&Request{a, v}).Prompt()
	case []any, string:
		return (&Request{a, object{a.listKey: v}}).Prompt()
	}
	return nil, errors.New("the JSON is neither a list of messages nor a request")
}

// PromptContent returns what there is to check in a canonical prompt, which lacks the rest of its request.
func (a *API) PromptContent(canonicalPrompt []byte) (Content, error) {
	list, err := decode(canonicalPrompt)
	if err != nil {
		return Content{}, err
	}
	return (&Request{a, object{a.listKey: list}}).Content()
}

// Model returns the model that the request names, or "".
func (req *Request) Model() string {
	model, _ := req.body["model"].(string)
	return model
}

// Stream reports whether the request asks for an event stream.
func (req *Request) Stream() bool {
	stream, _ := req.body["stream"].(bool)
	return stream
}

// Prompt is [API.Prompt] for a body that is already decoded.
func (req *Request) Prompt() ([]byte, error) {
	var r reader
	history := req.api.dialect.history(&r, req.body)
	if r.err != nil {
		return nil, r.err
	}
	for i, message := range history {
		// SDKs differ in whether they write out a member that is not set.
		history[i] = maps.Clone(message)
		maps.DeleteFunc(history[i], func(_ string, v any) bool { return v == nil })
	}
	return canonical(history)
}

// Content refuses a request that another parser could read differently.
func (req *Request) Content() (Content, error) {
	var in inspection
	d := req.api.dialect
	d.inspectRequest(&in, req.body)
	in.string(req.body, "model")
	member[bool](&in.reader, req.body, "stream", "true or false")
	var turns []Turn
	for _, message := range d.history(&in.reader, req.body) {
		role, said := d.read(&in.reader, message)
		turns = append(turns, Turn{role, said.text()})
		d.inspectMessage(&in, message)
	}
	in.texts.addValue("", req.body)
	return in.content(turns)
}

// listed returns the request's "messages", behind its system prompt if it has one.
func (r *reader) listed(request object, system any) []object {
	history := r.objects(request, "messages")
	if len(history) == 0 {
		r.fail(`"messages" must list at least one message`)
	}
	return withSystem(system, history)
}

func withSystem(system any, history []object) []object {
	if system == nil {
		return history
	}
	return append([]object{{"role": "system", "content": system}}, history...)
}
