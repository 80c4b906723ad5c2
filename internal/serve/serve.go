// Package serve runs a log and its ingest service on listeners.
package serve

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"path/filepath"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/ingest"
	"github.com/rollcall-log/rollcall/internal/dial"
	"github.com/rollcall-log/rollcall/log/server"
)

// maxMessageSize leaves room for an oversized entry to get a refusal that names the limit.
const maxMessageSize = 2 * entry.MaxSize

// A Server is an open log with its ingest service.
type Server struct {
	Log    *server.Log
	ingest *ingest.Service
	http   *http.Server
	grpc   *grpc.Server
	mux    *http.ServeMux
	config *Config
	logger *slog.Logger

	serving sync.WaitGroup
	failed  chan error
}

// Open opens the log's storage. It refuses a folder that another writer has.
func Open(ctx context.Context, c *Config, logger *slog.Logger) (*Server, error) {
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
		Providers: c.Providers, Verifiers: c.Verifiers, RetiredEnrolmentKeys: c.RetiredEnrolmentKeys, Logger: logger})
	if err != nil {
		return nil, errors.Join(err, log.Close())
	}
	mux := http.NewServeMux()
	mux.Handle("/", log.Handler())
	mux.Handle("/proof/", service.Handler())
	s := &Server{Log: log, ingest: service, http: HTTP(mux, logger), mux: mux, config: c, logger: logger, failed: make(chan error, 3)}
	s.grpc = grpc.NewServer(grpc.MaxRecvMsgSize(maxMessageSize), grpc.MaxConcurrentStreams(64),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: dial.PingInterval / 2}),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: time.Minute}))
	service.Register(s.grpc)
	return s, nil
}

// HTTP returns a server that slow or silent peers cannot hold for ever.
func HTTP(handler http.Handler, logger *slog.Logger) *http.Server {
	return &http.Server{Handler: handler, MaxHeaderBytes: 64 << 10,
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: 30 * time.Second, WriteTimeout: 2 * time.Minute, IdleTimeout: 2 * time.Minute,
		ErrorLog: slog.NewLogLogger(logger.Handler(), slog.LevelWarn)}
}

// Start serves tiles and proofs on one listener, and ingest on the other, until [Server.Close].
func (s *Server) Start(httpListener, grpcListener net.Listener) {
	s.describe(grpcListener.Addr())
	s.serving.Go(func() { s.failed <- s.http.Serve(httpListener) })
	s.serving.Go(func() { s.failed <- s.grpc.Serve(grpcListener) })
	s.serving.Go(func() {
		<-s.ingest.Done()
		s.failed <- s.ingest.Err()
	})
}

// Ready is closed once witnesses have cosigned what is stored, and entries are accepted.
func (s *Server) Ready() <-chan struct{} { return s.ingest.Ready() }

// Failed receives the error that stopped a part of the server before Close.
func (s *Server) Failed() <-chan error { return s.failed }

// Close stops serving, publishes what was acknowledged if the witnesses answer, and releases the folder.
func (s *Server) Close() error {
	s.grpc.Stop()
	err := errors.Join(s.http.Close(), s.ingest.Close(), s.Log.Close())
	s.serving.Wait()
	return err
}
