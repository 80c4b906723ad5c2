package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/rollcall-log/rollcall/internal/serve"
)

func listen(address string) (net.Listener, error) {
	l, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w; give a free HOST:PORT, or port 0 for any", err)
	}
	return l, nil
}

// serveUntilStopped serves HTTP until ctx ends, and then gives open requests a moment to finish.
func serveUntilStopped(ctx context.Context, l net.Listener, handler http.Handler, logger *slog.Logger) error {
	return serveAndDrain(ctx, l, handler, logger, 2*time.Second)
}

func serveAndDrain(ctx context.Context, l net.Listener, handler http.Handler, logger *slog.Logger, drain time.Duration) (err error) {
	server, failed := serve.HTTP(handler, logger), make(chan error, 1)
	go func() { failed <- server.Serve(l) }()
	select {
	case err = <-failed:
	case <-ctx.Done():
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), drain)
		defer cancel()
		_ = server.Shutdown(ctx) // Close cuts off whoever is slower.
	}
	return failure(errors.Join(err, server.Close()))
}
