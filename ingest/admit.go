package ingest

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/rollcall-log/rollcall/entry"
	pb "github.com/rollcall-log/rollcall/proto/rollcall/v1"
)

const (
	invalid          = pb.RefusalReason_REFUSAL_REASON_INVALID
	unauthorized     = pb.RefusalReason_REFUSAL_REASON_UNAUTHORIZED
	unknownReference = pb.RefusalReason_REFUSAL_REASON_UNKNOWN_REFERENCE
	stale            = pb.RefusalReason_REFUSAL_REASON_STALE
	unavailable      = pb.RefusalReason_REFUSAL_REASON_UNAVAILABLE
)

func refuse(reason pb.RefusalReason, format string, args ...any) *pb.Refused {
	// Protocol buffers cannot carry a string that is not UTF-8.
	return &pb.Refused{Reason: reason, Message: strings.ToValidUTF8(fmt.Sprintf(format, args...), "?")}
}

// admit hands a leaf to the log, or says why not.
func (s *Service) admit(ctx context.Context, leaf []byte) (*flight, *pb.Refused) {
	if err := s.available(); err != nil {
		return nil, refuse(unavailable, "%v", err)
	}
	e, unfit := s.parse(ctx, leaf)
	if unfit != nil {
		return nil, unfit
	}
	// A duplicate gets the answers of its first sending, whatever would be said of it today.
	from, refused := s.judgeFreshly(ctx, e)
	if refused != nil {
		from = nil
	}
	f, err := s.board(gistOf(e), from)
	switch {
	case errors.Is(err, errBacklog), errors.Is(err, errRate):
		return nil, refuse(unavailable, "%v", err)
	case err != nil:
		return nil, refuse(unavailable, "%v", s.trouble(ctx, err))
	case f == nil:
		return nil, refused
	}
	f.add()
	return f, nil
}

// parse checks signatures, which anyone can make the log do. One address gets no more turns at once than there are
// processors, however many streams it opens, so others get theirs.
func (s *Service) parse(ctx context.Context, leaf []byte) (*entry.Entry, *pb.Refused) {
	release, err := s.parsing.Wait(ctx, callerOf(ctx))
	if err != nil {
		return nil, refuse(unavailable, "%v", errClosed)
	}
	defer release()
	e, err := entry.Parse(s.origin, leaf)
	if err != nil {
		return nil, refuse(invalid, "%v", err)
	}
	return e, nil
}
