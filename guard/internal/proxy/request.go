package proxy

import (
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/chat"
	"github.com/rollcall-log/rollcall/internal/taskapi"
)

const maxNonceBytes = 255

// receive reads the whole request before serve can take a ticket, so that slow senders cannot fill the window. Both
// return the refusal of a request that gets no ticket.
func (p *proxy) receive(w http.ResponseWriter, r *http.Request, serve func(meta, body []byte) *response) *response {
	meta, refused := requestMeta(r)
	if refused != nil {
		return refused
	}
	select {
	case p.open <- struct{}{}:
		defer func() { <-p.open }()
	default:
		return refusal(http.StatusServiceUnavailable, "too_many_requests", "The guard has its limit of %d requests open. Send the request again.", cap(p.open)).
			with("Retry-After", "1")
	}
	body, refused := p.readBody(w, r)
	if refused != nil {
		return refused.with("Connection", "close")
	}
	return serve(meta, body)
}

func (p *proxy) serveAPI(w http.ResponseWriter, r *http.Request, api *chat.API) *response {
	// A header that was sent and ignored would leave a reply's calls unchecked.
	ids := r.Header.Values(taskapi.Header)
	if ids != nil && p.tasks == nil {
		return noAgents(http.StatusBadRequest)
	} else if len(ids) > 1 {
		return refusal(http.StatusBadRequest, "bad_task", "Send at most one %s header.", taskapi.Header)
	}
	return p.receive(w, r, func(meta, body []byte) *response {
		x := &exchange{proxy: p, api: api, layout: api.Layout, w: w, meta: meta, body: body, header: r.Header.Clone()}
		x.malformed, x.screening = x.recovering(x.parse), x.screen
		if ids == nil {
			return x.admit(r.Context(), p.roll.Admit)
		}
		return x.admit(r.Context(), func() (Ticket, error) { return x.asNode(p.tasks.AdmitInference(ids[0])) })
	})
}

func (x *exchange) admit(ctx context.Context, take func() (Ticket, error)) *response {
	var err error
	if x.ticket, err = take(); err != nil {
		return refusal(http.StatusServiceUnavailable, "not_admitted", "The guard cannot admit the request: %v.", err).with("Retry-After", "1")
	}
	x.serve(ctx)
	return nil
}

// parse cannot be interrupted, so it runs before the ticket's time does.
func (x *exchange) parse() (malformed *response) {
	var err error
	if x.request, err = x.api.ParseRequest(x.body); err != nil {
		return uncheckable(err)
	}
	x.model, x.upstream, x.stream = x.request.Model(), x.models.find(x.request.Model()), x.request.Stream()
	if x.prompt, err = x.request.Prompt(); err != nil {
		return uncheckable(err)
	}
	if x.stream && x.config.Streaming == StreamSpans {
		x.spans = make(chan []byte)
	}
	return nil
}

func requestMeta(r *http.Request) (meta []byte, refused *response) {
	for _, encoding := range r.Header.Values("Content-Encoding") {
		if encoding != "" && !strings.EqualFold(encoding, "identity") {
			return nil, refusal(http.StatusUnsupportedMediaType, "compressed_request", "Send the body without a Content-Encoding.")
		}
	}
	m := entry.RequestMeta{Method: r.Method, Target: target(r), Nonce: r.Header.Get("Rollcall-Nonce")}
	if len(r.Header.Values("Rollcall-Nonce")) > 1 || len(m.Nonce) > maxNonceBytes || !utf8.ValidString(m.Nonce) {
		return nil, refusal(http.StatusBadRequest, "bad_nonce", "Send at most one Rollcall-Nonce header, of at most %d bytes of UTF-8.", maxNonceBytes)
	}
	meta, err := m.Marshal()
	if err != nil || !utf8.ValidString(m.Target) {
		return nil, refusal(http.StatusBadRequest, "bad_target", "The query is not UTF-8. Percent-encode it.")
	}
	return meta, nil
}

func (p *proxy) readBody(w http.ResponseWriter, r *http.Request) (body []byte, refused *response) {
	limit := int64(p.config.MaxRequestBytes)
	var err error = &http.MaxBytesError{Limit: limit}
	if r.ContentLength <= limit {
		body, err = io.ReadAll(http.MaxBytesReader(w, r.Body, limit))
	}
	_, tooLarge := errors.AsType[*http.MaxBytesError](err)
	switch {
	case tooLarge:
		return nil, refusal(http.StatusRequestEntityTooLarge, "request_too_large", "The body is over the limit of %d bytes.", limit)
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, refusal(http.StatusRequestTimeout, "request_timeout", "The body did not arrive within %v.", transferTime)
	case err != nil:
		return nil, refusal(http.StatusBadRequest, "incomplete_request", "The body was cut short.")
	}
	// Left in place, the deadline would pass for the client hanging up.
	_ = http.NewResponseController(w).SetReadDeadline(time.Time{})
	return body, nil
}
