// Package ingest is the way into a Rollcall log: the gRPC service rollcall.v1.IngestService, and proofs over HTTP.
//
// It admits whatever is authentic, gaps and contradictions too, since judging is the auditor's job.
// Package client is its counterpart for submitters.
package ingest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"sync"
	"sync/atomic"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc/health"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/quota"
	"github.com/rollcall-log/rollcall/log/server"
	"github.com/rollcall-log/rollcall/policy"
)

var (
	errClosed   = errors.New("the log is shutting down; try again later")
	errStarting = errors.New("the log is starting: it is waiting for its witnesses or reading its entries; try again shortly")
)

// Config describes an ingest service.
type Config struct {
	// Log is where entries go. The caller closes it, after the service.
	Log *server.Log
	// Policy is the log's own. The checkpoints inside nonces and enrolments must open under it.
	Policy *policy.Log
	// IndexDir holds the lookup index, which is rebuilt from the log if it is deleted.
	IndexDir string
	// Providers has the keys that may sign declarations and standalone attestations, by service. Guards may
	// enrol only under the declarations of these keys.
	Providers map[string][]entry.PublicKey
	// Verifiers are the keys that may sign nonces and rulings.
	Verifiers []entry.PublicKey
	// RetiredEnrolmentKeys may no longer sign enrolments or blobs. Guards that have enrolled go on.
	RetiredEnrolmentKeys []entry.PublicKey
	// ServiceRate and VerifierRate are the bytes of new entries that each may add in a second, or 0 for any number.
	ServiceRate, VerifierRate int
	// Logger and Metrics may be nil.
	Logger  *slog.Logger
	Metrics prometheus.Registerer
}

// A Service admits entries to one log. It is safe for concurrent use.
type Service struct {
	cfg    Config
	origin string
	index  *index
	health *health.Server

	// ctx ends on a fatal error or Close. Its cause says which.
	ctx  context.Context
	stop context.CancelCauseFunc

	// view is set, and then ready is closed, when the index has caught up.
	view  atomic.Pointer[view]
	ready chan struct{}

	flights flights
	// parsing and looking give each address its turns.
	parsing, looking *quota.Slots
	answers          answerCounters
	// lookups has a token for each proof being assembled, and leaves has the latest leaves read for them, by index.
	lookups chan struct{}
	leaves  *lru.Cache[uint64, []byte]
	// attached is by the index of the enrolment.
	attached *lru.Cache[uint64, *attached]

	followerDone chan struct{}
	close        func() error
}

// Open starts the service. It does not wait until [Service.Ready]. ctx covers only the opening.
func Open(ctx context.Context, cfg Config) (*Service, error) {
	if cfg.Log == nil || cfg.Policy == nil || cfg.IndexDir == "" {
		return nil, errors.New("ingest needs a log, its policy, and a folder for the index")
	}
	origin, err := cfg.Policy.Origin()
	if err != nil {
		return nil, err
	}
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	s := &Service{
		cfg: cfg, origin: origin, health: health.NewServer(), ready: make(chan struct{}),
		flights: flights{byID: map[entry.Hash]*flight{}, byLeafHash: map[entry.Hash]*gist{},
			services: newPool(servicesBacklog, cfg.ServiceRate), verifiers: newPool(verifiersBacklog, cfg.VerifierRate)},
		parsing: quota.New(runtime.GOMAXPROCS(0)), looking: quota.New(maxLookups / 2),
		lookups: make(chan struct{}, maxLookups), followerDone: make(chan struct{}),
	}
	s.registerMetrics()
	if s.leaves, err = lru.New[uint64, []byte](cachedLeaves); err != nil {
		return nil, err
	}
	if s.attached, err = lru.New[uint64, *attached](cachedInstances); err != nil {
		return nil, err
	}
	if s.index, err = openIndex(cfg.IndexDir); err != nil {
		return nil, err
	}
	s.ctx, s.stop = context.WithCancelCause(context.WithoutCancel(ctx))
	s.close = sync.OnceValue(func() error {
		s.stop(errClosed)
		<-s.followerDone
		return s.index.close()
	})
	s.setServing(false)
	stored := cfg.Log.Size()
	go func() {
		defer close(s.followerDone)
		err := s.follow(stored)
		if errors.Is(err, server.ErrClosed) {
			err = errClosed
		}
		s.health.Shutdown()
		s.stop(err)
	}()
	return s, nil
}

// Ready is closed once a fresh cosigned checkpoint covers all that is stored, and the index has caught up with
// it. Until then duplicates cannot be recognised, so entries are refused as unavailable.
func (s *Service) Ready() <-chan struct{} { return s.ready }

// Done is closed when the service or its log has stopped.
func (s *Service) Done() <-chan struct{} { return s.ctx.Done() }

// Err returns the fatal error that stopped the service or its log, or nil.
func (s *Service) Err() error {
	if err := context.Cause(s.ctx); !errors.Is(err, errClosed) {
		return err
	}
	return nil
}

// Close ends open streams and closes the index. It leaves the log open.
func (s *Service) Close() error { return s.close() }

// available returns nil while the service can answer. Its errors are fit for strangers to read.
func (s *Service) available() error {
	switch {
	case s.ctx.Err() != nil:
		return errClosed
	case s.view.Load() == nil:
		return errStarting
	}
	return nil
}

// trouble reports a storage error, which may name local paths, and returns what a stranger is told of it.
func (s *Service) trouble(ctx context.Context, err error) error {
	if s.ctx.Err() != nil {
		return errClosed
	}
	if ctx.Err() == nil {
		s.cfg.Logger.Error("ingest cannot use its storage", "error", err)
	}
	return fmt.Errorf("the log %q cannot use its storage; try again later, and tell its operator", s.origin)
}

// bound returns a context that also ends when the service does.
func (s *Service) bound(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	release := context.AfterFunc(s.ctx, cancel)
	return ctx, func() { release(); cancel() }
}
