package ingest

import (
	"context"
	"net"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/status"

	pb "github.com/rollcall-log/rollcall/proto/rollcall/v1"
)

// Register adds the ingest service, health checks and reflection to a server. Health is NOT_SERVING until
// [Service.Ready], while shared storage cannot be reached, and after [Service.Done].
func (s *Service) Register(server *grpc.Server) {
	pb.RegisterIngestServiceServer(server, rpc{Service: s})
	healthpb.RegisterHealthServer(server, healthRPC{s.health, s})
	reflection.Register(server)
}

// rpc keeps the gRPC methods out of the API of Service.
type rpc struct {
	pb.UnimplementedIngestServiceServer
	*Service
}

func (s *Service) setServing(serving bool) {
	state := healthpb.HealthCheckResponse_NOT_SERVING
	if serving {
		state = healthpb.HealthCheckResponse_SERVING
	}
	s.health.SetServingStatus("", state)
	s.health.SetServingStatus(pb.IngestService_ServiceDesc.ServiceName, state)
}

func callerOf(ctx context.Context) net.Addr {
	if p, ok := peer.FromContext(ctx); ok {
		return p.Addr
	}
	return nil
}

// runStream runs the parts of a stream until one returns, or the service stops. It does not wait for the
// others: a Send or a Recv that is stuck on the peer ends only when the handler has returned.
func (s *Service) runStream(ctx context.Context, parts ...func(context.Context) error) error {
	if s.cutOff() {
		return status.Error(codes.Unavailable, errCutOff.Error())
	}
	ctx, cancel := s.bound(ctx)
	defer cancel()
	ended := make(chan error, len(parts))
	for _, part := range parts {
		go func() { ended <- part(ctx) }()
	}
	select {
	case err := <-ended:
		if ctx.Err() == nil {
			return err
		}
	case <-s.cfg.Log.CutOff():
		return status.Error(codes.Unavailable, errCutOff.Error())
	case <-ctx.Done():
	}
	if s.ctx.Err() != nil {
		return status.Error(codes.Unavailable, errClosed.Error())
	}
	return status.FromContextError(ctx.Err()).Err()
}

// healthRPC ends its watches with the service, so that they do not hold up a graceful stop.
type healthRPC struct {
	*health.Server
	service *Service
}

func (h healthRPC) Check(ctx context.Context, req *healthpb.HealthCheckRequest) (*healthpb.HealthCheckResponse, error) {
	reply, err := h.Server.Check(ctx, req)
	if err == nil && h.service.cutOff() {
		reply.Status = healthpb.HealthCheckResponse_NOT_SERVING
	}
	return reply, err
}

func (h healthRPC) Watch(req *healthpb.HealthCheckRequest, stream healthpb.Health_WatchServer) error {
	return h.service.runStream(stream.Context(), func(context.Context) error { return h.Server.Watch(req, stream) })
}
