package verify

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/log"
	"github.com/rollcall-log/rollcall/policy"
)

const followInterval = 5 * time.Second

// A logView is what a [Transport] knows of the log. It follows the whole log only if the policy has rulers.
type logView struct {
	policy  *policy.Policy
	service string
	maxAge  time.Duration
	folder  folder
	logger  *slog.Logger
	now     func() time.Time

	// finding keeps the first responses of a new guard from all looking for it.
	finding   lock
	instances *lru.Cache[entry.Hash, *assessed]
	checker   *Checker

	reading lock
	reader  *Recent                // held by reading
	recent  atomic.Pointer[Recent] // the last whole read, or nil
	fork    atomic.Pointer[Error]  // set for good once the log has shown two histories
	failing bool                   // only for follow
}

func newLogView(o TransportOptions, f folder, now func() time.Time) (*logView, error) {
	v := &logView{policy: o.Policy, service: o.Service, maxAge: o.MaxLogAge, folder: f, logger: o.Logger, now: now,
		finding: newLock(), instances: newInstanceCache[*assessed](), reading: newLock(), reader: newRecent(o.Policy)}
	v.checker = v.reader.checker
	fork, err := f.readFork()
	v.fork.Store(fork)
	return v, err
}

func (v *logView) hasRulers() bool { return len(v.policy.Rulers) > 0 }

// readLog calls try with the log's location, and again with its mirror's if the log cannot be reached.
func readLog(p *policy.Policy, try func(location string) error) error {
	err := try(p.URL)
	if !errors.Is(err, log.ErrUnreachable) || p.Mirror == "" {
		return err
	}
	if _, missing := log.NewSource(p.Mirror); missing != nil {
		return err
	}
	return try(p.Mirror)
}

// follow is one step of keeping up with the log's rulings.
func (v *logView) follow(ctx context.Context) {
	if !v.hasRulers() {
		return
	}
	_, err := v.readUntil(ctx, func(*Recent) bool { return false })
	if err != nil && !v.failing && ctx.Err() == nil {
		v.logger.Warn("cannot read the log's rulings", "error", err)
	}
	v.failing = err != nil
}

// readUntil returns the last read if that is enough, and otherwise reads what the log has gained.
func (v *logView) readUntil(ctx context.Context, enough func(*Recent) bool) (*Recent, error) {
	if r := v.recent.Load(); r != nil && enough(r) {
		return r, nil
	}
	if err := v.reading.acquire(ctx); err != nil {
		return nil, fmt.Errorf("the log is still being read: %w", err)
	}
	defer v.reading.release()
	if r := v.recent.Load(); r != nil && enough(r) {
		return r, nil
	}
	err := readLog(v.policy, func(location string) error { return v.reader.advance(ctx, location) })
	if fork, ok := errors.AsType[*Error](err); ok && fork.Subject == SplitView && v.fork.CompareAndSwap(nil, fork) {
		v.logger.Error("finding", "code", SplitView, "detail", errors.Join(fork.Err, v.folder.writeFork(fork)))
	}
	if err != nil {
		return nil, err
	}
	r := v.reader.clone()
	v.recent.Store(r)
	return r, nil
}

func (v *logView) isFresh(r *Recent) bool { return v.now().Sub(r.Time()) <= v.maxAge }

// ready fails if a revocation could have gone unseen for too long.
func (v *logView) ready(ctx context.Context) error {
	if fork := v.fork.Load(); fork != nil {
		return failed(SplitView, "the log has shown two histories; see %s", v.folder.forkFile())
	}
	if !v.hasRulers() {
		return nil
	}
	r, err := v.readUntil(ctx, v.isFresh)
	if err != nil {
		return fmt.Errorf("revocations cannot be ruled out: %w", err)
	}
	if !v.isFresh(r) {
		return fmt.Errorf("revocations cannot be ruled out: the log's newest checkpoint, of %s, is over %v old by this machine's clock", stamp(r.Time()), v.maxAge)
	}
	return nil
}

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }
