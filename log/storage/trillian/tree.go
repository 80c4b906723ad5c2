package trillian

import (
	"context"
	"fmt"

	"github.com/google/trillian"
	"github.com/google/trillian/client"
	"github.com/google/trillian/types"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"
)

// findTree ties the origin to one tree, for good.
func (s *store) findTree(ctx context.Context, cfg Config) error {
	// The client would try for ever to reach Trillian.
	ctx, cancel := context.WithTimeout(ctx, 2*callTimeout)
	defer cancel()
	admin := trillian.NewTrillianAdminClient(s.conn)
	id, err := s.treeOf(ctx, cfg.Origin)
	switch {
	case err != nil:
		return err
	case id == 0 && cfg.TreeID == 0:
		id, err = s.makeTree(ctx, admin, cfg.Origin)
	case id == 0:
		if _, err = s.clientOf(ctx, admin, cfg.TreeID); err == nil {
			id, err = s.claim(ctx, cfg.Origin, cfg.TreeID)
		}
	}
	if err != nil {
		return err
	}
	if cfg.TreeID != 0 && id != cfg.TreeID {
		return fmt.Errorf("the log %q is in Trillian's tree %d, not %d; name that one, or none", cfg.Origin, id, cfg.TreeID)
	}
	s.id = id
	s.tree, err = s.clientOf(ctx, admin, id)
	return err
}

func (s *store) makeTree(ctx context.Context, admin trillian.TrillianAdminClient, origin string) (int64, error) {
	// This says at once why Trillian cannot be reached, where the next call would only time out.
	if _, err := admin.ListTrees(ctx, &trillian.ListTreesRequest{}); err != nil {
		return 0, s.secrets.Temporary("Trillian", err)
	}
	tree, err := client.CreateAndInitTree(ctx, &trillian.CreateTreeRequest{Tree: &trillian.Tree{
		TreeState: trillian.TreeState_ACTIVE, TreeType: trillian.TreeType_LOG, DisplayName: "rollcall", MaxRootDuration: durationpb.New(0),
	}}, admin, s.rpc)
	if err != nil {
		return 0, s.secrets.Temporary("make a tree in Trillian", err)
	}
	id, err := s.claim(ctx, origin, tree.GetTreeId())
	if err == nil && id != tree.GetTreeId() {
		// Another front end was first. An empty tree that is left over does no harm.
		_, _ = admin.DeleteTree(ctx, &trillian.DeleteTreeRequest{TreeId: tree.GetTreeId()})
	}
	return id, err
}

func (s *store) clientOf(ctx context.Context, admin trillian.TrillianAdminClient, id int64) (*client.LogClient, error) {
	tree, err := admin.GetTree(ctx, &trillian.GetTreeRequest{TreeId: id})
	switch {
	case status.Code(err) == codes.NotFound || tree.GetDeleted():
		return nil, fmt.Errorf("there is no tree %d in Trillian; check its address and the tree's ID", id)
	case err != nil:
		return nil, s.secrets.Temporary("Trillian", err)
	case tree.GetTreeType() != trillian.TreeType_LOG:
		return nil, fmt.Errorf("the tree %d in Trillian has the type %v; name one of the type LOG, or none to have one made", id, tree.GetTreeType())
	}
	return client.NewFromTree(s.rpc, tree, types.LogRootV1{})
}
