package serve

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"

	"github.com/rollcall-log/rollcall/internal/dial"
	"github.com/rollcall-log/rollcall/internal/testkit"
	pb "github.com/rollcall-log/rollcall/proto/rollcall/v1"
)

// A stuckIngest reads so many entries of each stream, and then no more.
type stuckIngest struct {
	pb.UnimplementedIngestServiceServer
	reads int
}

func (s stuckIngest) Submit(stream pb.IngestService_SubmitServer) error {
	for range s.reads {
		if _, err := stream.Recv(); err != nil {
			return err
		}
	}
	<-stream.Context().Done()
	return nil
}

// A farConn has a delay, from which gRPC would conclude that larger windows pay.
type farConn struct{ net.Conn }

func (c farConn) Write(p []byte) (int, error) {
	time.Sleep(10 * time.Millisecond)
	return c.Conn.Write(p)
}

type farListener struct{ *bufconn.Listener }

func (l farListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return farConn{conn}, err
}

// A rig is a gRPC server in memory. Unless told otherwise, it allows an address two calls.
type rig struct {
	*testing.T
	listener *bufconn.Listener
	refused  atomic.Int64
}

func withRig(t *testing.T, ingest stuckIngest, test func(*rig)) { withRigOf(t, 2, ingest, test) }

func withRigOf(t *testing.T, calls int, ingest stuckIngest, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t, listener: bufconn.Listen(1 << 20)}
		server := newGRPC(calls, func(net.Addr) { r.refused.Add(1) })
		healthpb.RegisterHealthServer(server, health.NewServer())
		pb.RegisterIngestServiceServer(server, ingest)
		go func() { _ = server.Serve(farListener{r.listener}) }()
		defer time.Sleep(time.Minute) // The bubble must outlive every delayed write.
		defer server.Stop()
		test(r)
	})
}

func (r *rig) connect() *grpc.ClientConn {
	conn := testkit.Must(dial.Ingest("log.example:1", grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
		return r.listener.DialContext(ctx)
	})))
	r.Cleanup(func() { conn.Close() })
	return conn
}

func (r *rig) wantHealth(ctx context.Context, want codes.Code) {
	r.Helper()
	if _, err := healthpb.NewHealthClient(r.connect()).Check(ctx, nil); status.Code(err) != want {
		r.Errorf("a call got %v, want %v", err, want)
	}
}

func TestAnAddressHasLimitedCalls(t *testing.T) {
	withRig(t, stuckIngest{}, func(r *rig) {
		// A call that has ended holds nothing.
		for range 3 {
			r.wantHealth(r.Context(), codes.OK)
		}
		for n, want := range []codes.Code{codes.OK, codes.OK, codes.Unavailable} {
			if _, err := testkit.Must(healthpb.NewHealthClient(r.connect()).Watch(r.Context(), nil)).Recv(); status.Code(err) != want {
				r.Errorf("stream %d got %v, want %v", n, err, want)
			}
		}
		time.Sleep(2 * unaryTimeout) // Streams may last.
		if r.wantHealth(r.Context(), codes.Unavailable); r.refused.Load() != 2 {
			r.Errorf("%d refusals were noted", r.refused.Load())
		}
	})
}

func TestACallWithoutItsRequestCountsAndTimesOut(t *testing.T) {
	withRig(t, stuckIngest{}, func(r *rig) {
		var calls []grpc.ClientStream
		for _, method := range []string{pb.IngestService_Lookup_FullMethodName, healthpb.Health_Check_FullMethodName} {
			calls = append(calls, testkit.Must(r.connect().NewStream(r.Context(), &grpc.StreamDesc{ClientStreams: true}, method)))
		}
		time.Sleep(unaryTimeout - time.Second)
		r.wantHealth(r.Context(), codes.Unavailable)
		time.Sleep(2 * time.Second)
		r.wantHealth(r.Context(), codes.OK)
		for _, call := range calls {
			if err := call.RecvMsg(new(pb.LookupResponse)); status.Code(err) != codes.DeadlineExceeded {
				r.Errorf("got %v", err)
			}
		}
	})
}

func TestAStreamThatIsNotReadHoldsOneWindow(t *testing.T) {
	const size, reads = 16 << 10, 1000
	withRig(t, stuckIngest{reads: reads}, func(r *rig) {
		ctx, cancel := context.WithTimeout(r.Context(), time.Minute)
		defer cancel()
		stream, sent := testkit.Must(pb.NewIngestServiceClient(r.connect()).Submit(ctx)), 0
		for request := (&pb.SubmitRequest{Entry: make([]byte, size)}); stream.Send(request) == nil; {
			sent++
		}
		// The caller's own library queues 64 KiB and a message.
		if unread := (sent - reads) * size; unread <= 0 || unread > streamWindow+64<<10+size {
			r.Errorf("%d bytes were sent and not read", unread)
		}
	})
}

func TestHeadersOfACallAreLimited(t *testing.T) {
	withRig(t, stuckIngest{}, func(r *rig) {
		for size, want := range map[int]codes.Code{maxHeaderSize - 1024: codes.OK, maxHeaderSize: codes.Internal} {
			r.wantHealth(metadata.AppendToOutgoingContext(r.Context(), "padding", strings.Repeat("x", size)), want)
		}
	})
}

func TestHeadersOverHTTPAreLimited(t *testing.T) {
	server := httptest.NewUnstartedServer(nil)
	server.Config = HTTP(http.NotFoundHandler(), slog.New(slog.DiscardHandler))
	server.Start()
	defer server.Close()
	// net/http reads 4 KiB beyond the limit that it is given.
	for size, want := range map[int]int{64 << 10: http.StatusNotFound, 68 << 10: http.StatusRequestHeaderFieldsTooLarge} {
		request := testkit.Must(http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL, nil))
		request.Header.Set("Padding", strings.Repeat("x", size))
		request.Close = true
		response, err := server.Client().Do(request)
		if err != nil {
			t.Fatal(err)
		}
		if response.Body.Close(); response.StatusCode != want {
			t.Errorf("%d bytes got status %d", size, response.StatusCode)
		}
	}
}

func TestTheLargestMessage(t *testing.T) {
	withRig(t, stuckIngest{}, func(r *rig) {
		const framing = 4 // The field's tag and length.
		for size, want := range map[int]codes.Code{131_070: codes.NotFound, 131_071: codes.ResourceExhausted} {
			request := &healthpb.HealthCheckRequest{Service: strings.Repeat("x", size-framing)}
			if _, err := healthpb.NewHealthClient(r.connect()).Check(r.Context(), request); status.Code(err) != want {
				r.Errorf("%d bytes got %v, want %v", size, err, want)
			}
		}
	})
}

func TestAConnectionHasLimitedCalls(t *testing.T) {
	withRigOf(t, 100, stuckIngest{}, func(r *rig) {
		client := healthpb.NewHealthClient(r.connect())
		for open := range 65 {
			ctx, cancel := context.WithTimeout(r.Context(), time.Second)
			_, err := client.Check(ctx, nil)
			if cancel(); (status.Code(err) == codes.DeadlineExceeded) != (open == 64) {
				r.Fatalf("beside %d calls: %v", open, err)
			}
			if open < 64 {
				testkit.Must(testkit.Must(client.Watch(r.Context(), nil)).Recv())
			}
		}
	})
}

func wantHangUp(t *testing.T, l *bufconn.Listener, peer testkit.Stall, after time.Duration) {
	t.Helper()
	started := time.Now()
	peer.Play(testkit.Must(l.Dial()))
	if took := time.Since(started); took < after || took > after+2*time.Second {
		t.Errorf("%q was dropped after %v, want %v", peer, took, after)
	}
}

func TestSlowOrSilentCallersAreDropped(t *testing.T) {
	withRig(t, stuckIngest{}, func(r *rig) {
		const preface, noSettings = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", "\x00\x00\x00\x04\x00\x00\x00\x00\x00"
		wantHangUp(r.T, r.listener, testkit.Stall{}, 10*time.Second)
		wantHangUp(r.T, r.listener, testkit.Stall{Drip: "P"}, 10*time.Second)
		wantHangUp(r.T, r.listener, testkit.Stall{Opening: preface + noSettings}, 80*time.Second)
	})
	synctest.Test(t, func(t *testing.T) {
		l, failed := bufconn.Listen(1<<10), make(chan time.Time)
		server := HTTP(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			for r.URL.Path == "/endless" {
				if _, err := w.Write(make([]byte, 1<<10)); err != nil {
					failed <- time.Now()
					return
				}
			}
		}), slog.New(slog.DiscardHandler))
		go func() { _ = server.Serve(l) }()
		defer server.Close()
		const post = "POST / HTTP/1.1\r\nHost: log.example\r\n"
		wantHangUp(t, l, testkit.Stall{}, 10*time.Second)
		wantHangUp(t, l, testkit.Stall{Opening: post, Drip: "A: b\r\n"}, 10*time.Second)
		wantHangUp(t, l, testkit.Stall{Opening: post + "Content-Length: 1000\r\n\r\n", Drip: "x"}, 30*time.Second)
		wantHangUp(t, l, testkit.Stall{Opening: post + "\r\n"}, 2*time.Minute)

		deaf, started := testkit.Must(l.Dial()), time.Now()
		testkit.Must(deaf.Write([]byte("GET /endless HTTP/1.1\r\nHost: log.example\r\n\r\n")))
		if took := (<-failed).Sub(started); took != 2*time.Minute {
			t.Errorf("a caller who does not read was dropped after %v", took)
		}
		deaf.Close()
		time.Sleep(time.Second)
	})
}
