// Package failover makes several front ends of one log look like one connection. It pulls in no storage engine.
//
// Calls go to one front end until it fails, and then to the next. A stream on the one that failed ends with the code
// Unavailable, and its caller starts another and resends, as it does after any broken connection.
package failover

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/rollcall-log/rollcall/proto/rollcall/v1"
)

// Patience is how long a front end may owe an answer without giving any. One that has lost its witnesses or is
// frozen breaks no connection. Leaving one that is only slow costs at most a duplicate in the log.
const Patience = 5 * time.Second

var errLeft = status.Error(codes.Unavailable, "the log's front end has failed or is silent; trying the next")

// A FrontEnd is a connection such as a [*grpc.ClientConn].
type FrontEnd interface {
	grpc.ClientConnInterface
	io.Closer
}

// New returns a connection that uses each of the front ends in turn, starting at any so that callers spread out.
// Closing it closes them. There must be at least one.
func New(frontEnds ...FrontEnd) FrontEnd {
	if len(frontEnds) == 1 {
		return frontEnds[0]
	}
	c := &conn{frontEnds: frontEnds}
	c.begin(rand.IntN(len(frontEnds)))
	return c
}

type conn struct {
	frontEnds []FrontEnd

	mu      sync.Mutex
	current *turn
}

// A turn is the time that one front end is in use. Its end cancels all calls there, so that a guard's watch for
// nonces, which cannot tell silence from calm, moves with its batches.
type turn struct {
	index int
	ctx   context.Context
	end   context.CancelFunc
}

func (c *conn) begin(index int) {
	c.current = &turn{index: index}
	c.current.ctx, c.current.end = context.WithCancel(context.Background())
}

func (c *conn) leave(t *turn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.current == t {
		t.end()
		c.begin((t.index + 1) % len(c.frontEnds))
	}
}

// A call is one RPC at one front end.
type call struct {
	conn   *conn
	turn   *turn
	caller context.Context
	ctx    context.Context
	// alarm ends the turn, unless it is stopped in time.
	alarm  *time.Timer
	finish func()
}

func (c *conn) start(caller context.Context) *call {
	c.mu.Lock()
	t := c.current
	c.mu.Unlock()
	ctx, cancel := context.WithCancel(caller)
	release := context.AfterFunc(t.ctx, cancel)
	alarm := time.AfterFunc(Patience, func() {
		if ctx.Err() == nil {
			c.leave(t)
		}
	})
	context.AfterFunc(ctx, func() { release(); alarm.Stop() })
	return &call{conn: c, turn: t, caller: caller, ctx: ctx, alarm: alarm, finish: cancel}
}

// ended takes the outcome of a call, and reports whether the front end was at fault.
func (c *call) ended(err error) (retry bool, _ error) {
	defer c.finish()
	switch code := status.Code(err); {
	case err == nil || errors.Is(err, io.EOF) || c.caller.Err() != nil:
		return false, err
	case code == codes.Canceled && c.turn.ctx.Err() != nil:
		return true, errLeft
	// A stream that a proxy resets ends with Internal, and a port with another service on it says Unimplemented.
	case code == codes.Unavailable || code == codes.Internal || code == codes.Unimplemented:
		c.conn.leave(c.turn)
		return true, err
	}
	return false, err
}

// Invoke tries each front end once. All unary calls of the service only read.
func (c *conn) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) (err error) {
	for range c.frontEnds {
		var retry bool
		call := c.start(ctx)
		if retry, err = call.ended(c.frontEnds[call.turn.index].Invoke(call.ctx, method, request, reply, options...)); !retry {
			break
		}
	}
	return err
}

func (c *conn) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, options ...grpc.CallOption) (grpc.ClientStream, error) {
	for tried := 1; ; tried++ {
		call := c.start(ctx)
		inner, err := c.frontEnds[call.turn.index].NewStream(call.ctx, desc, method, options...)
		if err == nil {
			call.alarm.Stop()
			return &stream{ClientStream: inner, call: call, owed: map[uint64]struct{}{}}, nil
		}
		if retry, err := call.ended(err); !retry || tried == len(c.frontEnds) {
			return nil, err
		}
	}
}

func (c *conn) Close() error {
	var errs []error
	for _, frontEnd := range c.frontEnds {
		errs = append(errs, frontEnd.Close())
	}
	return errors.Join(errs...)
}

type stream struct {
	grpc.ClientStream
	call *call

	mu sync.Mutex
	// owed has the tags of the entries that are neither included nor refused.
	owed map[uint64]struct{}
}

func (s *stream) SendMsg(m any) error {
	s.mu.Lock()
	switch m := m.(type) {
	case *pb.SubmitRequest:
		if len(s.owed) == 0 {
			s.call.alarm.Reset(Patience)
		}
		s.owed[m.GetTag()] = struct{}{}
	case *pb.WatchNoncesRequest:
		s.call.alarm.Reset(Patience) // A front end that is ready gives the first hint at once.
	}
	s.mu.Unlock()
	return s.ClientStream.SendMsg(m)
}

func (s *stream) RecvMsg(m any) error {
	if err := s.ClientStream.RecvMsg(m); err != nil {
		_, err = s.call.ended(err)
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if answer, ok := m.(*pb.SubmitResponse); ok {
		if answer.GetAccepted() != nil {
			return nil
		}
		if answer.GetRefused().GetReason() == pb.RefusalReason_REFUSAL_REASON_UNAVAILABLE {
			s.call.conn.leave(s.call.turn)
		}
		delete(s.owed, answer.GetTag())
	}
	if s.call.alarm.Stop(); len(s.owed) > 0 {
		s.call.alarm.Reset(Patience)
	}
	return nil
}
