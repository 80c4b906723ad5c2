package modelserver

import (
	"context"
	"errors"
	"net"
	"net/http"
	"syscall"

	"github.com/rollcall-log/rollcall/internal/sleep"
)

// A socketTransport is the path of a server's Unix socket. It makes a connection for each request: a server may close an
// idle one just as a request goes out, and a new one costs next to nothing.
type socketTransport string

func (path socketTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	// The context that a transport dials with outlives the request, and the wait for a stuck server must not.
	dial := func(context.Context, string, string) (net.Conn, error) { return path.dial(request.Context()) }
	transport := &http.Transport{DialContext: dial, DisableKeepAlives: true, DisableCompression: true, MaxResponseHeaderBytes: 64 << 10}
	return transport.RoundTrip(request)
}

func (path socketTransport) dial(ctx context.Context) (net.Conn, error) {
	for {
		// Where TCP would wait for room in the server's backlog, a Unix socket fails at once.
		conn, err := new(net.Dialer).DialContext(ctx, "unix", string(path))
		if !errors.Is(err, syscall.EAGAIN) {
			return conn, err
		}
		if !sleep.For(ctx, pollInterval) {
			return nil, ctx.Err()
		}
	}
}
