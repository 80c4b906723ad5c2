package ingest

import (
	"context"
	"errors"
	"io"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/rollcall-log/rollcall/proto/rollcall/v1"
)

// maxUnanswered bounds a stream's entries at each stage: awaiting storage, and awaiting a checkpoint.
// A stream that is over it is not read.
const maxUnanswered = 1024

// A submission has a flight or a refusal.
type submission struct {
	tag     uint64
	flight  *flight
	refused *pb.Refused
}

// A pipeline answers one Submit stream in three stages, each on its own goroutine. It shares none with other
// streams, so a caller who does not read holds up nobody else.
type pipeline struct {
	*Service
	stream             pb.IngestService_SubmitServer
	admitted, accepted chan submission
	sending            sync.Mutex
}

func newPipeline(s *Service, stream pb.IngestService_SubmitServer) *pipeline {
	return &pipeline{Service: s, stream: stream, admitted: make(chan submission, maxUnanswered), accepted: make(chan submission, maxUnanswered)}
}

func (r rpc) Submit(stream pb.IngestService_SubmitServer) error {
	p := newPipeline(r.Service, stream)
	return r.runStream(stream.Context(), p.receive, p.acknowledge, p.prove)
}

func (p *pipeline) receive(ctx context.Context) error {
	for {
		req, err := p.stream.Recv()
		if errors.Is(err, io.EOF) {
			return finish(ctx, p.admitted)
		} else if err != nil {
			return err
		}
		sub := submission{tag: req.GetTag()}
		sub.flight, sub.refused = p.admit(ctx, req.GetEntry())
		p.answers[sub.refused.GetReason()].Inc()
		if err := pass(ctx, p.admitted, sub); err != nil {
			return err
		}
	}
}

func (p *pipeline) acknowledge(ctx context.Context) error {
	err := each(ctx, p.admitted, func(sub submission) error {
		if sub.refused == nil && sub.flight.awaitDurable() != nil {
			// The log has stopped, and Err says why.
			sub.refused = refuse(unavailable, "the log has stopped, and may or may not have stored the entry; resend it later")
		}
		if sub.refused != nil {
			return p.send(&pb.SubmitResponse{Tag: sub.tag, Answer: &pb.SubmitResponse_Refused{Refused: sub.refused}})
		}
		if err := p.send(&pb.SubmitResponse{Tag: sub.tag, Answer: &pb.SubmitResponse_Accepted{Accepted: &pb.Accepted{}}}); err != nil {
			return err
		}
		return pass(ctx, p.accepted, sub)
	})
	if err != nil {
		return err
	}
	return finish(ctx, p.accepted)
}

func (p *pipeline) prove(ctx context.Context) error {
	return each(ctx, p.accepted, func(sub submission) error {
		included, err := p.included(ctx, sub.flight)
		if err != nil {
			return status.Error(codes.Unavailable, p.trouble(ctx, err).Error())
		}
		return p.send(&pb.SubmitResponse{Tag: sub.tag, Answer: &pb.SubmitResponse_Included{Included: included}})
	})
}

func (s *Service) included(ctx context.Context, f *flight) (*pb.Included, error) {
	index, err := f.awaitIndex(ctx)
	if err != nil {
		return nil, err
	}
	v, err := s.covering(ctx, index)
	if err != nil {
		return nil, err
	}
	path, err := v.Tree.InclusionPath(ctx, index)
	if err != nil {
		return nil, err
	}
	included := &pb.Included{Index: index, Checkpoint: v.Checkpoint.Note}
	for i := range path {
		included.Path = append(included.Path, path[i][:])
	}
	return included, nil
}

func (p *pipeline) send(answer *pb.SubmitResponse) error {
	p.sending.Lock()
	defer p.sending.Unlock()
	return p.stream.Send(answer)
}

func pass(ctx context.Context, next chan<- submission, sub submission) error {
	select {
	case next <- sub:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// each handles what the stage before passes on, and returns nil when that has finished.
func each(ctx context.Context, from <-chan submission, handle func(submission) error) error {
	for {
		select {
		case sub, more := <-from:
			if !more {
				return nil
			}
			if err := handle(sub); err != nil {
				return err
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// finish leaves it to the later stages to end the stream.
func finish(ctx context.Context, next chan<- submission) error {
	close(next)
	<-ctx.Done()
	return ctx.Err()
}
