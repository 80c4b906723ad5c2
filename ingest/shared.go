package ingest

import (
	"context"
	"errors"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/sleep"
	"github.com/rollcall-log/rollcall/log"
	pb "github.com/rollcall-log/rollcall/proto/rollcall/v1"
)

const (
	storagePause = 250 * time.Millisecond
	// catchUpTimeout bounds the wait for the index to have what other front ends have published.
	catchUpTimeout = 3 * time.Second
)

var errCutOff = errors.New("this front end cannot reach the log's storage; try another, or try again later")

func (s *Service) cutOff() bool {
	select {
	case <-s.cfg.Log.CutOff():
		return true
	default:
		return false
	}
}

// patiently repeats a step of indexing while shared storage is down. The log reports that itself.
func (s *Service) patiently(step func() (cursor, error)) (cursor, error) {
	for {
		at, err := step()
		if !errors.Is(err, log.ErrUnreachable) {
			return at, err
		}
		if !sleep.For(s.ctx, storagePause) {
			return at, context.Cause(s.ctx)
		}
	}
}

// judgeFreshly is judge, except that it refuses nothing for want of an entry that another front end has just proved.
func (s *Service) judgeFreshly(ctx context.Context, e *entry.Entry) (*submitter, *pb.Refused) {
	judgedAt := s.view.Load().Head.Size
	from, refused := s.judge(ctx, e)
	// A blob's signer may be an enrolment key, which only a declaration makes known.
	if reason := refused.GetReason(); reason != unknownReference && (reason != unauthorized || e.Body.Type() != entry.TypeBlob) {
		return from, refused
	}
	bounded, cancel := context.WithTimeout(ctx, catchUpTimeout)
	defer cancel()
	current, err := s.cfg.Log.Current(bounded)
	if err == nil && current.Size <= judgedAt {
		return nil, refused
	}
	if err == nil {
		_, err = s.covering(bounded, current.Size-1)
	}
	if err != nil {
		return nil, refuse(unavailable, "this front end is behind the log; try another, or try again later")
	}
	return s.judge(ctx, e)
}
