package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"github.com/rollcall-log/rollcall/internal/secure"
	"github.com/rollcall-log/rollcall/internal/serve"
)

// listenFlags say where a command listens, and with what protection.
type listenFlags struct {
	address string
	secure.Settings
}

func (f *listenFlags) add(c *cobra.Command, fallback string) {
	c.Flags().StringVar(&f.address, "listen", fallback, "the `address` to listen on")
	c.Flags().StringVar(&f.Certificate, "tls-certificate", "", "serve TLS, with the chain in this PEM `file`")
	c.Flags().StringVar(&f.Key, "tls-key", "", "the PEM `file` of that certificate's key")
	c.Flags().BoolVar(&f.AllowPlaintext, "allow-plaintext", false, "listen beyond loopback without TLS")
}

func (f *listenFlags) check() error {
	switch {
	case (f.Certificate == "") != (f.Key == ""):
		return errors.New("give both --tls-certificate and --tls-key; they may name one file")
	case !f.Allow(f.address):
		return fmt.Errorf("--listen %q is beyond loopback and has no TLS; give --tls-certificate and --tls-key, "+
			"or --allow-plaintext if the network is private or a proxy in front ends TLS", f.address)
	}
	return nil
}

// open returns the listener and its URL.
func (f *listenFlags) open(logger *slog.Logger) (l net.Listener, url string, err error) {
	if err := f.check(); err != nil {
		return nil, "", err
	}
	config, err := f.Config(logger)
	if err != nil {
		return nil, "", err
	}
	if l, err = listen(f.address); err != nil {
		return nil, "", err
	}
	return secure.Wrap(l, config), f.Scheme() + l.Addr().String(), nil
}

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
