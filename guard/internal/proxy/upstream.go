package proxy

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/rollcall-log/rollcall/internal/chat"
	"github.com/rollcall-log/rollcall/internal/socket"
)

// lingerTime is how long to wait for the end of a stream after its terminator, so that the connection can be reused.
const lingerTime = 20 * time.Millisecond

var (
	// headersUp leaves out Rollcall-Nonce and the client's own marks, by which a provider could pick out probes.
	headersUp = map[string]*regexp.Regexp{
		"Anthropic-Version": regexp.MustCompile(`^[0-9-]{1,32}$`),
		"Anthropic-Beta":    regexp.MustCompile(`^[a-z0-9., -]{1,1000}$`),
	}
	credentialHeaders = []string{"Authorization", "X-Api-Key", "Openai-Organization", "Openai-Project"}
	// headersDown pass only with an error status, and only in forms that have no room for text.
	headersDown = map[string]*regexp.Regexp{
		"Retry-After":    regexp.MustCompile(`^[0-9]{1,5}$`),
		"Retry-After-Ms": regexp.MustCompile(`^[0-9]{1,7}$`),
		"X-Should-Retry": regexp.MustCompile(`^(true|false)$`),
	}
)

// An Upstream is a model's server.
type Upstream struct {
	// URL is its base, without /v1.
	URL       *url.URL
	Transport http.RoundTripper
	// Key, unless empty, is sent in place of the client's credentials: as a bearer token if KeyHeader is empty or
	// Authorization, and otherwise as it is.
	Key, KeyHeader string
	// Anonymous keeps the client's credentials from a server that has no use for them.
	Anonymous bool
}

type upstream struct {
	Upstream
	model    string
	maxBytes int64
}

func (u *upstream) header(client http.Header) http.Header {
	// Asking for gzip ourselves stops the transport from undoing it out of sight of the limit.
	h := http.Header{"Content-Type": {typeJSON}, "Accept-Encoding": {"gzip"}, "User-Agent": {"rollcall-guard"}}
	for name, form := range headersUp {
		if value := strings.Join(client.Values(name), ","); form.MatchString(value) {
			h.Set(name, value)
		}
	}
	switch {
	case u.Anonymous:
	case u.Key == "":
		for _, name := range credentialHeaders {
			if value := client.Get(name); value != "" {
				h.Set(name, value)
			}
		}
	case u.KeyHeader == "" || strings.EqualFold(u.KeyHeader, "Authorization"):
		h.Set("Authorization", "Bearer "+u.Key)
	default:
		h.Set(u.KeyHeader, u.Key)
	}
	return h
}

// ask returns the start of a response with status 200 or an error status, and its body, which the caller must close.
// The text of its errors holds nothing that the upstream sent.
func (u *upstream) ask(ctx context.Context, api *chat.API, client http.Header, request []byte) (*response, *upstreamBody, error) {
	ctx, cancel := context.WithCancel(ctx)
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, u.URL.JoinPath(api.Path).String(), bytes.NewReader(request))
	var answer *http.Response
	if err == nil {
		req.Header = u.header(client)
		// A transport, unlike a client, follows no redirect.
		answer, err = u.Transport.RoundTrip(req) //nolint:bodyclose // by upstreamBody.close
	}
	if err != nil {
		cancel()
		return nil, nil, &transportError{"it could not be reached, or did not answer", err}
	}
	body := &upstreamBody{raw: answer.Body, cancel: cancel}
	resp, err := u.head(answer)
	if err == nil {
		body.content, err = u.decompress(answer)
	}
	if err != nil {
		body.close()
		return nil, nil, err
	}
	return resp, body, nil
}

func (u *upstream) head(answer *http.Response) (*response, error) {
	resp := &response{status: answer.StatusCode}
	switch {
	case resp.status == http.StatusOK:
		return resp, nil
	case resp.status < http.StatusBadRequest || resp.status > 599:
		return nil, errors.New("it answered with a redirect, or another status that is neither 200 nor an error")
	case resp.status == http.StatusUnauthorized && u.Key != "": // such errors quote a part of the key
		return nil, errors.New("it refused the guard's credentials")
	}
	for name, form := range headersDown {
		if value := answer.Header.Get(name); form.MatchString(value) {
			resp.with(name, value)
		}
	}
	return resp, nil
}

func (u *upstream) decompress(answer *http.Response) (io.Reader, error) {
	content := http.MaxBytesReader(nil, answer.Body, u.maxBytes)
	switch strings.ToLower(strings.Join(answer.Header.Values("Content-Encoding"), ",")) {
	case "", "identity":
	case "gzip", "x-gzip":
		unzipped, err := gzip.NewReader(content)
		if err != nil {
			return nil, &transportError{"its response is not the gzip that it claims to be", err}
		}
		content = http.MaxBytesReader(nil, unzipped, u.maxBytes)
	default:
		return nil, errors.New("its response is compressed with something other than gzip")
	}
	return content, nil
}

// An upstreamBody is limited and decompressed, and puts read errors in our own words.
type upstreamBody struct {
	content io.Reader
	raw     io.Closer
	cancel  context.CancelFunc
}

func (b *upstreamBody) close() {
	_ = b.raw.Close()
	b.cancel()
}

// linger reads what follows a stream's last event.
func (b *upstreamBody) linger() {
	defer time.AfterFunc(lingerTime, b.cancel).Stop()
	_, _ = io.Copy(io.Discard, b.content)
}

func (b *upstreamBody) Read(p []byte) (int, error) {
	n, err := b.content.Read(p)
	if err == nil || err == io.EOF {
		return n, err
	}
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return n, fmt.Errorf("its response is over the limit of %d bytes", tooLarge.Limit)
	}
	return n, &transportError{"its response was cut short or damaged", err}
}

// A transportError hides its cause, since HTTP's errors quote the bytes that they could not parse.
type transportError struct {
	text  string
	cause error
}

func (e *transportError) Error() string { return e.text }

// networkCause returns, for the operator, a cause of err that cannot quote a response, or nil.
func networkCause(err error) error {
	if hidden, ok := errors.AsType[*transportError](err); ok {
		return socket.Cause(hidden.cause)
	}
	return nil
}
