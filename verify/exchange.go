package verify

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/chat"
)

const (
	// IDHeader names a response, and so its proof in a [Transport]'s folder.
	IDHeader = "Rollcall-Id"
	// CheckHeader is on every response of a [Transport], and says how far that was checked: "receipt", "logged",
	// "at-end" (a stream in spans), "unverified" or "refused".
	CheckHeader = "Rollcall-Check"

	outcomeHeader  = "Rollcall-Outcome"
	evidenceHeader = "Rollcall-Evidence"
	nonceHeader    = "Rollcall-Nonce"
	streamHeader   = "Rollcall-Stream"

	typeJSON   = "application/json"
	typeStream = "text/event-stream"
)

// An exchange is one request on its way through a [Transport].
type exchange struct {
	*Transport
	req *http.Request
	// api gives the shape of errors, and on a route that has receipts the layout too.
	api *chat.API
	// kind, meta and body are what the receipt must say of the request.
	kind entry.Kind
	meta entry.RequestMeta
	body []byte
}

// RoundTrip implements [http.RoundTripper]. It returns an error only where the base transport does, or a body
// cannot be read.
func (t *Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Body != nil {
		defer req.Body.Close()
	}
	x := &exchange{Transport: t, req: req, api: chat.Completions}
	// A gateway may serve the guard under a prefix, which the guard never sees.
	path := req.URL.EscapedPath()
	at := slices.IndexFunc(chat.APIs, func(api *chat.API) bool { return strings.HasSuffix(path, api.Path) })
	if at >= 0 {
		x.api = chat.APIs[at]
	} else if req.Header.Get("Anthropic-Version") != "" {
		x.api = chat.Messages
	}
	task, post := taskRoute.FindStringSubmatch(path), req.Method == http.MethodPost
	query := strings.TrimPrefix(req.URL.RequestURI(), path)
	switch reads := req.Method == http.MethodGet || req.Method == ""; {
	case at >= 0 && post:
		return x.attested(entry.Inference, x.api.Path+query)
	case strings.HasSuffix(path, tasksPath) && post:
		return x.attested(entry.Manifest, tasksPath+query)
	case task != nil && task[2] == "/mcp":
		return x.gateway(task[1])
	case task != nil && ((task[2] == "" && reads) || (task[2] == "/end" && post)):
		return x.unattested()
	case reads && (strings.HasSuffix(path, "/v1/models") || strings.Contains(path, "/rollcall/receipts/")):
		return x.unattested()
	}
	return x.refused(refuse(http.StatusNotFound, "unknown_route",
		errors.New("the request was not sent, since guards serve only POST /v1/chat/completions, /v1/responses and /v1/messages, "+
			"GET /v1/models, and /rollcall/tasks; if it is one of those, check that the base URL has /v1 exactly once"))), nil
}

func (x *exchange) unattested() (*http.Response, error) {
	resp, err := x.send()
	if err != nil {
		return nil, err
	}
	if resp.StatusCode != http.StatusOK && resp.StatusCode < http.StatusBadRequest {
		resp.Body.Close()
		return x.refused(refuse(http.StatusBadGateway, "unexpected_status", fmt.Errorf("it has status %d; give the guard's own URL", resp.StatusCode))), nil
	}
	resp.Header.Set(CheckHeader, "unverified")
	return resp, nil
}

func (x *exchange) readRequest() (err error) {
	if x.body = []byte{}; x.req.Body == nil {
		return nil
	}
	if x.body, err = io.ReadAll(io.LimitReader(x.req.Body, MaxBodySize+1)); err != nil {
		return fmt.Errorf("read the request: %w", err)
	}
	return nil
}

func (x *exchange) attested(kind entry.Kind, target string) (*http.Response, error) {
	x.kind, x.meta = kind, entry.RequestMeta{Method: x.req.Method, Target: target, Nonce: rand.Text()}
	if err := x.readRequest(); err != nil {
		return nil, err
	}
	if r := x.ready(); r != nil {
		return x.refused(r), nil
	}
	resp, err := x.send()
	if err != nil {
		return nil, err
	}
	ticketed := resp.Header.Get(IDHeader) != "" || resp.Header.Get(ReceiptHeader) != ""
	switch {
	case !ticketed && resp.StatusCode >= http.StatusBadRequest:
		resp.Header.Set(CheckHeader, "unverified")
		return resp, nil
	case ticketed && x.passesSpans(resp):
		return x.inSpans(resp), nil
	}
	defer resp.Body.Close()
	received, err := io.ReadAll(io.LimitReader(resp.Body, MaxBodySize+1))
	if err != nil {
		return nil, fmt.Errorf("read the response: %w", err)
	}
	a, r := x.accept(resp.StatusCode, resp.Header, received)
	if r != nil {
		return x.refused(r), nil
	}
	a.label(resp.Header, received)
	setBody(resp, received)
	return resp, nil
}

// ready refuses, before anything is paid for, a request whose response could not be accepted.
func (x *exchange) ready() *refusal {
	if len(x.body) > MaxBodySize {
		return refuse(http.StatusRequestEntityTooLarge, "too_large", fmt.Errorf("the request is over the limit of %d bytes", MaxBodySize))
	}
	ctx, cancel := context.WithTimeout(x.req.Context(), x.options.LogTimeout)
	defer cancel()
	err := x.keeper.room()
	if err == nil {
		err = x.log.ready(ctx)
	}
	if err != nil {
		return &refusal{http.StatusServiceUnavailable, "log_unavailable", fmt.Errorf("the request was not sent: %w", err), !isEvidence(err)}
	}
	return nil
}

func (x *exchange) send() (*http.Response, error) {
	out := x.req.Clone(x.req.Context())
	if out.Header == nil {
		out.Header = http.Header{}
	}
	// Left to itself, the base transport undoes the compression that it asks for.
	out.Header.Del("Accept-Encoding")
	out.Body, out.GetBody, out.ContentLength, out.TransferEncoding = nil, nil, int64(len(x.body)), nil
	if len(x.body) > 0 {
		out.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(x.body)), nil }
		out.Body, _ = out.GetBody()
	}
	if x.meta.Nonce != "" {
		out.Header.Set(nonceHeader, x.meta.Nonce)
	}
	resp, err := x.options.Base.RoundTrip(out)
	if err != nil {
		return nil, err
	}
	// A host must not set our marks, nor have a proxy drop them by naming them in Connection.
	for _, name := range []string{CheckHeader, outcomeHeader, evidenceHeader, "Connection"} {
		resp.Header.Del(name)
	}
	return resp, nil
}

func setType(header http.Header, contentType string) {
	header.Set("Content-Type", contentType)
	header.Del("Content-Encoding")
}

func setBody(resp *http.Response, body []byte) {
	resp.Body, resp.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	resp.TransferEncoding, resp.Trailer = nil, nil
	resp.Header.Set("Content-Length", strconv.Itoa(len(body)))
}
