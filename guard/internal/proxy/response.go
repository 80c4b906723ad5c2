package proxy

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/chat"
)

const (
	typeJSON   = "application/json"
	typeText   = "text/plain; charset=utf-8"
	typeStream = "text/event-stream"

	// statusClientGone is nginx's status for a client that hung up.
	statusClientGone = 499
)

type object = map[string]any

// A response is settled in full before it is recorded.
type response struct {
	status      int
	contentType string
	header      http.Header
	body        []byte
	// code and message are set for an error of the guard's own, which has no body until its API is known.
	code, message string

	// The rest matters only with a ticket.
	outcome entry.Outcome
	// reply is the canonical content of body, or nil if it has none.
	reply []byte
	// task is set if the response announces one.
	task *plannedTask
}

// refusal returns an error of the guard's own. Its text must hold nothing from upstream.
func refusal(status int, code, format string, args ...any) *response {
	return &response{status: status, code: code, message: fmt.Sprintf(format, args...), outcome: entry.Failed}
}

// in gives an error of the guard's own the shape of an API, unless it has a body already.
func (resp *response) in(api *chat.API) *response {
	if resp.code != "" && resp.body == nil {
		resp.contentType, resp.body = typeJSON, api.Error(resp.status, resp.code, resp.message)
	}
	return resp
}

// after makes an error of the guard's own the end of a stream, of which some may have been released.
func (resp *response) after(api *chat.API, released []byte) {
	if resp.code != "" {
		resp.body = slices.Concat(released, api.ErrorEvents(resp.status, resp.code, resp.message))
		resp.status, resp.contentType = http.StatusOK, typeStream
	}
}

func blocked(name, on string) *response {
	return forbidden(on+"_blocked", "The safeguard %q blocked the %s.", name, on)
}

func forbidden(code, format string, args ...any) *response {
	resp := refusal(http.StatusForbidden, code, format, args...).with("X-Should-Retry", "false")
	resp.outcome = entry.Blocked
	return resp
}

func aborted(status int, code, message string) *response {
	resp := refusal(status, code, "%s", message)
	resp.outcome = entry.Aborted
	return resp
}

func (resp *response) isStream() bool { return resp.contentType == typeStream }

func (resp *response) with(name, value string) *response {
	if resp.header == nil {
		resp.header = http.Header{}
	}
	resp.header.Set(name, value)
	return resp
}

func (resp *response) write(w http.ResponseWriter) {
	resp.with("Content-Length", strconv.Itoa(len(resp.body))).writeHeader(w)
	writeBody(w, resp.body)
}

func (resp *response) writeHeader(w http.ResponseWriter) {
	h := w.Header()
	maps.Copy(h, resp.header)
	h.Set("Content-Type", resp.contentType)
	h.Set("Cache-Control", "no-store")
	h.Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(resp.status)
}

func writeBody(w http.ResponseWriter, body []byte) {
	_, _ = timedWriter{w}.Write(body) // the record stands whether or not the client reads it
}

func marshal(o object) []byte {
	data, err := json.Marshal(o, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		panic(err) // strings and numbers always encode
	}
	return data
}
