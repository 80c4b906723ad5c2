package chat

import (
	"bytes"
	"errors"
	"io"
	"unicode/utf8"
)

var errReported = errors.New("it reports an error in place of a whole reply")

// Reply returns the canonical content of a response: the text and the tool calls of each choice. It fails on
// an error response, and on a stream that reports an error or was cut short.
func (a *API) Reply(responseBody []byte, stream bool) ([]byte, error) {
	if !stream {
		resp, err := a.ParseResponse(responseBody)
		if err != nil {
			return nil, err
		}
		return resp.Reply()
	}
	s := a.NewStream(bytes.NewReader(responseBody), 0)
	for {
		if _, err := s.read(); errors.Is(err, io.EOF) {
			return s.Reply()
		} else if err != nil {
			return nil, err
		}
	}
}

// A Response is the decoded body of a successful response that is not a stream.
type Response struct {
	api     *API
	body    object
	choices []choice
}

// ParseResponse decodes a response. Only [Response.Content] says whether it is fit to be released.
func (a *API) ParseResponse(body []byte) (*Response, error) {
	o, err := decodeSuccess(body)
	if err != nil {
		return nil, err
	}
	var r reader
	choices := a.dialect.choices(&r, o)
	if r.err != nil {
		return nil, r.err
	}
	return &Response{a, o, choices}, nil
}

func decodeSuccess(data []byte) (object, error) {
	o, err := decodeObject(data)
	if err == nil && (o["error"] != nil || o["object"] == "error" || o["type"] == "error") {
		return nil, errReported
	}
	return o, err
}

// Reply is [API.Reply] for a body that is already decoded.
func (resp *Response) Reply() ([]byte, error) { return canonical(resp.choices) }

// Content refuses a response that another parser could read differently.
func (resp *Response) Content() (Content, error) {
	var in inspection
	resp.api.dialect.inspectResponse(&in, resp.body)
	in.texts.addValue("", resp.body)
	return in.content(addChoices(&in.texts, resp.choices))
}

var tokenShape = shape{"token": nil, "bytes": nil, "top_logprobs": {"token": nil, "bytes": nil}}

// addTokens adds the texts that a list of log probabilities spells, which need not be the content.
func (in *inspection) addTokens(tokens []object) {
	var fromTokens, fromBytes []byte
	for _, token := range tokens {
		fromTokens = append(fromTokens, in.string(token, "token")...)
		fromBytes = append(fromBytes, in.bytesOf(token)...)
		in.addAlternatives(token)
	}
	in.texts.add("", string(fromTokens))
	in.texts.add("", string(fromBytes))
}

func (in *inspection) addAlternatives(token object) {
	for _, alternative := range in.objects(token, "top_logprobs") {
		in.texts.add("", in.bytesOf(alternative))
	}
}

func (r *reader) bytesOf(token object) string {
	var text []byte
	for _, item := range member[[]any](r, token, "bytes", "a list") {
		n, ok := item.(float64)
		if !ok || n != float64(byte(n)) {
			r.fail(`"bytes" must hold numbers from 0 to 255`)
		}
		text = append(text, byte(n))
	}
	return string(text)
}

// ErrorContent reads the body of an error response, which is JSON or else plain text.
func ErrorContent(body []byte) (content Content, isJSON bool, err error) {
	var set textSet
	v, err := decode(body)
	switch {
	case err == nil:
		set.addValue("", v)
		return Content{Texts: set.list}, true, nil
	case !utf8.Valid(body) || bytes.IndexByte(body, 0) >= 0: // clients take JSON with NULs for UTF-16
		return Content{}, false, errors.New("it is not UTF-8 text")
	case looksLikeJSON(string(body)):
		return Content{}, false, err
	}
	set.add("", string(body))
	set.add("", string(bytes.TrimSpace(body)))
	set.add("", unescape(string(body)))
	return Content{Texts: set.list}, false, nil
}
