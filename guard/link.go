package guard

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/guard/internal/roll"
	"github.com/rollcall-log/rollcall/internal/sleep"
	rollcallv1 "github.com/rollcall-log/rollcall/proto/rollcall/v1"
)

const (
	approvalInterval = 500 * time.Millisecond
	reconnectDelay   = 100 * time.Millisecond
)

// A link carries entries and answers between the roll and the log. It believes nothing: the roll verifies.
type link struct {
	roll        *roll.Roll
	declaration entry.Hash
	client      rollcallv1.IngestServiceClient
	*warner
	// changed is called whenever the roll's unverified batches may have changed.
	changed   func()
	connected atomic.Bool

	// queue has what is to be sent, by tag, so that it holds each entry once however long a stream is stuck.
	mu     sync.Mutex
	queue  map[uint64][]byte
	queued chan struct{}
}

func (l *link) run(ctx context.Context) {
	var wg sync.WaitGroup
	for _, stream := range []func(context.Context) error{l.submit, l.watch} {
		wg.Go(func() {
			for {
				if err := stream(ctx); ctx.Err() == nil {
					l.warn("no connection to the log; trying again", err)
				}
				if !sleep.For(ctx, reconnectDelay) {
					return
				}
			}
		})
	}
	wg.Go(func() { l.drive(ctx) })
	l.awaitApprovals(ctx)
	wg.Wait()
}

// drive has the roll sign what is due. It never waits for the log, so that batches reach the spool in an outage.
func (l *link) drive(ctx context.Context) {
	for {
		send, next := l.roll.Outgoing(time.Now())
		l.mu.Lock()
		for _, s := range send {
			l.queue[s.Tag] = s.Leaf
		}
		l.mu.Unlock()
		nudge(l.queued)
		l.changed()
		var due <-chan time.Time
		if !next.IsZero() {
			due = time.After(time.Until(next))
		}
		select {
		case <-ctx.Done():
			return
		case <-l.roll.Wake():
		case <-due:
		}
	}
}

func (l *link) takeQueue() (queue map[uint64][]byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	queue, l.queue = l.queue, map[uint64][]byte{}
	return queue
}

// nudge wakes the reader of a channel that has room for one value.
func nudge(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// awaitApprovals asks the log for the declaration's approvals until the roll has all that it waits for.
func (l *link) awaitApprovals(ctx context.Context) {
	request := &rollcallv1.LookupRequest{Subject: &rollcallv1.LookupRequest_ApprovalsOf{ApprovalsOf: l.declaration[:]}}
	if awaited := l.roll.Awaited(); len(awaited) > 0 {
		l.logger.Info(`waiting for "rollcall approve" before enrolling`, "declaration", l.declaration, "verifiers", awaited)
	}
	for len(l.roll.Awaited()) > 0 {
		// If the log cannot be reached, the streams say so.
		found, _ := l.client.Lookup(ctx, request)
		for _, text := range found.GetApprovals() {
			var in entry.Inclusion
			err := in.UnmarshalText(text)
			if err == nil {
				err = l.roll.Approval(&in)
			}
			l.warn("the log's proof of an approval does not verify", err)
		}
		if !sleep.For(ctx, approvalInterval) {
			return
		}
	}
}

func (l *link) watch(ctx context.Context) error {
	stream, err := l.client.WatchNonces(ctx, &rollcallv1.WatchNoncesRequest{})
	for err == nil {
		var hint *rollcallv1.WatchNoncesResponse
		if hint, err = stream.Recv(); err == nil {
			l.warn("the log's checkpoint fails the declared log policy", l.roll.Hint(hint.GetCheckpoint(), hint.NonceIndex))
		}
	}
	return err
}

// submit sends what the roll has, without waiting for answers, until the stream breaks.
func (l *link) submit(ctx context.Context) error {
	var wg sync.WaitGroup
	defer wg.Wait()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stream, err := l.client.Submit(ctx)
	if err != nil {
		return err
	}
	wg.Go(func() {
		for {
			answer, err := stream.Recv()
			if err != nil {
				cancel(err)
				return
			}
			l.take(answer)
		}
	})

	l.connected.Store(true)
	defer l.connected.Store(false)
	l.takeQueue() // The roll hands out again all that it still wants sent.
	l.roll.Reconnected()
	for {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-l.queued:
		}
		queue := l.takeQueue()
		for _, tag := range slices.Sorted(maps.Keys(queue)) {
			if err := stream.Send(&rollcallv1.SubmitRequest{Tag: tag, Entry: queue[tag]}); err != nil {
				return err
			}
		}
	}
}

func (l *link) take(answer *rollcallv1.SubmitResponse) {
	if included := answer.GetIncluded(); included != nil {
		path, err := entry.ParsePath(included.GetPath())
		if err == nil {
			err = l.roll.Included(answer.GetTag(), included.GetIndex(), path, included.GetCheckpoint())
		}
		l.warn("the log's proof fails the declared log policy", err)
	}
	if refused := answer.GetRefused(); refused != nil {
		why := roll.TryAgain
		switch refused.GetReason() {
		case rollcallv1.RefusalReason_REFUSAL_REASON_STALE:
			why = roll.Stale
		case rollcallv1.RefusalReason_REFUSAL_REASON_INVALID, rollcallv1.RefusalReason_REFUSAL_REASON_UNAUTHORIZED:
			why = roll.Never
		default:
			l.warn("the log cannot take entries now; trying again", fmt.Errorf("%.500q", refused.GetMessage()))
		}
		l.roll.Refused(answer.GetTag(), why, refused.GetMessage(), time.Now())
	}
}
