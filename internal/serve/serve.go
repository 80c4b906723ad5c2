// Package serve runs a log and its ingest service on listeners.
package serve

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"path/filepath"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"

	"github.com/rollcall-log/rollcall/ingest"
	"github.com/rollcall-log/rollcall/internal/quota"
	"github.com/rollcall-log/rollcall/internal/secure"
	"github.com/rollcall-log/rollcall/log/server"
)

// A Server is an open log with its ingest service.
type Server struct {
	Log         *server.Log
	ingest      *ingest.Service
	http, admin *http.Server
	grpc        *grpc.Server
	mux         *http.ServeMux
	config      *Config
	logger      *slog.Logger

	// credentials is nil without TLS.
	credentials *secure.Credentials
	// connections is how many an address may have on each listener.
	connections int
	metrics     *prometheus.Registry
	turnedAway  *turnedAway

	serving sync.WaitGroup
	failed  chan error
}

// Open opens the log's storage. It refuses a folder that another writer has.
func Open(ctx context.Context, c *Config, logger *slog.Logger) (*Server, error) {
	credentials, err := c.Access.Open(logger)
	if err != nil {
		return nil, err
	}
	s := &Server{config: c, logger: logger, credentials: credentials, connections: cmp.Or(c.Connections, defaultConnections),
		metrics: prometheus.NewRegistry(), failed: make(chan error, 4)}
	shared, err := c.Storage.Open(ctx, c.Key.Name)
	if err != nil {
		return nil, err
	}
	log, err := server.Open(ctx, server.Config{Dir: filepath.Join(c.Dir, "log"), Storage: shared, Signer: c.Key.Signer, Policy: c.Policy,
		SecondSigner: c.SecondKey, Interval: c.Interval, Refresh: c.Refresh, Logger: logger})
	if err != nil {
		return nil, err
	}
	service, err := ingest.Open(ctx, ingest.Config{Log: log, Policy: c.Policy, IndexDir: filepath.Join(c.Dir, "index"),
		Providers: c.Providers, Verifiers: c.Verifiers, RetiredEnrolmentKeys: c.RetiredEnrolmentKeys,
		ServiceRate: c.ServiceRate, VerifierRate: c.VerifierRate, Logger: logger, Metrics: s.metrics})
	if err != nil {
		return nil, errors.Join(err, log.Close())
	}
	s.mux = readRoutes(log.Handler(), service.Handler(), c.Storage, s.connections)
	s.Log, s.ingest, s.http, s.admin = log, service, HTTP(s.mux, logger), HTTP(s.adminHandler(), logger)
	s.registerMetrics()
	s.grpc = newGRPC(callsPerConnection*s.connections, s.turnedAway.note)
	service.Register(s.grpc)
	return s, nil
}

// protect counts connections before their handshake, which is work that a stranger can ask for.
func (s *Server) protect(l net.Listener, config *tls.Config) net.Listener {
	return secure.Wrap(quota.Listener(l, s.connections, s.turnedAway.note), config)
}

// HTTP returns a server that slow or silent peers cannot hold for ever.
func HTTP(handler http.Handler, logger *slog.Logger) *http.Server {
	return &http.Server{Handler: handler, MaxHeaderBytes: maxHeaderSize,
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: 30 * time.Second, WriteTimeout: 2 * time.Minute, IdleTimeout: 2 * time.Minute,
		ErrorLog: secure.ErrorLog(logger)}
}

// Start serves tiles and proofs on one listener, and ingest on the other, until [Server.Close].
func (s *Server) Start(httpListener, grpcListener net.Listener) {
	s.describe(grpcListener.Addr())
	s.serving.Go(func() { s.failed <- s.http.Serve(s.protect(httpListener, s.credentials.Public())) })
	s.serving.Go(func() { s.failed <- s.grpc.Serve(s.protect(grpcListener, s.credentials.Restricted())) })
	s.serving.Go(func() {
		<-s.ingest.Done()
		s.failed <- s.ingest.Err()
	})
}

// StartAdmin serves health checks and metrics, until [Server.Close].
func (s *Server) StartAdmin(l net.Listener) {
	s.serving.Go(func() { s.failed <- s.admin.Serve(s.protect(l, s.credentials.Public())) })
}

// Ready is closed once witnesses have cosigned what is stored, and entries are accepted.
func (s *Server) Ready() <-chan struct{} { return s.ingest.Ready() }

// Failed receives the error that stopped a part of the server before Close.
func (s *Server) Failed() <-chan error { return s.failed }

// Close stops serving, publishes what was acknowledged if the witnesses answer, and releases the folder.
func (s *Server) Close() error {
	s.grpc.Stop()
	err := errors.Join(s.http.Close(), s.admin.Close(), s.ingest.Close(), s.Log.Close())
	s.serving.Wait()
	return err
}
