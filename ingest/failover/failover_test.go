package failover

import (
	"context"
	"net"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"

	"github.com/rollcall-log/rollcall/internal/testkit"
	pb "github.com/rollcall-log/rollcall/proto/rollcall/v1"
)

// A stub is a front end that puts its number in every answer.
type stub struct {
	pb.UnimplementedIngestServiceServer
	number uint64
	server *grpc.Server
	conn   *grpc.ClientConn
	calls  atomic.Int64

	// It fails every call with code, or takes delay over each proof, hint or lookup, or refuses each entry.
	code    codes.Code
	delay   time.Duration
	refusal pb.RefusalReason
}

const never = 1000 * time.Hour

func (s *stub) ponder(ctx context.Context) error {
	s.calls.Add(1)
	select {
	case <-time.After(s.delay):
		return status.Error(s.code, "as the test asks")
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *stub) Lookup(ctx context.Context, _ *pb.LookupRequest) (*pb.LookupResponse, error) {
	return &pb.LookupResponse{Entry: []byte{byte(s.number)}}, s.ponder(ctx)
}

func (s *stub) WatchNonces(_ *pb.WatchNoncesRequest, stream pb.IngestService_WatchNoncesServer) error {
	if err := s.ponder(stream.Context()); err != nil {
		return err
	}
	_ = stream.Send(&pb.WatchNoncesResponse{NonceIndex: &s.number})
	<-stream.Context().Done()
	return nil
}

func (s *stub) Submit(stream pb.IngestService_SubmitServer) error {
	for {
		request, err := stream.Recv()
		if err != nil {
			return nil //nolint:nilerr // The client has gone.
		}
		last := &pb.SubmitResponse{Tag: request.GetTag(), Answer: &pb.SubmitResponse_Refused{Refused: &pb.Refused{Reason: s.refusal}}}
		if s.refusal == 0 {
			_ = stream.Send(&pb.SubmitResponse{Tag: request.GetTag(), Answer: &pb.SubmitResponse_Accepted{Accepted: &pb.Accepted{}}})
			last.Answer = &pb.SubmitResponse_Included{Included: &pb.Included{Index: s.number}}
		}
		if err := s.ponder(stream.Context()); err != nil {
			return err
		}
		_ = stream.Send(last)
	}
}

type caller struct {
	*testing.T
	pb.IngestServiceClient
}

// with runs a test on a clock of its own, with a connection that starts at the first stub.
func with(t *testing.T, stubs []*stub, test func(caller)) {
	synctest.Test(t, func(t *testing.T) {
		var frontEnds []FrontEnd
		for i, s := range stubs {
			listener := bufconn.Listen(1 << 16)
			s.number, s.server = uint64(i), grpc.NewServer()
			pb.RegisterIngestServiceServer(s.server, s)
			go func() { _ = s.server.Serve(listener) }()
			defer s.server.Stop()
			s.conn = testkit.Must(grpc.NewClient("passthrough:///stub", grpc.WithTransportCredentials(insecure.NewCredentials()),
				grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return listener.DialContext(ctx) })))
			frontEnds = append(frontEnds, s.conn)
		}
		c := New(frontEnds...)
		if several, ok := c.(*conn); ok {
			several.begin(0)
		}
		test(caller{t, pb.NewIngestServiceClient(c)})
		if err := c.Close(); err != nil || stubs[len(stubs)-1].conn.GetState() != connectivity.Shutdown {
			t.Errorf("a front end is left open: %v", err)
		}
	})
}

func (c caller) wantOn(number byte) {
	c.Helper()
	if reply, err := c.Lookup(c.Context(), &pb.LookupRequest{}); err != nil || reply.GetEntry()[0] != number {
		c.Fatalf("got %v and %v, want an answer from front end %d", reply, err, number)
	}
}

func (c caller) wantCode(err error, want codes.Code) {
	c.Helper()
	if status.Code(err) != want {
		c.Fatalf("got %v, want %v", err, want)
	}
}

// submit sends entries on a new stream, and reads until each has its last answer.
func (c caller) submit(n uint64) (pb.IngestService_SubmitClient, error) {
	stream := testkit.Must(c.Submit(c.Context()))
	for tag := range n {
		_ = stream.Send(&pb.SubmitRequest{Tag: tag}) // Recv has the reason.
	}
	for n > 0 {
		answer, err := stream.Recv()
		if err != nil {
			return nil, err
		} else if answer.GetAccepted() == nil {
			n--
		}
	}
	return stream, nil
}

func (c caller) watch() (pb.IngestService_WatchNoncesClient, error) {
	stream := testkit.Must(c.WatchNonces(c.Context(), &pb.WatchNoncesRequest{}))
	return stream, second(stream.Recv())
}

func second[T any](_ T, err error) error { return err }

func TestOnlyAFrontEndsOwnFaultMovesACall(t *testing.T) {
	for code, want := range map[codes.Code]codes.Code{
		codes.Unavailable: codes.OK, codes.Internal: codes.OK, codes.Unimplemented: codes.OK,
		codes.InvalidArgument: codes.InvalidArgument, codes.PermissionDenied: codes.PermissionDenied,
	} {
		stubs := []*stub{{code: code}, {}}
		with(t, stubs, func(c caller) {
			for range 3 {
				c.wantCode(second(c.Lookup(c.Context(), &pb.LookupRequest{})), want)
			}
			if asked := stubs[0].calls.Load(); (asked == 1) != (want == codes.OK) {
				c.Errorf("%v: the first front end was asked %d times", code, asked)
			}
		})
	}
}

func TestEachFrontEndIsTriedOnce(t *testing.T) {
	stubs := []*stub{{code: codes.Unavailable}, {code: codes.Unavailable}, {code: codes.Unavailable}}
	with(t, stubs, func(c caller) {
		c.wantCode(second(c.Lookup(c.Context(), &pb.LookupRequest{})), codes.Unavailable)
		for _, s := range stubs {
			if s.calls.Load() != 1 {
				c.Errorf("front end %d was asked %d times", s.number, s.calls.Load())
			}
			s.server.Stop()
		}
		synctest.Wait()
		c.wantCode(second(c.Submit(c.Context())), codes.Unavailable)
	})
}

func TestADeadFrontEndIsLeftAtOnce(t *testing.T) {
	stubs := []*stub{{}, {}, {}}
	with(t, stubs, func(c caller) {
		began, watch := time.Now(), testkit.Must(c.watch())
		stubs[0].server.Stop()
		stubs[1].server.Stop()
		c.wantCode(second(watch.Recv()), codes.Unavailable)
		c.wantCode(second(c.submit(1)), codes.OK)
		if c.wantOn(2); time.Since(began) > 0 {
			c.Errorf("it took %v", time.Since(began))
		}
	})
}

func TestStreamsThatBreakTogetherMoveOnlyOneStep(t *testing.T) {
	stubs := []*stub{{}, {}, {}}
	with(t, stubs, func(c caller) {
		watch, entries := testkit.Must(c.watch()), testkit.Must(c.submit(1))
		stubs[0].server.Stop()
		synctest.Wait()
		c.wantCode(second(watch.Recv()), codes.Unavailable)
		c.wantCode(second(entries.Recv()), codes.Unavailable)
		c.wantOn(1)
	})
}

func TestASilentFrontEndIsLeft(t *testing.T) {
	for name, call := range map[string]func(caller){
		"lookup": func(c caller) { c.wantOn(1) },
		"watch":  func(c caller) { c.wantCode(second(c.watch()), codes.Unavailable) },
		// It accepts the entries, as one does that has lost its witnesses.
		"submit": func(c caller) { c.wantCode(second(c.submit(2)), codes.Unavailable) },
	} {
		with(t, []*stub{{delay: never}, {}}, func(c caller) {
			began := time.Now()
			call(c)
			if c.wantOn(1); time.Since(began) != Patience {
				c.Errorf("%s: it was left after %v", name, time.Since(began))
			}
		})
	}
}

func TestASlowOrIdleFrontEndIsKept(t *testing.T) {
	with(t, []*stub{{delay: Patience - time.Second}, {}}, func(c caller) {
		testkit.Must(c.watch())
		c.wantCode(second(c.submit(10)), codes.OK)
		time.Sleep(time.Hour)
		c.wantOn(0)
	})
}

func TestALoneFrontEndIsWaitedFor(t *testing.T) {
	with(t, []*stub{{delay: time.Minute}}, func(c caller) { c.wantCode(second(c.submit(1)), codes.OK) })
}

func TestTheWatchMovesWithTheEntries(t *testing.T) {
	with(t, []*stub{{refusal: pb.RefusalReason_REFUSAL_REASON_UNAVAILABLE}, {}}, func(c caller) {
		watch := testkit.Must(c.watch())
		testkit.Must(c.submit(1))
		c.wantCode(second(watch.Recv()), codes.Unavailable)
		c.wantOn(1)
	})
}

func TestARefusalOfTheEntryMovesNothing(t *testing.T) {
	with(t, []*stub{{refusal: pb.RefusalReason_REFUSAL_REASON_UNAUTHORIZED}, {}}, func(c caller) {
		testkit.Must(c.submit(1))
		time.Sleep(time.Hour)
		c.wantOn(0)
	})
}

func TestACallerWhoGivesUpMovesNothing(t *testing.T) {
	with(t, []*stub{{delay: 2 * time.Second}, {}}, func(c caller) {
		ctx, cancel := context.WithTimeout(c.Context(), time.Second)
		defer cancel()
		c.wantCode(second(c.Lookup(ctx, &pb.LookupRequest{})), codes.DeadlineExceeded)
		time.Sleep(time.Hour)
		c.wantOn(0)
	})
}

func TestCallersSpreadOut(t *testing.T) {
	first := map[int]bool{}
	for range 200 {
		first[New(nil, nil, nil).(*conn).current.index] = true
	}
	if len(first) != 3 {
		t.Errorf("callers start only at %v", first)
	}
}
