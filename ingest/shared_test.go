package ingest

import (
	"testing"

	"google.golang.org/grpc/codes"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/log/storage"
	pb "github.com/rollcall-log/rollcall/proto/rollcall/v1"
)

// join starts a front end, and makes it the one that the world talks to.
func (w *world) join(shared storage.Backend) *node {
	w.node = startNodeOn(shared, w.dir, func(c *Config) { c.IndexDir = w.TempDir() })
	w.Cleanup(w.stop)
	w.dial(w.address)
	w.awaitReady()
	return w.node
}

func TestAFrontEndKnowsWhatAnotherHasJustProved(t *testing.T) {
	w, shared := newWorld(t), testkit.NewShared()
	one, other := w.join(shared.Connect()), w.join(shared.Connect())
	for n := range uint64(10) {
		body := declaration("chat")
		body.Serial = n
		declared := sign(body, provider)
		w.dial(one.address)
		w.submit(declared)
		w.dial(other.address)
		w.submit(sign(enrolment(declared.ID, w.checkpoint(0)), instanceKey, enrolmentKey))
	}
}

func TestAFrontEndWithoutStorageSendsItsCallersAway(t *testing.T) {
	w, connection := newWorld(t), testkit.NewShared().Connect()
	w.join(connection)
	watch := testkit.Must(w.rpc.WatchNonces(w.ctx, &pb.WatchNoncesRequest{}))
	testkit.Must(watch.Recv())
	health := func() healthpb.HealthCheckResponse_ServingStatus {
		return testkit.Must(healthpb.NewHealthClient(w.conn).Check(w.ctx, &healthpb.HealthCheckRequest{})).GetStatus()
	}

	connection.Cut(true)
	if _, err := watch.Recv(); status.Code(err) != codes.Unavailable || health() != healthpb.HealthCheckResponse_NOT_SERVING {
		t.Fatalf("the watch gave %v, and health is %v", err, health())
	}
	connection.Cut(false)
	w.submit(numbered(1))
	if health() != healthpb.HealthCheckResponse_SERVING {
		t.Fatal("it is still not healthy")
	}
}
