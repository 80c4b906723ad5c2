package guard

import (
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rollcall-log/rollcall/internal/testkit"
)

func TestConnectingToAServerTimesOut(t *testing.T) {
	for _, name := range []string{"dial", "handshake"} {
		dial := func(ctx context.Context, _ string) (net.Conn, error) {
			if name == "dial" {
				<-ctx.Done()
				return nil, ctx.Err()
			}
			return testkit.Stall{}.Dial(ctx, "", "")
		}
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			if err := get(t.Context(), dial, "https://model.invalid"); err == nil || time.Since(start) != 15*time.Second {
				t.Errorf("%s: after %v: %v", name, time.Since(start), err)
			}
		})
	}
}

func get(ctx context.Context, dial func(context.Context, string) (net.Conn, error), url string) error {
	transport := transportVia(Environment{Dial: dial}, "")
	defer transport.CloseIdleConnections()
	resp, err := transport.RoundTrip(testkit.Must(http.NewRequestWithContext(ctx, http.MethodGet, url, nil)))
	if err != nil {
		return err
	}
	return resp.Body.Close()
}

// head fills the start of an HTTP message up to size bytes.
func head(start string, size int) string {
	start += "\r\nContent-Length: 0\r\nFill: "
	return start + strings.Repeat("a", size-len(start)-4) + "\r\n\r\n"
}

func TestHeadersOfAServerAreLimited(t *testing.T) {
	for size, fits := range map[int]bool{64 << 10: true, 64<<10 + 1: false} {
		synctest.Test(t, func(t *testing.T) {
			peer := testkit.Stall{Opening: head("HTTP/1.1 200 OK", size)}
			err := get(t.Context(), func(ctx context.Context, _ string) (net.Conn, error) { return peer.Dial(ctx, "", "") }, "http://model.invalid")
			if (err == nil) != fits {
				t.Errorf("%d bytes: %v", size, err)
			}
		})
	}
}

// A oneConn is a listener that gives one connection, and then fails.
type oneConn struct{ conn net.Conn }

func (l *oneConn) Accept() (conn net.Conn, err error) {
	if conn, l.conn = l.conn, nil; conn == nil {
		return nil, net.ErrClosed
	}
	return conn, nil
}

func (*oneConn) Close() error   { return nil }
func (*oneConn) Addr() net.Addr { return &net.UnixAddr{} }

func TestHeadersOfAClientAreLimited(t *testing.T) {
	const start = "GET / HTTP/1.1\r\nHost: guard\r\nConnection: close"
	for _, c := range []struct {
		size   int
		takes  time.Duration
		served bool
	}{{68 << 10, 0, true}, {68<<10 + 1, 0, false}, {100, 10*time.Second - 1, true}, {100, 10*time.Second + 1, false}} {
		synctest.Test(t, func(t *testing.T) {
			near, far := net.Pipe()
			defer near.Close()
			served, request := false, head(start, c.size)
			server := newServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { served = true }), slog.New(slog.DiscardHandler))
			_ = server.Serve(&oneConn{far})
			go func() {
				_, _ = io.WriteString(near, request[:10])
				time.Sleep(c.takes)
				_, _ = io.WriteString(near, request[10:])
			}()
			answer, _ := io.ReadAll(near)
			time.Sleep(time.Minute) // for both ends to finish
			if served != c.served {
				t.Errorf("%d bytes in %v gave %q", c.size, c.takes, answer)
			}
		})
	}
}

func TestTimeToReadEvidenceOrAnAdminPage(t *testing.T) {
	for path, limit := range map[string]time.Duration{tlsEvidencePath: time.Minute, "/livez": 10 * time.Second} {
		for takes, inTime := range map[time.Duration]bool{limit - 1: true, limit + 1: false} {
			synctest.Test(t, func(t *testing.T) {
				g := &Guard{metrics: newMetrics(), env: Environment{Logger: slog.New(slog.DiscardHandler)},
					identity: &identity{keyPEM: []byte("key"), attest: func() ([]byte, error) { return []byte("evidence"), nil }}}
				server := g.adminServer()
				if path == tlsEvidencePath {
					server = g.publicServer()
				}
				near, far := net.Pipe()
				defer near.Close()
				_ = server.Serve(&oneConn{far})
				_, _ = io.WriteString(near, head("GET "+path+" HTTP/1.1\r\nHost: guard", 100))
				time.Sleep(takes)
				start := time.Now()
				answer, _ := io.ReadAll(near)
				if strings.HasPrefix(string(answer), "HTTP/1.1 200") != inTime || (inTime && time.Since(start) != 2*time.Minute) {
					t.Errorf("%s after %v gave %q, and was then idle for %v", path, takes, answer, time.Since(start))
				}
			})
		}
	}
}
