package verify

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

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

// A refusal is why a request gets an error of the transport's own.
type refusal struct {
	status int
	code   string
	err    error
	// retry is set only if the request was not sent, and may fare better later.
	retry bool
}

func refuse(status int, code string, err error) *refusal {
	return &refusal{status: status, code: code, err: err}
}

func falseReceipt(err error) *refusal { return refuse(http.StatusBadGateway, "receipt_false", err) }

// An exchange is one request on its way through a [Transport].
type exchange struct {
	*Transport
	req *http.Request
	// api gives the shape of errors, and on a route that has receipts the layout too.
	api *chat.API
	// meta and body are what the receipt must say of the request.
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
	switch reads := req.Method == http.MethodGet || req.Method == ""; {
	case at >= 0 && req.Method == http.MethodPost:
		x.meta = entry.RequestMeta{Method: req.Method, Target: x.api.Path + strings.TrimPrefix(req.URL.RequestURI(), path), Nonce: rand.Text()}
		return x.attested()
	case reads && (strings.HasSuffix(path, "/v1/models") || strings.Contains(path, "/rollcall/receipts/")):
		return x.unattested()
	}
	return x.refused(refuse(http.StatusNotFound, "unknown_route",
		errors.New("no guard attests this method and path, so the request was not sent; check that the base URL has /v1 exactly once"))), nil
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

func (x *exchange) attested() (*http.Response, error) {
	x.body = []byte{}
	if x.req.Body != nil {
		var err error
		if x.body, err = io.ReadAll(io.LimitReader(x.req.Body, MaxBodySize+1)); err != nil {
			return nil, fmt.Errorf("read the request: %w", err)
		}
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

// An accepted response has passed every check, and its receipt is on disk.
type accepted struct {
	outcome                   entry.Outcome
	stream, simulated, logged bool
}

func (x *exchange) accept(status int, header http.Header, received []byte) (*accepted, *refusal) {
	if len(received) > MaxBodySize {
		return nil, refuse(http.StatusBadGateway, "too_large", fmt.Errorf("the response is over the limit of %d bytes", MaxBodySize))
	}
	receipt, r := findReceipt(status, header, received)
	if r != nil {
		return nil, r
	}
	ctx, cancel := context.WithTimeout(x.req.Context(), x.options.LogTimeout)
	defer cancel()
	guard, err := x.log.signer(ctx, receipt)
	if err == nil {
		err = x.keeper.trusts(receipt.Instance)
	}
	if err != nil {
		return nil, refusalOf(err, "log_unavailable")
	}
	stream, err := x.matches(receipt, guard.enrolment.Signers[0], status, received)
	if err != nil {
		return nil, falseReceipt(err)
	}
	kept, err := x.keeper.keep(header.Get(IDHeader), receipt)
	if errors.Is(err, errBadID) {
		return nil, falseReceipt(err)
	} else if err != nil {
		return nil, refuse(http.StatusInternalServerError, "not_kept", fmt.Errorf("its receipt could not be kept: %w", err))
	}
	if x.options.WaitForLog {
		ctx, cancel := context.WithTimeout(x.req.Context(), x.options.LogTimeout)
		defer cancel()
		if err := x.keeper.await(ctx, kept); err != nil {
			return nil, refusalOf(fmt.Errorf("receipt %s: %w", kept.id, err), "not_logged")
		}
	}
	return &accepted{receipt.Record.Outcome, stream, guard.judged.Simulated, x.options.WaitForLog}, nil
}

// refusalOf blames the guard only for what the log has established.
func refusalOf(err error, otherwise string) *refusal {
	switch {
	case isAbout(err, Receipt):
		return falseReceipt(err)
	case isVerdict(err) || isAbout(err, Enrolment):
		return refuse(http.StatusBadGateway, "guard_unapproved", err)
	}
	return refuse(http.StatusGatewayTimeout, otherwise, err)
}

func isStream(header http.Header) bool {
	mediaType, _, _ := mime.ParseMediaType(header.Get("Content-Type"))
	return mediaType == typeStream
}

func findReceipt(status int, header http.Header, received []byte) (receipt *entry.Receipt, r *refusal) {
	var err error
	switch encoded := header.Get(ReceiptHeader); {
	case encoded != "":
		receipt, err = ReadReceipt([]byte(ReceiptHeader + ": " + encoded))
	case isStream(header) && bytes.Contains(received, []byte(entry.ReceiptLinePrefix)):
		_, receipt, err = entry.SplitStream(received)
	default:
		return nil, refuse(http.StatusBadGateway, "receipt_missing", fmt.Errorf(
			"the response (status %d) has no receipt: it did not come from a guard, or its receipt was lost on the way", status))
	}
	if err != nil {
		return nil, falseReceipt(err)
	}
	return receipt, nil
}

// matches checks that a well-signed receipt is for this request and this response.
func (x *exchange) matches(r *entry.Receipt, key entry.PublicKey, status int, received []byte) (stream bool, err error) {
	var rec Record
	if err := rec.readOpenings(r); err != nil {
		return false, err
	}
	switch {
	case r.Record.Kind != entry.Inference:
		return false, fmt.Errorf("the receipt is of the kind %v", r.Record.Kind)
	case rec.Request == nil || rec.Response == nil || slices.ContainsFunc(r.Parts, isSealed):
		return false, errors.New("the receipt lacks a part, or an opening was removed on the way")
	case rec.Request.Nonce != x.meta.Nonce:
		return false, errors.New("the receipt has another nonce: the response is a replay, or a gateway drops the " + nonceHeader + " header")
	case *rec.Request != x.meta:
		return false, errors.New("the guard received another method, path or query than was sent")
	case int(rec.Response.Status) != status:
		return false, fmt.Errorf("the guard answered with status %d, and %d arrived", rec.Response.Status, status)
	}
	_, err = openParts(&entry.Proof{Receipt: r}, key, Bodies{Request: x.body, Response: received})
	return rec.Response.Stream, err
}

// label also replaces the headers that decide how a body is read, since nothing signs them.
func (a *accepted) label(header http.Header, body []byte) {
	switch {
	case a.stream:
		setType(header, typeStream)
	case jsontext.Value(body).IsValid():
		setType(header, typeJSON)
	default:
		setType(header, "text/plain; charset=utf-8")
	}
	header.Set(CheckHeader, "receipt")
	if a.logged {
		header.Set(CheckHeader, "logged")
	}
	header.Set(outcomeHeader, a.outcome.String())
	if a.simulated {
		header.Set(evidenceHeader, "SIMULATED")
	}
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

// refused returns a response that holds nothing of the provider's.
func (x *exchange) refused(r *refusal) *http.Response {
	resp := &http.Response{StatusCode: r.status, Status: fmt.Sprintf("%d %s", r.status, http.StatusText(r.status)),
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1, Header: http.Header{}, Request: x.req}
	resp.Header.Set("Content-Type", typeJSON)
	resp.Header.Set(CheckHeader, "refused")
	resp.Header.Set("X-Should-Retry", strconv.FormatBool(r.retry))
	setBody(resp, x.api.Error(x.report(r)))
	return resp
}

// report logs a refusal, and returns what the caller is told.
func (x *exchange) report(r *refusal) (status int, code, message string) {
	x.options.Logger.Warn("refused", "code", r.code, "error", r.err)
	return r.status, r.code, fmt.Sprintf("Refused by the Rollcall client: %v.", r.err)
}
