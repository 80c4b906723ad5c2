package serve

import (
	"context"
	"net"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/rollcall-log/rollcall/internal/dial"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

func TestAnAddressHasLimitedCalls(t *testing.T) {
	refused := make(chan net.Addr, 2)
	server, l := grpc.NewServer(limitCalls(2, func(a net.Addr) { refused <- a })...), testkit.Must(net.Listen("tcp", "127.0.0.1:0"))
	healthpb.RegisterHealthServer(server, health.NewServer())
	go func() { _ = server.Serve(l) }()
	defer server.Stop()
	connect := func() healthpb.HealthClient {
		conn := testkit.Must(dial.Ingest(l.Addr().String()))
		t.Cleanup(func() { conn.Close() })
		return healthpb.NewHealthClient(conn)
	}
	watch := func(ctx context.Context) error {
		_, err := testkit.Must(connect().Watch(ctx, nil)).Recv()
		return err
	}
	// A call that has ended holds nothing.
	for range 3 {
		testkit.Must(connect().Check(t.Context(), nil))
	}
	for n, want := range []codes.Code{codes.OK, codes.OK, codes.Unavailable} {
		if err := watch(t.Context()); status.Code(err) != want {
			t.Errorf("stream %d got %v, want %v", n, err, want)
		}
	}
	if _, err := connect().Check(t.Context(), nil); status.Code(err) != codes.Unavailable || len(refused) != 2 {
		t.Errorf("a further call got %v, and %d refusals were noted", err, len(refused))
	}
}
