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
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/rollcall-log/rollcall/internal/quota"
)

const (
	defaultConnections = 256
	// callsPerConnection has room for a guard's three kinds of call, and a health check.
	callsPerConnection = 4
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

// limitCalls bounds the calls of each address, since each may hold a message in memory.
func limitCalls(each int, refused func(net.Addr)) []grpc.ServerOption {
	slots := quota.New(each)
	limited := func(ctx context.Context, call func() error) error {
		p, _ := peer.FromContext(ctx) // A server's calls always have one.
		release := slots.Try(p.Addr)
		if release == nil {
			refused(p.Addr)
			return status.Errorf(codes.Unavailable, "this address has %d calls open, which is the limit; try again later", each)
		}
		defer release()
		return call()
	}
	return []grpc.ServerOption{
		grpc.StreamInterceptor(func(server any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
			return limited(stream.Context(), func() error { return handler(server, stream) })
		}),
		grpc.UnaryInterceptor(func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (reply any, err error) {
			err = limited(ctx, func() error {
				reply, err = handler(ctx, request)
				return err
			})
			return reply, err
		}),
	}
}
