package proxy

import (
	"context"
	"errors"
	"io"
	"math"
	"net/http"
	"time"

	"github.com/rollcall-log/rollcall/internal/chat"
)

// spanGrowth lengthens the spans of a long reply. Each check reads all of the reply so far, so the work would
// otherwise grow with its square.
const spanGrowth = 32

// readStream reads all of a stream, and has its spans released on the way if that is declared. It returns the
// response to give if the stream must stop.
func (x *exchange) readStream(ctx context.Context, s *chat.Stream, history []chat.Turn) *response {
	var checkedLength, sent int
	for {
		if err := s.Next(); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return x.badGateway(ctx, err)
		}
		if x.spans == nil || s.Done() || s.Length()-checkedLength < max(x.config.Span, s.Length()/spanGrowth) {
			continue
		}
		settled := s.Settled()
		if settled <= sent {
			continue
		}
		// A task's calls are judged whole, so nothing more leaves once one has begun.
		if x.node != nil && s.Calling() {
			checkedLength = math.MaxInt
			continue
		}
		content, err := s.Content()
		if err != nil {
			return x.badGateway(ctx, unreadable(err))
		}
		checkedLength = s.Length()
		passed, stopped := x.checkReply(ctx, content, history, true)
		if stopped != nil {
			return stopped
		}
		if passed {
			select {
			case x.spans <- s.Bytes()[:settled:settled]:
				sent = settled
			case <-ctx.Done():
				return x.badGateway(ctx, ctx.Err())
			}
		}
	}
}

// release sends what is new in the checked start of a stream. It counts as released even if the write fails, since
// some of it may have arrived.
func (x *exchange) release(ctx context.Context, checked []byte) error {
	if x.released == nil {
		head := &response{status: http.StatusOK, contentType: typeStream}
		// The last keeps nginx from gathering the spans again.
		head.with("Rollcall-Id", x.id).with("Rollcall-Stream", StreamSpans).with("X-Accel-Buffering", "no").writeHeader(x.w)
	}
	span := checked[len(x.released):]
	x.released = checked

	// A client that does not read must not keep the ticket open past its deadline, or hold up a shutdown.
	control := http.NewResponseController(x.w)
	_ = control.SetWriteDeadline(time.Now().Add(transferTime))
	written, watched := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(watched)
		select {
		case <-written:
			// Over HTTP/2 a deadline ends the stream even while nothing is being written.
			_ = control.SetWriteDeadline(time.Time{})
			return
		case <-ctx.Done():
		case <-x.ticket.Aborted():
		}
		_ = control.SetWriteDeadline(time.Now())
	}()
	defer func() { close(written); <-watched }()
	if _, err := x.w.Write(span); err != nil {
		return err
	}
	return control.Flush()
}
