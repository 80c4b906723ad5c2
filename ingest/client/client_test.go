package client_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"
	"google.golang.org/protobuf/proto"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/ingest/client"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/log"
	pb "github.com/rollcall-log/rollcall/proto/rollcall/v1"
)

type step func(pb.IngestService_SubmitServer) error

// script answers each stream with its next step, and repeats the last.
type script struct {
	pb.UnimplementedIngestServiceServer
	steps chan step
	last  step
}

func (s *script) Submit(stream pb.IngestService_SubmitServer) error {
	select {
	case next := <-s.steps:
		return next(stream)
	default:
		return s.last(stream)
	}
}

func refuse(reason pb.RefusalReason, message string) step {
	return func(stream pb.IngestService_SubmitServer) error {
		return stream.Send(&pb.SubmitResponse{Answer: &pb.SubmitResponse_Refused{Refused: &pb.Refused{Reason: reason, Message: message}}})
	}
}

func include(path ...[]byte) step {
	return send(included(7, nil, path...))
}

func fail(code codes.Code) step {
	return func(pb.IngestService_SubmitServer) error { return status.Error(code, "scripted") }
}

func submit(t *testing.T, steps ...step) (proof *entry.Inclusion, err error) {
	synctest.Test(t, func(t *testing.T) {
		s := &script{steps: make(chan step, len(steps)), last: steps[len(steps)-1]}
		for _, step := range steps {
			s.steps <- step
		}
		listener, server := bufconn.Listen(1<<16), grpc.NewServer()
		pb.RegisterIngestServiceServer(server, s)
		go func() { _ = server.Serve(listener) }()
		defer server.Stop()
		conn := testkit.Must(grpc.NewClient("passthrough:///log", grpc.WithTransportCredentials(insecure.NewCredentials()),
			grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return listener.DialContext(ctx) })))
		defer conn.Close()
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		proof, err = client.New(conn).Submit(ctx, []byte("leaf"))
	})
	return proof, err
}

var busy = refuse(pb.RefusalReason_REFUSAL_REASON_UNAVAILABLE, "starting")

func TestRetriesUntilIncluded(t *testing.T) {
	proof, err := submit(t, busy, fail(codes.Unavailable), fail(codes.OK), include(make([]byte, 32)))
	if err != nil || proof.Index != 7 || len(proof.Path) != 1 || string(proof.Leaf) != "leaf" {
		t.Fatalf("got %+v and %v", proof, err)
	}
}

func TestGivesUpWhenTheContextEnds(t *testing.T) {
	silent := func(stream pb.IngestService_SubmitServer) error {
		<-stream.Context().Done()
		return stream.Context().Err()
	}
	for want, last := range map[string]step{"starting": busy, "no proof": silent} {
		_, err := submit(t, last)
		if _, refused := errors.AsType[*client.RefusedError](err); refused || !errors.Is(err, log.ErrUnreachable) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestARefusalIsFinalAndStaysText(t *testing.T) {
	_, err := submit(t, refuse(pb.RefusalReason_REFUSAL_REASON_STALE, "old\x1b[2J"), include())
	refused, ok := errors.AsType[*client.RefusedError](err)
	if !ok || refused.Reason != pb.RefusalReason_REFUSAL_REASON_STALE || strings.Contains(err.Error(), "\x1b") {
		t.Fatalf("got %q", err)
	}
}

func TestNonsenseIsNotRetried(t *testing.T) {
	for _, first := range []step{include([]byte("short")), fail(codes.Unimplemented)} {
		if _, err := submit(t, first, include()); err == nil || errors.Is(err, log.ErrUnreachable) {
			t.Errorf("got %v", err)
		}
	}
}

func send(answer *pb.SubmitResponse) step {
	return func(stream pb.IngestService_SubmitServer) error { return stream.Send(answer) }
}

func included(index uint64, checkpoint []byte, path ...[]byte) *pb.SubmitResponse {
	return &pb.SubmitResponse{Answer: &pb.SubmitResponse_Included{Included: &pb.Included{Index: index, Checkpoint: checkpoint, Path: path}}}
}

func TestTheLargestAnswer(t *testing.T) {
	const framing = 8
	for over := range 2 {
		answer := included(0, make([]byte, 256<<10-framing+over))
		if _, err := submit(t, send(answer)); proto.Size(answer) != 256<<10+over || (err != nil) != (over == 1) ||
			(err != nil && !strings.Contains(err.Error(), "262144")) {
			t.Errorf("%d bytes: got %v", proto.Size(answer), err)
		}
	}
}

// FuzzAnswer ends a stream with any message and any status. Whatever the log says, an error is one short line.
func FuzzAnswer(f *testing.F) {
	refusal := &pb.SubmitResponse{Answer: &pb.SubmitResponse_Refused{Refused: &pb.Refused{Reason: pb.RefusalReason_REFUSAL_REASON_STALE, Message: "\x1b[2J"}}}
	for _, answer := range []*pb.SubmitResponse{refusal, included(7, []byte("a"), make([]byte, 32)), included(7, nil, []byte("\n"))} {
		f.Add(testkit.Must(proto.Marshal(answer)), uint8(codes.OK), "")
	}
	f.Add([]byte{}, uint8(codes.PermissionDenied), "\x1b[2J\nlogged")
	f.Add([]byte{}, uint8(codes.Unknown), strings.Repeat("x", 10_000))
	f.Add([]byte{}, uint8(codes.Internal), "x509:\x1b[2J")
	f.Fuzz(func(t *testing.T, message []byte, code uint8, text string) {
		answer := new(pb.SubmitResponse)
		if proto.Unmarshal(message, answer) != nil {
			return
		}
		proof, err := submit(t, func(stream pb.IngestService_SubmitServer) error {
			_ = stream.Send(answer) // A failure shows as a missing proof.
			return status.Error(codes.Code(code), text)
		}, busy)
		if shown := fmt.Sprint(err); strings.ContainsFunc(shown, unicode.IsControl) || len(shown) > 6000 {
			t.Fatalf("got the error %q", err)
		}
		if said := answer.GetIncluded(); err == nil &&
			(said == nil || proof.Index != said.GetIndex() || len(proof.Path) != len(said.GetPath()) || string(proof.Leaf) != "leaf") {
			t.Fatalf("%v was taken for %+v", answer, proof)
		}
	})
}
