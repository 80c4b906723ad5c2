// Package server is the write side of a log. It stores leaves, has witnesses cosign its checkpoints, and serves
// both as C2SP tiles. It accepts any bytes: what may be logged is for package ingest to say.
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/mod/sumdb/note"

	"github.com/rollcall-log/rollcall/internal/about"
	"github.com/rollcall-log/rollcall/log"
	"github.com/rollcall-log/rollcall/log/storage"
	"github.com/rollcall-log/rollcall/policy"
)

const (
	defaultInterval = 100 * time.Millisecond
	defaultRefresh  = time.Minute
	// closeTimeout is how long Close waits for witnesses.
	closeTimeout = 2 * time.Second
	// drainTimeout is how long it waits before that for shared storage to give the last leaves their tiles.
	drainTimeout = 5 * time.Second
)

// ErrClosed means that the log has been closed.
var ErrClosed = errors.New("the log is closed")

// Config describes a log.
type Config struct {
	// Dir holds the log, and is made if need be. It can be read as a static C2SP log at any time.
	Dir string
	// Storage, if set, holds the log instead, and may be shared with other front ends. The log closes it, even if
	// Open fails.
	Storage storage.Backend
	// Signer is the log's key. Its name is the log's origin.
	Signer note.Signer
	// SecondSigner, if set, signs every checkpoint too, so that the log can change its key while others still know
	// only one of the two.
	SecondSigner note.Signer
	// Policy lists those keys, the witnesses with their URLs, and the quorum.
	Policy *policy.Log
	// Interval is the least time between checkpoints. The default is 100 ms.
	Interval time.Duration
	// Refresh is how often an idle log has its checkpoint cosigned again. The default is a minute.
	Refresh time.Duration
	// Logger gets reports of failing witnesses. Nil discards them.
	Logger *slog.Logger
}

// Published is a checkpoint that met the quorum and is stored, with the tree that it commits to.
type Published struct {
	Checkpoint *policy.Checkpoint
	Tree       *log.Tree

	superseded chan struct{}
}

// A Log is the one writer of a folder, or one front end of shared storage. It is safe for concurrent use.
type Log struct {
	cfg    Config
	store  storage.Backend
	shared bool

	// ctx ends on a fatal error, or at the end of Close. Its cause says which.
	ctx  context.Context
	stop context.CancelCauseFunc

	queue queue
	// size counts the leaves that have their tiles. Whoever changes it or served signals news to the publisher.
	size atomic.Uint64
	news chan struct{}

	// served is the stored checkpoint, which may be an earlier run's. newest is this run's; once it is set,
	// started is closed.
	served  atomic.Pointer[policy.Checkpoint]
	newest  atomic.Pointer[Published]
	started chan struct{}

	reads   sharedRead
	contact contact

	closing, writerDone, publisherDone, watcherDone chan struct{}
	close                                           func() error
}

// Open starts a log, or resumes the one that is stored. It does not wait for witnesses, but nothing is added until a
// quorum of them has cosigned what is stored. ctx covers only the opening.
func Open(ctx context.Context, cfg Config) (*Log, error) {
	return open(ctx, cfg, openPOSIX)
}

func open(ctx context.Context, cfg Config, openFolder func(context.Context, string) (storage.Backend, error)) (_ *Log, err error) {
	store, name := cfg.Storage, "the log in its shared storage"
	defer func() {
		if err != nil && store != nil {
			err = errors.Join(err, store.Close())
		}
	}()
	if cfg.Signer == nil || cfg.Policy == nil {
		return nil, errors.New("a log needs a key and a log policy")
	}
	if cfg.Interval < 0 || cfg.Refresh < 0 {
		return nil, errors.New("a log's checkpoint interval and refresh time cannot be negative")
	}
	cfg.Interval, cfg.Refresh = cmp.Or(cfg.Interval, defaultInterval), cmp.Or(cfg.Refresh, defaultRefresh)
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	if err := checkKey(cfg); err != nil {
		return nil, err
	}
	witnesses, err := newWitnesses(cfg.Policy)
	if err != nil {
		return nil, err
	}
	if store == nil {
		if store, err = openFolder(ctx, cfg.Dir); err != nil {
			return nil, err
		}
		name = "the log in " + cfg.Dir
	}
	l := &Log{
		cfg: cfg, store: store, shared: cfg.Storage != nil, queue: newQueue(), contact: contact{lost: make(chan struct{})},
		news: make(chan struct{}, 1), started: make(chan struct{}), closing: make(chan struct{}),
		writerDone: make(chan struct{}), publisherDone: make(chan struct{}), watcherDone: make(chan struct{}),
	}
	first, err := l.resume(ctx)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	l.queue.end = l.size.Load()
	l.ctx, l.stop = context.WithCancelCause(context.WithoutCancel(ctx))
	l.close = sync.OnceValue(l.shutDown)
	go l.write()
	go l.publish(witnesses, first, l.served.Load())
	if l.shared {
		go l.watch()
	} else {
		close(l.watcherDone)
	}
	return l, nil
}

// Next returns the newest checkpoint published since Open, waiting until there is one other than after, which
// may be nil. The first covers all that was stored before Open. A later one may have the same tree, with fresher
// or more cosignatures.
func (l *Log) Next(ctx context.Context, after *Published) (*Published, error) {
	changed := l.started
	if after != nil {
		changed = after.superseded
	}
	select {
	case <-changed:
	case <-ctx.Done():
	case <-l.ctx.Done():
	}
	if newest := l.newest.Load(); newest != after {
		return newest, nil
	}
	return nil, cmp.Or(context.Cause(l.ctx), ctx.Err())
}

// Describe stores a small file that says what the log is, so that those who read the storage itself find it.
func (l *Log) Describe(ctx context.Context, description []byte) error {
	return l.store.Update(ctx, about.Path, func([]byte) ([]byte, error) { return description, nil })
}

// Size returns how many leaves are known to be durable and have their tiles, published or not.
func (l *Log) Size() uint64 { return l.size.Load() }

// Done is closed when the log has stopped writing, through a fatal error or Close.
func (l *Log) Done() <-chan struct{} { return l.ctx.Done() }

// Err returns the fatal error that stopped the log, or nil.
func (l *Log) Err() error {
	if err := context.Cause(l.ctx); !errors.Is(err, ErrClosed) {
		return err
	}
	return nil
}

// Close stores the leaves that are queued, gives the witnesses two seconds to cosign them, and releases the
// storage. What they do not cosign in time is published after the next Open.
func (l *Log) Close() error { return l.close() }

func (l *Log) shutDown() error {
	close(l.closing)
	if l.shared {
		// The writer would wait for ever for storage that is down.
		defer time.AfterFunc(drainTimeout+closeTimeout, func() { l.stop(ErrClosed) }).Stop()
	}
	<-l.writerDone
	select {
	case <-l.publisherDone:
	case <-time.After(closeTimeout):
		l.cfg.Logger.Warn("the newest entries are stored but not yet cosigned; the next start will publish them")
	}
	l.stop(ErrClosed)
	<-l.publisherDone
	<-l.watcherDone
	return l.store.Close()
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// signal leaves a token in a channel with room for one.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
