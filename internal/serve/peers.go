package serve

import (
	"context"
	"log/slog"
	"net"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/tap"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/dial"
	"github.com/rollcall-log/rollcall/internal/quota"
	pb "github.com/rollcall-log/rollcall/proto/rollcall/v1"
)

const (
	defaultConnections = 256
	// callsPerConnection has room for a guard's three kinds of call, and a health check.
	callsPerConnection = 4
	// maxMessageSize leaves room for an oversized entry to get a refusal that names the limit.
	maxMessageSize = 2 * entry.MaxSize
	maxHeaderSize  = 64 << 10
	maxStreams     = 64
	// streamWindow is what a call may send that has not been read. Left to itself, gRPC lets that grow to 16 MiB.
	streamWindow = 256 << 10
	unaryTimeout = time.Minute
)

// turnedAway tells the operator of addresses that are over their limit, as a load balancer's may well be.
type turnedAway struct {
	logger *slog.Logger
	count  prometheus.Counter
	warn   rate.Sometimes
}

func newTurnedAway(logger *slog.Logger, count prometheus.Counter) *turnedAway {
	return &turnedAway{logger: logger, count: count, warn: rate.Sometimes{Interval: time.Minute}}
}

func (t *turnedAway) note(address net.Addr) {
	t.count.Inc()
	t.warn.Do(func() {
		t.logger.Warn(`an address has too many connections or calls; if it is a proxy, raise "connections_per_address" under "limits"`, "address", address)
	})
}

// newGRPC returns a server in which a caller can hold only so much memory, and a silent one only for so long.
func newGRPC(callsPerAddress int, refused func(net.Addr)) *grpc.Server {
	return grpc.NewServer(grpc.InTapHandle(limitCalls(callsPerAddress, refused)),
		grpc.MaxRecvMsgSize(maxMessageSize), grpc.MaxHeaderListSize(maxHeaderSize), grpc.MaxConcurrentStreams(maxStreams),
		grpc.StaticStreamWindowSize(streamWindow), grpc.StaticConnWindowSize(callsPerConnection*streamWindow),
		grpc.ConnectionTimeout(10*time.Second),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: dial.PingInterval / 2}),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: time.Minute, Timeout: 20 * time.Second}))
}

// limitCalls bounds the calls of each address, since each may hold a message in memory. An interceptor would miss a
// unary call whose request never ends.
func limitCalls(each int, refused func(net.Addr)) tap.ServerInHandle {
	slots := quota.New(each)
	return func(ctx context.Context, call *tap.Info) (context.Context, error) {
		p, _ := peer.FromContext(ctx) // A server's calls always have one.
		release := slots.Try(p.Addr)
		if release == nil {
			refused(p.Addr)
			return ctx, status.Errorf(codes.Unavailable, "this address has %d calls open, which is the limit; try again later", each)
		}
		cancel := func() {}
		if name := call.FullMethodName; name == pb.IngestService_Lookup_FullMethodName ||
			name == healthpb.Health_Check_FullMethodName || name == healthpb.Health_List_FullMethodName {
			ctx, cancel = context.WithTimeout(ctx, unaryTimeout)
		}
		context.AfterFunc(ctx, func() { cancel(); release() })
		return ctx, nil
	}
}
