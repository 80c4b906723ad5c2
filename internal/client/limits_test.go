package client_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rollcall-log/rollcall/internal/client"
	"github.com/rollcall-log/rollcall/internal/serve"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/verify"
)

// A slowProvider refuses every request, after so long.
type slowProvider time.Duration

func (d slowProvider) RoundTrip(req *http.Request) (*http.Response, error) {
	select {
	case <-time.After(time.Duration(d)):
		return &http.Response{StatusCode: http.StatusTeapot, Header: http.Header{}, Body: http.NoBody}, nil
	case <-req.Context().Done():
		return nil, req.Context().Err()
	}
}

// A pipeListener accepts the connections that are sent to it.
type pipeListener chan net.Conn

func (l pipeListener) Addr() net.Addr { return &net.UnixAddr{} }
func (l pipeListener) Close() error   { close(l); return nil }
func (l pipeListener) Accept() (net.Conn, error) {
	if conn, ok := <-l; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}

// statusOf sends the head of a request to the proxy, and after a pause its body of one byte. The clock is the test's.
func statusOf(t *testing.T, head string, pause time.Duration, provider slowProvider) (status int) {
	o := withoutLog(t)
	o.Base, o.Logger = provider, quiet
	synctest.Test(t, func(t *testing.T) {
		checker := testkit.Must(verify.NewTransport(o))
		defer checker.Close()
		server, l := serve.HTTP(client.Handler(testkit.Must(client.ParseURL("http://provider.example")), checker, nil, quiet), quiet), make(pipeListener)
		go func() { _ = server.Serve(l) }()
		ours, theirs := net.Pipe()
		l <- theirs
		go func() {
			_, _ = io.WriteString(ours, head)
			time.Sleep(pause)
			_, _ = io.WriteString(ours, " ")
		}()
		resp, err := http.ReadResponse(bufio.NewReader(ours), nil)
		if err != nil {
			t.Fatal(err)
		}
		status = resp.StatusCode
		ours.Close()
		resp.Body.Close()
		server.Close()
		time.Sleep(time.Hour) // Whatever still waits ends.
	})
	return status
}

// padded fills the one %s of a message's head, so that it has this size.
func padded(head string, size int) string {
	return fmt.Sprintf(head, strings.Repeat("a", size-len(head)+len("%s")))
}

func TestRequestsAtTheirLimits(t *testing.T) {
	const head = "POST /v1/messages HTTP/1.1\r\nHost: localhost\r\nContent-Length: 1\r\nPad: %s\r\n\r\n"
	const tick, passed = time.Millisecond, http.StatusTeapot
	for name, c := range map[string]struct {
		size          int
		pause, answer time.Duration
		want          int
	}{
		// Package http allows 4 KiB more than it is told.
		"the largest headers": {68 << 10, 0, 0, passed},
		"larger ones":         {68<<10 + 1, 0, 0, http.StatusRequestHeaderFieldsTooLarge},
		"the slowest sender":  {100, 30*time.Second - tick, 0, passed},
		"a slower one":        {100, 30*time.Second + tick, 0, http.StatusBadGateway},
		"the longest answer":  {100, 0, time.Hour - tick, passed},
		"a longer one":        {100, 0, time.Hour + tick, http.StatusBadGateway},
	} {
		if got := statusOf(t, padded(head, c.size), c.pause, slowProvider(c.answer)); got != c.want {
			t.Errorf("%s: got status %d, want %d", name, got, c.want)
		}
	}
}

func TestHeadersOfAResponseAtTheirLimit(t *testing.T) {
	for size, passes := range map[int]bool{128 << 10: true, 128<<10 + 1: false} {
		provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
				_, _ = io.WriteString(conn, padded("HTTP/1.1 204 No Content\r\nPad: %s\r\n\r\n", size))
				conn.Close()
			}
		}))
		resp, err := testkit.Must(client.Network("")).RoundTrip(testkit.Must(http.NewRequestWithContext(t.Context(), http.MethodGet, provider.URL, nil)))
		if err == nil {
			resp.Body.Close()
		}
		if (err == nil) != passes {
			t.Errorf("%d bytes: got %v", size, err)
		}
		provider.Close()
	}
}
