package guard

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/rollcall-log/rollcall/internal/yamlfile"
)

const (
	// connectTimeout is for the dial, and again for the TLS handshake. Go lets both outlive their request, so without
	// it a silent server would keep a connection open for every request that gave up on it.
	connectTimeout = 15 * time.Second
	maxHeaderBytes = 64 << 10
)

// A server is where a model or a hook is asked. None of this is declared but the model.
type server struct {
	// model is nil for a hook without one. If it is measured, the rest is empty.
	model    *model
	url      *url.URL
	via, key string
}

// dialled returns the address that the guard connects to, or "" if it has none.
func (s server) dialled() string {
	if s.via != "" || s.url == nil {
		return s.via
	}
	return net.JoinHostPort(s.url.Hostname(), cmp.Or(s.url.Port(), map[string]string{"http": "80", "https": "443"}[s.url.Scheme]))
}

// keyFile does not take an empty value for none, which would send the client's credentials on.
func (c *Config) keyFile(v yamlfile.Value, key string) string {
	if !v.Has(key) {
		return ""
	}
	return c.secret(v.Need(key))
}

// transportVia dials via, unless that is empty, whatever the URL. The URL still gives the Host header and the name
// in a certificate.
func transportVia(env Environment, via string) *http.Transport {
	return &http.Transport{
		DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
			ctx, cancel := context.WithTimeout(ctx, connectTimeout)
			defer cancel()
			return env.Dial(ctx, cmp.Or(via, address))
		},
		TLSHandshakeTimeout: connectTimeout, MaxResponseHeaderBytes: maxHeaderBytes,
		ForceAttemptHTTP2: true, MaxIdleConnsPerHost: 256, IdleConnTimeout: time.Minute,
	}
}
