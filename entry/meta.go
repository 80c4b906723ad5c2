package entry

import (
	"fmt"

	"github.com/go-json-experiment/json"
)

// RequestMeta is what the request part holds besides the body.
type RequestMeta struct {
	Method string `json:"method"`
	// Target is the path with its query, as sent.
	Target string `json:"target"`
	// Nonce is the Rollcall-Nonce header, or "" if there was none.
	Nonce string `json:"nonce,omitempty"`
}

// Marshal encodes the meta. It fails if Method or Nonce is over 255 bytes, or Target over 65,535.
func (m RequestMeta) Marshal() ([]byte, error) {
	var w writer
	w.text8(m.Method)
	w.bytes16([]byte(m.Target))
	w.text8(m.Nonce)
	return w.Bytes()
}

// ParseRequestMeta decodes the meta of a request part.
func ParseRequestMeta(meta []byte) (RequestMeta, error) {
	r := &reader{rest: meta, what: "the request's opening"}
	m := RequestMeta{Method: r.text8(), Target: string(r.bytes16()), Nonce: r.text8()}
	return m, r.end()
}

// ResponseMeta is what the response part holds besides the body.
type ResponseMeta struct {
	Status uint16 `json:"status"`
	// Stream is true if the response was an event stream, and so carried a receipt line.
	Stream bool `json:"stream"`
}

// Marshal encodes the meta.
func (m ResponseMeta) Marshal() []byte {
	var w writer
	w.AddUint16(m.Status)
	w.bool(m.Stream)
	return w.BytesOrPanic()
}

// ParseResponseMeta decodes the meta of a response part.
func ParseResponseMeta(meta []byte) (ResponseMeta, error) {
	r := &reader{rest: meta, what: "the response's opening"}
	m := ResponseMeta{Status: r.uint16(), Stream: r.bool()}
	return m, r.end()
}

// Details says what the guard did with a request. Later versions may add fields.
type Details struct {
	// Model is the model that the request asked for. What the provider says it runs is in the declaration.
	Model string `json:"model,omitempty"`
	// ServedBy names the declared model that the request went to, if it went to any.
	ServedBy string `json:"served_by,omitempty"`
	// Verdicts lists the safeguards that ran, in order.
	Verdicts []Verdict `json:"verdicts"`
	// Unchecked lists what the exchange held that no safeguard could read, in the words of the declaration.
	Unchecked []string `json:"unchecked,omitempty"`
	// Node is nil outside a task: in a plain request, a task that was refused, or a call that names no open task.
	Node *Node `json:"node,omitempty"`
	// Calls has an action's one call, or those of a reply inside a task, in order.
	Calls []Call `json:"calls,omitempty"`
}

// A Verdict is one safeguard's result on the prompt or on the reply.
type Verdict struct {
	Safeguard string `json:"safeguard"`
	// On is "prompt" or "reply".
	On string `json:"on"`
	// Result is "pass", "flag", "block" or "error".
	Result string `json:"result"`
	// Reason identifies what matched, such as a rule's number. It never quotes the text.
	Reason string `json:"reason,omitempty"`
}

// Marshal encodes the details as JSON.
func (d Details) Marshal() ([]byte, error) { return json.Marshal(d) }

// ParseDetails decodes the meta of a details part.
func ParseDetails(meta []byte) (Details, error) {
	var d Details
	if err := json.Unmarshal(meta, &d); err != nil {
		return Details{}, fmt.Errorf("%w: the details: %w", ErrMalformed, err)
	}
	return d, nil
}
