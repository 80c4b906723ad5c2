// Package trillian keeps a log in a Trillian tree, which any number of front ends can share.
//
// Trillian orders and holds the leaves. It has neither tiles nor checkpoints, so the front ends keep those in three
// tables of PostgreSQL: they hash the leaves themselves, and store the tiles only if the root is Trillian's.
// Bundles are not stored twice, but put together from Trillian's leaves when they are read.
package trillian

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/google/trillian"
	"github.com/google/trillian/client"
	"github.com/google/trillian/types"
	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/transparency-dev/merkle/rfc6962"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/log/internal/engine"
	"github.com/rollcall-log/rollcall/log/internal/tile"
	"github.com/rollcall-log/rollcall/log/storage"
)

const (
	callTimeout = 10 * time.Second
	// maxReplySize has room for the largest bundle.
	maxReplySize = 2 * tile.Width * entry.MaxSize
	// Trillian takes one leaf a call, and each call holds one of its database's connections.
	parallelCalls = 16
	// stallAfter is how long leaves may wait for Trillian's signer before that is reported.
	stallAfter = 15 * time.Second
)

// Config says where a log is. Open makes the tables.
type Config struct {
	// Origin is the log's name. Logs with different names may share the tables.
	Origin string
	// Address is the HOST:PORT of Trillian's log server, and TLS is nil to reach it in the clear.
	Address string
	TLS     *tls.Config
	// TreeID names a tree of the type LOG. If it is 0, the first front end makes one.
	TreeID     int64
	PostgreSQL storage.Database
}

type store struct {
	*database
	conn *grpc.ClientConn
	rpc  trillian.TrillianLogClient
	// tree is for the calls that need no trusted root.
	tree *client.LogClient

	// growing is held while tiles are made, which only one caller need do.
	growing sync.Mutex
	// bundles has the checked leaves of the bundles last read, by index. The newest is asked for again and again.
	bundles *lru.Cache[uint64, [][]byte]
	// readers has a token for each bundle that is held for a reader.
	readers chan struct{}

	mu sync.Mutex
	// tail is the leaves that were queued last. The tree has not grown since waitingSince, unless that is zero.
	tail         [][]byte
	waitingSince time.Time
	size         uint64
}

// Open returns the back end. ctx covers only the opening.
func Open(ctx context.Context, cfg Config) (storage.Backend, error) {
	if cfg.Origin == "" || cfg.Address == "" {
		return nil, errors.New("a log in Trillian needs its origin and the log server's address")
	}
	engine.Silence()
	security := insecure.NewCredentials()
	if cfg.TLS != nil {
		security = credentials.NewTLS(cfg.TLS)
	}
	conn, err := grpc.NewClient("passthrough:///"+cfg.Address, grpc.WithTransportCredentials(security), grpc.WithNoProxy(),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxReplySize)), grpc.WithUnaryInterceptor(withTimeout),
		grpc.WithConnectParams(grpc.ConnectParams{MinConnectTimeout: callTimeout,
			Backoff: backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1.5, Jitter: 0.2, MaxDelay: time.Second}}))
	if err != nil {
		return nil, fmt.Errorf("the address of Trillian: %w", err)
	}
	s := &store{conn: conn, rpc: trillian.NewTrillianLogClient(conn), readers: make(chan struct{}, maxReaders)}
	s.bundles, _ = lru.New[uint64, [][]byte](cachedBundles) // It fails only for a size below 1.
	if s.database, err = openPostgreSQL(ctx, cfg.PostgreSQL); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	if err := s.findTree(ctx, cfg); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func withTimeout(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, call grpc.UnaryInvoker, options ...grpc.CallOption) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return call(ctx, method, request, reply, conn, options...)
}

// Append may be repeated freely: Trillian logs a leaf once, however often it is queued.
func (s *store) Append(ctx context.Context, leaves [][]byte) (unsure [][]byte, failure error) {
	var wg sync.WaitGroup
	var queued [][]byte
	slots := make(chan struct{}, parallelCalls)
	for _, leaf := range leaves {
		slots <- struct{}{}
		wg.Go(func() {
			defer func() { <-slots }()
			s.mu.Lock()
			err := failure
			s.mu.Unlock()
			if err == nil {
				err = s.tree.QueueLeaf(ctx, leaf)
			}
			s.mu.Lock()
			defer s.mu.Unlock()
			if err != nil {
				unsure, failure = append(unsure, leaf), err
			} else {
				queued = append(queued, leaf)
			}
		})
	}
	wg.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	// The signer goes by the time of arrival, so the last to arrive is among the last to be answered.
	s.tail = append(s.tail, queued...)
	s.tail = append([][]byte(nil), s.tail[max(0, len(s.tail)-parallelCalls):]...)
	if s.waitingSince.IsZero() && len(queued) > 0 {
		s.waitingSince = time.Now()
	}
	return unsure, s.secrets.Temporary("Trillian", failure)
}

// awaitTail returns the size of a tree that has the last leaves.
func (s *store) awaitTail(ctx context.Context) (uint64, error) {
	s.mu.Lock()
	tail := s.tail
	s.mu.Unlock()
	tree := s.trusting(entry.Head{})
	for _, leaf := range tail {
		if err := tree.WaitForInclusion(ctx, leaf); err != nil {
			return 0, s.secrets.Temporary("Trillian has queued entries that it does not add to the tree; check that its signer runs", err)
		}
	}
	return tree.GetRoot().TreeSize, nil
}

func (s *store) Drain(ctx context.Context) error {
	want, err := s.awaitTail(ctx)
	for size := uint64(0); err == nil && size < want; {
		size, err = s.grow(ctx)
	}
	return err
}

func (s *store) Size(ctx context.Context) (uint64, error) {
	size, err := s.grow(ctx)
	if err != nil {
		return 0, err
	}
	s.mu.Lock()
	if size > s.size {
		s.size, s.waitingSince = size, time.Time{}
	}
	since := s.waitingSince
	s.mu.Unlock()
	if since.IsZero() || time.Since(since) < stallAfter {
		return size, nil
	}
	// The leaves may have been in the tree all along.
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if _, err := s.awaitTail(ctx); err != nil {
		return 0, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.waitingSince = time.Time{}
	return size, nil
}

// trusting returns a client that accepts only roots which extend a head.
func (s *store) trusting(head entry.Head) *client.LogClient {
	return client.New(s.id, s.rpc, client.NewLogVerifier(rfc6962.DefaultHasher), types.LogRootV1{TreeSize: head.Size, RootHash: head.Root[:]})
}

func (s *store) Close() error {
	s.pool.Close()
	return s.conn.Close()
}
