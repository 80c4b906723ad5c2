package log_test

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/internal/testkit/tlstest"
	"github.com/rollcall-log/rollcall/log"
)

func TestASlowOrSilentLogTimesOut(t *testing.T) {
	const ok = "HTTP/1.1 200 OK\r\n"
	usual := log.HTTPClient.Transport.(*http.Transport)
	defer func() { log.HTTPClient.Transport = usual }()
	for _, c := range []struct {
		name, url string
		peer      testkit.Stall
		want      time.Duration
	}{
		{"silent", "http://log.example", testkit.Stall{}, 15 * time.Second},
		{"silent handshake", "https://log.example", testkit.Stall{}, 15 * time.Second},
		{"trickling headers", "http://log.example", testkit.Stall{Opening: ok, Drip: "A: b\r\n"}, 15 * time.Second},
		{"no body", "http://log.example", testkit.Stall{Opening: ok + "\r\n"}, 2 * time.Minute},
		{"trickling body", "http://log.example", testkit.Stall{Opening: ok + "\r\n", Drip: "x"}, 2 * time.Minute},
	} {
		transport := usual.Clone()
		transport.Proxy, transport.DialContext, log.HTTPClient.Transport = nil, c.peer.Dial, transport
		synctest.Test(t, func(t *testing.T) {
			started := time.Now()
			_, err := log.ReadCheckpoint(t.Context(), testkit.Must(log.NewSource(c.url)))
			if took := time.Since(started); !errors.Is(err, log.ErrUnreachable) || took != c.want {
				t.Errorf("%s: got %v after %v", c.name, err, took)
			}
		})
	}
}

func TestALogThatIsJustInTimeIsRead(t *testing.T) {
	const answer, file = 15*time.Second - time.Millisecond, 2*time.Minute - time.Millisecond
	usual, authority := log.HTTPClient.Transport.(*http.Transport), tlstest.New()
	defer func() { log.HTTPClient.Transport = usual }()
	transport := usual.Clone()
	transport.Proxy, transport.TLSClientConfig, log.HTTPClient.Transport = nil, authority.Client(), transport
	transport.DialContext = func(context.Context, string, string) (net.Conn, error) {
		near, far := net.Pipe()
		go func() {
			conn := tls.Server(far, authority.Client(authority.Issue()))
			defer far.Close()
			time.Sleep(answer)
			_, _ = http.ReadRequest(bufio.NewReader(conn))
			time.Sleep(answer)
			_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 4\r\n\r\n")
			time.Sleep(file - 2*answer)
			_, _ = io.WriteString(conn, "late")
		}()
		return near, nil
	}
	synctest.Test(t, func(t *testing.T) {
		started := time.Now()
		data, err := log.ReadCheckpoint(t.Context(), testkit.Must(log.NewSource("https://"+tlstest.Name)))
		if took := time.Since(started); string(data) != "late" || took != file {
			t.Errorf("got %q and %v after %v", data, err, took)
		}
	})
}

func TestTheTimeToConnect(t *testing.T) {
	listener := testkit.Must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	for _, delay := range []time.Duration{14 * time.Second, 16 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			slow := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{ConnectStart: func(_, _ string) { time.Sleep(delay) }})
			conn, err := log.HTTPClient.Transport.(*http.Transport).DialContext(slow, "tcp", listener.Addr().String())
			if err == nil {
				conn.Close()
			}
			if late := delay > 15*time.Second; (err != nil) != late || errors.Is(err, context.DeadlineExceeded) != late {
				t.Errorf("after %v: %v", delay, err)
			}
		})
	}
}
