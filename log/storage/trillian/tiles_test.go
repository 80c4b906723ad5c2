package trillian

import (
	"context"
	"errors"
	"testing"

	"github.com/google/trillian"
	"github.com/google/trillian/types"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/log"
)

// A shrunken server refuses to prove anything from an earlier size, and then shows a root.
type shrunken struct {
	trillian.TrillianLogClient
	root types.LogRootV1
	err  error
}

func (s shrunken) GetLatestSignedLogRoot(_ context.Context, r *trillian.GetLatestSignedLogRootRequest, _ ...grpc.CallOption) (*trillian.GetLatestSignedLogRootResponse, error) {
	if r.GetFirstTreeSize() > 0 {
		return nil, status.Error(codes.InvalidArgument, "SecondTreeSize: 0, want > 0")
	}
	return &trillian.GetLatestSignedLogRootResponse{SignedLogRoot: &trillian.SignedLogRoot{LogRoot: testkit.Must(s.root.MarshalBinary())}}, s.err
}

func TestOnlyATreeThatIsSeenToBeSmallerStopsTheLog(t *testing.T) {
	hash := make([]byte, 32)
	for name, tt := range map[string]struct {
		server    shrunken
		temporary bool
	}{
		"the database is down":     {shrunken{err: status.Error(codes.Unknown, "conn closed")}, true},
		"the database fails again": {shrunken{}, true},
		"the database is back":     {shrunken{root: types.LogRootV1{TreeSize: 3, RootHash: hash, TimestampNanos: 1}}, true},
		"an old backup":            {shrunken{root: types.LogRootV1{TreeSize: 2, RootHash: hash, TimestampNanos: 1}}, false},
	} {
		s := &store{database: &database{}, rpc: tt.server}
		if _, err := s.rootAfter(t.Context(), entry.Head{Size: 3}); err == nil || errors.Is(err, log.ErrUnreachable) != tt.temporary {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
