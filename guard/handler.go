package guard

import (
	"cmp"
	"context"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/guard/internal/proxy"
)

// A handler is the guard's public side.
type handler struct{ http.Handler }

func (c *Config) newHandler(d *entry.Declaration, env Environment, r proxy.Roll, logger *slog.Logger) (*handler, error) {
	h, err := proxy.New(proxy.Options{Config: c.proxy, Declaration: d, Upstream: c.upstream,
		Transport: transportVia(env, c.UpstreamVia), Roll: r, Logger: logger})
	if err != nil {
		return nil, err
	}
	return &handler{h}, nil
}

// transportVia dials via, unless that is empty, whatever the URL. The URL still gives the Host header and the name
// in a certificate.
func transportVia(env Environment, via string) *http.Transport {
	return &http.Transport{
		DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
			return env.Dial(ctx, cmp.Or(via, address))
		},
		ForceAttemptHTTP2: true, MaxIdleConnsPerHost: 256, IdleConnTimeout: time.Minute, MaxResponseHeaderBytes: 64 << 10,
	}
}
