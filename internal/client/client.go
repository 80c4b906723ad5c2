// Package client is the local proxy of "rollcall client". It forwards to one provider through a [verify.Transport],
// which does all the checking.
package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"time"

	"github.com/rollcall-log/rollcall/internal/chat"
	"github.com/rollcall-log/rollcall/internal/hostcheck"
	"github.com/rollcall-log/rollcall/internal/socket"
	"github.com/rollcall-log/rollcall/internal/weburl"
	"github.com/rollcall-log/rollcall/verify"
)

// longestExchange stands in for the server's write time-out, which a model may well outlast.
const longestExchange = time.Hour

// errNoResponse stands for the errors of HTTP, which quote what the provider sent.
var errNoResponse = errors.New("it sent no whole HTTP response in time; the client's log has the details")

// ParseURL reads the provider's base URL. A final /v1, as OpenAI's SDKs want it, is dropped.
func ParseURL(text string) (*url.URL, error) {
	u, err := weburl.ParseBare(strings.TrimSpace(text))
	if errors.Is(err, weburl.ErrNotBare) {
		return nil, fmt.Errorf("%w; give the API key to your SDK, as before", err)
	} else if err != nil {
		return nil, err
	}
	u.Path, u.RawPath = strings.TrimSuffix(strings.TrimRight(u.Path, "/"), "/v1"), ""
	return u, nil
}

// Handler forwards to the provider what is addressed to an IP address, to localhost, or to one of the names.
func Handler(provider *url.URL, checker *verify.Transport, names hostcheck.Names, logger *slog.Logger) http.Handler {
	forward := &httputil.ReverseProxy{
		Transport: checker,
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(provider) },
		ErrorLog:  slog.NewLogLogger(logger.Handler(), slog.LevelWarn),
		ErrorHandler: func(w http.ResponseWriter, r *http.Request, err error) {
			if r.Context().Err() == nil {
				logger.Warn("no answer from the provider", "error", err)
			}
			cause := cmp.Or(socket.Cause(err), errNoResponse)
			// An SDK would try again after a network failure, and so it may here.
			writeError(w, r, http.StatusBadGateway, "provider_unreachable", fmt.Sprintf("The Rollcall client got no answer from %s: %v.", provider.Host, cause))
		},
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := names.Admit(r); err != nil {
			writeError(w, r, http.StatusForbidden, "not_local", fmt.Sprintf("Refused by the Rollcall client: %v.", err))
			return
		}
		ctx, cancel := context.WithTimeout(r.Context(), longestExchange)
		defer cancel()
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(longestExchange + time.Minute))
		// No response of a guard switches protocols.
		r = r.Clone(ctx)
		r.Header.Del("Upgrade")
		forward.ServeHTTP(w, r)
	})
}

func writeError(w http.ResponseWriter, r *http.Request, status int, code, message string) {
	api := chat.Completions
	if strings.HasSuffix(r.URL.Path, chat.Messages.Path) {
		api = chat.Messages
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set(verify.CheckHeader, "refused")
	w.WriteHeader(status)
	_, _ = w.Write(api.Error(status, code, message)) // Only the caller's leaving can fail it.
}
