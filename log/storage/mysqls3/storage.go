// Package mysqls3 keeps a log in MySQL and an S3 bucket, with Tessera's AWS driver. MySQL orders the leaves of any
// number of front ends. The bucket has the tiles and the witnessed checkpoint, and can be served as it is.
package mysqls3

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/transparency-dev/tessera"
	"github.com/transparency-dev/tessera/storage/aws"

	"github.com/rollcall-log/rollcall/log/internal/engine"
	"github.com/rollcall-log/rollcall/log/storage"
)

const (
	// Tessera stores what it is handed at once in one row, which must fit into one of MySQL's packets.
	maxRowLeaves = 2048
	maxRowSize   = 2 << 20
	// stallAfter is longer than Tessera allows itself for one attempt at writing tiles.
	stallAfter = 15 * time.Second
	drainPoll  = 25 * time.Millisecond
)

// Config says where a log is. The database and the bucket must exist, and Open makes the tables.
type Config struct {
	MySQL storage.Database
	S3    Bucket
}

// parts are the two services, once they are known to be fit for a log.
type parts struct {
	*bucket
	db     *database
	driver tessera.Driver
}

func connect(ctx context.Context, cfg Config) (p parts, err error) {
	engine.Silence()
	secrets := engine.Secrets{string(cfg.MySQL.Password), string(cfg.S3.AccessKey), string(cfg.S3.SecretKey)}
	if p.bucket, err = newBucket(cfg.S3, secrets); err != nil {
		return p, err
	}
	if p.db, err = openMySQL(ctx, cfg.MySQL, secrets); err != nil {
		return p, err
	}
	if err = p.check(ctx); err == nil {
		p.driver, err = aws.New(ctx, aws.Config{
			SDKConfig: &p.sdk, S3Options: p.tesseraOptions, Bucket: cfg.S3.Name,
			DSN: p.db.dsn, MaxOpenConns: maxConnections, MaxIdleConns: maxConnections / 2,
		})
	}
	if err != nil {
		return p, errors.Join(err, p.Close())
	}
	return p, nil
}

func (p parts) Close() error {
	p.http.CloseIdleConnections()
	return p.db.close()
}

type store struct {
	parts
	appender *tessera.Appender
	stop     context.CancelFunc
	// appended is the size that covers this front end's leaves.
	appended atomic.Uint64

	mu sync.Mutex
	// The tree has had stuckAt leaves since stuckSince, with more waiting all the while.
	stuckAt    uint64
	stuckSince time.Time
}

// Open returns the back end. ctx covers only the opening.
func Open(ctx context.Context, cfg Config) (storage.Backend, error) {
	p, err := connect(ctx, cfg)
	if err != nil {
		return nil, err
	}
	if err := p.db.refuseMirrored(ctx, cfg.MySQL.Name); err != nil {
		return nil, errors.Join(err, p.Close())
	}
	s := &store{parts: p}
	ctx, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	if s.appender, _, _, err = tessera.NewAppender(ctx, p.driver, engine.Options(maxRowLeaves)); err != nil {
		return nil, errors.Join(p.secrets.Temporary("start Tessera on MySQL and S3", err), s.Close())
	}
	return s, nil
}

func (s *store) Size(ctx context.Context) (uint64, error) {
	tiled, ordered, err := s.db.sizes(ctx)
	if err != nil {
		return 0, err
	}
	if ordered == fenced {
		return 0, errors.New(`a log is being copied into it; run "rollcall mirror" to its end first`)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if ordered <= tiled || tiled != s.stuckAt || s.stuckSince.IsZero() {
		s.stuckAt, s.stuckSince = tiled, time.Now()
	}
	if time.Since(s.stuckSince) > stallAfter {
		return 0, s.secrets.Temporary("Tessera", fmt.Errorf("%d entries are safe in MySQL, but do not reach the bucket: %s",
			ordered-tiled, engine.IntegrationFailure()))
	}
	return tiled, nil
}

func (s *store) Append(ctx context.Context, leaves [][]byte) ([][]byte, error) {
	for len(leaves) > 0 {
		n, size := 0, 0
		for n < len(leaves) && size+len(leaves[n]) <= maxRowSize {
			n, size = n+1, size+len(leaves[n])
		}
		if unsure, err := s.appendRow(ctx, leaves[:n:n]); err != nil {
			return append(unsure, leaves[n:]...), s.secrets.Temporary("MySQL", err)
		}
		leaves = leaves[n:]
	}
	return nil, nil
}

// appendRow gives up with ctx, which Tessera's futures do not.
func (s *store) appendRow(ctx context.Context, leaves [][]byte) ([][]byte, error) {
	var size uint64
	var unsure [][]byte
	done := make(chan error, 1)
	go func() {
		var err error
		size, unsure, err = engine.Add(ctx, s.appender, leaves)
		done <- err
	}()
	select {
	case err := <-done:
		s.appended.Store(max(s.appended.Load(), size))
		return unsure, err
	case <-ctx.Done():
		return leaves, ctx.Err()
	}
}

func (s *store) Drain(ctx context.Context) error {
	for {
		if size, err := s.Size(ctx); err != nil || size >= s.appended.Load() {
			return err
		}
		time.Sleep(drainPoll)
	}
}

func (s *store) Close() error {
	s.stop()
	return s.parts.Close()
}
