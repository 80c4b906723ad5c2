package ingest

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rollcall-log/rollcall/entry"
	pb "github.com/rollcall-log/rollcall/proto/rollcall/v1"
)

const (
	// maxLookups bounds the memory of lookups, each of which may be reading a bundle of 16 MiB.
	maxLookups = 8
	// cachedLeaves saves reading the bundles of live declarations and enrolments for every proof.
	cachedLeaves    = 256
	cachedInstances = 4096
)

var (
	errPending     = errors.New("the log has no proof of this yet; try again shortly")
	errNeverIssued = errors.New("the instance's final batch says that it never issued this ticket")
)

// A subject is an entry or, if it has a ticket, a request to the instance that id names.
type subject struct {
	id     entry.Hash
	ticket *uint64
	// approvals asks for those of the declaration that id names.
	approvals bool
}

// An answer is entries, by index or proved. The first of main is the entry asked for or the ticket's batch, which
// its enrolment and declaration follow.
type answer[T any] struct{ main, blobs, approvals []T }

// lookup proves all that belongs to a subject under one checkpoint. Its errors are fit for strangers to read.
func (s *Service) lookup(ctx context.Context, what subject) (answer[*entry.Inclusion], error) {
	var proofs answer[*entry.Inclusion]
	if err := s.available(); err != nil {
		return proofs, err
	}
	ctx, cancel := s.bound(ctx)
	defer cancel()
	select {
	case s.lookups <- struct{}{}:
		defer func() { <-s.lookups }()
	case <-ctx.Done():
		return proofs, s.trouble(ctx, ctx.Err())
	}
	indexes, err := s.find(ctx, what)
	if err == nil {
		proofs, err = s.assemble(ctx, indexes)
	}
	if err != nil && !errors.Is(err, errPending) && !errors.Is(err, errNeverIssued) {
		err = s.trouble(ctx, err)
	}
	return proofs, err
}

func (s *Service) find(ctx context.Context, what subject) (found answer[uint64], err error) {
	at, err := s.index.locate(what.id)
	switch {
	case err != nil:
		return found, err
	case at == nil:
		return found, errPending
	case what.ticket != nil:
		return s.findTicket(ctx, at, what.id, *what.ticket)
	}
	if found.main = []uint64{at.Index}; !what.approvals || at.Role != entry.TypeDeclaration {
		return found, nil
	}
	e, err := s.entryAt(ctx, at.Index)
	if err == nil {
		declared := entry.Subject{Kind: entry.SubjectDeclaration, ID: e.ID}
		found.approvals, err = s.index.approvals(e.Body.(*entry.Declaration).Service, math.MaxUint64, declared.Digest())
	}
	return found, err
}

func (s *Service) findTicket(ctx context.Context, enrolment *location, instance entry.Hash, ticket uint64) (found answer[uint64], err error) {
	batch, recorded, err := s.index.batchOf(instance, ticket)
	if err != nil {
		return found, err
	}
	if !recorded {
		if never, err := s.index.neverIssued(instance, ticket); err != nil || !never {
			return found, cmp.Or(err, errPending)
		}
		return found, errNeverIssued
	}
	a, err := s.attachedTo(ctx, enrolment)
	if err != nil {
		return found, err
	}
	found.main, found.blobs = []uint64{batch, enrolment.Index, enrolment.Declaration}, a.blobs
	found.approvals, err = s.index.approvals(a.service, enrolment.Index, a.subjects...)
	return found, err
}

func (s *Service) assemble(ctx context.Context, indexes answer[uint64]) (proofs answer[*entry.Inclusion], err error) {
	// The index is written a moment before its view appears.
	v, err := s.covering(ctx, slices.Max(slices.Concat(indexes.main, indexes.blobs, indexes.approvals)))
	prove := func(indexes []uint64) (out []*entry.Inclusion) {
		for _, index := range indexes {
			in := &entry.Inclusion{Index: index}
			if err == nil {
				in.Leaf, err = s.leaf(ctx, v, index)
			}
			if err == nil {
				in.Checkpoint = v.Checkpoint.Note
				in.Path, err = v.Tree.InclusionPath(ctx, index)
			}
			out = append(out, in)
		}
		return out
	}
	proofs = answer[*entry.Inclusion]{prove(indexes.main), prove(indexes.blobs), prove(indexes.approvals)}
	return proofs, err
}

func (s *Service) leaf(ctx context.Context, v *view, index uint64) ([]byte, error) {
	if leaf, cached := s.leaves.Get(index); cached {
		return leaf, nil
	}
	leaf, err := v.Tree.Leaf(ctx, index)
	if err == nil {
		s.leaves.Add(index, leaf)
	}
	return leaf, err
}

func (r rpc) Lookup(ctx context.Context, req *pb.LookupRequest) (*pb.LookupResponse, error) {
	var what subject
	id := req.GetEntryId()
	if ticket := req.GetTicket(); ticket != nil {
		id, what.ticket = ticket.GetInstance(), new(ticket.GetNumber())
	}
	if declaration := req.GetApprovalsOf(); declaration != nil {
		id, what.approvals = declaration, true
	}
	if len(id) != len(what.id) {
		return nil, status.Errorf(codes.InvalidArgument, "name an entry or a ticket's instance by its identity, of 32 bytes and not %d", len(id))
	}
	what.id = entry.Hash(id)
	release, err := r.looking.Wait(ctx, callerOf(ctx))
	if err != nil {
		return nil, status.FromContextError(err).Err()
	}
	defer release()
	proofs, err := r.lookup(ctx, what)
	switch {
	case errors.Is(err, errPending):
		return &pb.LookupResponse{Status: pb.LookupStatus_LOOKUP_STATUS_PENDING}, nil
	case errors.Is(err, errNeverIssued):
		return &pb.LookupResponse{Status: pb.LookupStatus_LOOKUP_STATUS_NEVER_ISSUED}, nil
	case err != nil:
		return nil, status.Error(codes.Unavailable, err.Error())
	}
	main := append(texts(proofs.main), nil, nil)
	return &pb.LookupResponse{Status: pb.LookupStatus_LOOKUP_STATUS_FOUND, Entry: main[0], Enrolment: main[1], Declaration: main[2],
		Blobs: texts(proofs.blobs), Approvals: texts(proofs.approvals)}, nil
}

func texts(proofs []*entry.Inclusion) (out [][]byte) {
	for _, proof := range proofs {
		text, _ := proof.MarshalText() // It cannot fail.
		out = append(out, text)
	}
	return out
}
