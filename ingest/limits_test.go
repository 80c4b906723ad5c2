package ingest

import (
	"context"
	"fmt"
	"net"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/approval"
	"github.com/rollcall-log/rollcall/internal/testkit"
	pb "github.com/rollcall-log/rollcall/proto/rollcall/v1"
)

// A flood sends one leaf without end, and takes any answer.
type flood struct {
	pb.IngestService_SubmitServer
	leaf []byte
	read atomic.Int64
}

func (f *flood) Recv() (*pb.SubmitRequest, error) {
	f.read.Add(1)
	return &pb.SubmitRequest{Entry: f.leaf}, nil
}

func (*flood) Send(*pb.SubmitResponse) error { return nil }

func TestAStreamIsReadUntilItsQueuesAreFull(t *testing.T) {
	w, e := readyWorld(t), numbered(0)
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		stored := make(chan struct{})
		w.service.flights.mu.Lock()
		w.service.flights.byID[e.ID] = &flight{landed: make(chan struct{}), add: func() func() error {
			return func() error { <-stored; return nil }
		}}
		w.service.flights.mu.Unlock()
		caller := &flood{leaf: e.Leaf}
		p := newPipeline(w.service, caller)
		for _, stage := range []func(context.Context) error{p.receive, p.acknowledge, p.prove} {
			go func() { _ = stage(ctx) }()
		}
		// Each stage that waits holds one entry more.
		if synctest.Wait(); caller.read.Load() != 1024+2 {
			t.Errorf("%d were read while the storage stood still", caller.read.Load())
		}
		close(stored)
		if synctest.Wait(); caller.read.Load() != 2*1024+3 {
			t.Errorf("%d were read while no checkpoint came", caller.read.Load())
		}
	})
}

func TestLookupsTakeTurns(t *testing.T) {
	w := readyWorld(t)
	lookUp := func(ctx context.Context, from net.Addr) codes.Code {
		ctx = peer.NewContext(ctx, &peer.Peer{Addr: from})
		_, err := rpc{Service: w.service}.Lookup(ctx, &pb.LookupRequest{Subject: &pb.LookupRequest_EntryId{EntryId: make([]byte, 32)}})
		return status.Code(err)
	}
	waits := func(from net.Addr) bool {
		ctx, cancel := context.WithTimeout(w.ctx, 20*time.Millisecond)
		defer cancel()
		return lookUp(ctx, from) != codes.OK
	}
	greedy, other := &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1)}, &net.TCPAddr{IP: net.IPv4(192, 0, 2, 2)}
	for held := range 4 {
		if code := lookUp(w.ctx, greedy); code != codes.OK {
			t.Fatalf("beside %d of its own: %v", held, code)
		}
		w.service.looking.Try(greedy)
	}
	if !waits(greedy) {
		t.Error("an address has had a fifth turn")
	}
	for held := range 8 {
		if code := lookUp(w.ctx, other); code != codes.OK {
			t.Fatalf("beside %d others: %v", held, code)
		}
		w.service.lookups <- struct{}{}
	}
	if !waits(other) {
		t.Error("a ninth proof was assembled")
	}
}

func TestTheMostApprovalsInAnAnswer(t *testing.T) {
	w := readyWorld(t)
	declared := sign(declaration("chat"), provider)
	w.submit(declared)
	measurement := approval.Measurement("simulated", map[string][]byte{"digest": testkit.TEE.Measurement[:]})
	var logged uint64
	approveUpTo := func(count uint64) {
		for ; logged < count; logged++ {
			ruling := approve(declared.ID, 0)
			ruling.Reason = fmt.Sprint(logged)
			release := &entry.Ruling{Service: "chat", Release: ruling.Reason, Subject: measurement}
			w.smuggle(sign(ruling, verifier).Leaf, sign(release, verifier).Leaf)
		}
	}
	body := enrolment(declared.ID, w.checkpoint(0))
	body.Evidence = testkit.Must(testkit.TEE.Attest(entry.Hash{}))
	enrolled := sign(body, instanceKey, enrolmentKey)
	w.submit(enrolled)
	w.submit(sign(batch(enrolled.ID, 0, 0), instanceKey))
	for _, c := range []struct {
		logged              uint64
		inProof, ofDeclared int
	}{{31, 62, 31}, {32, 64, 32}, {33, 64, 33}, {64, 64, 64}, {65, 64, 64}} {
		approveUpTo(c.logged)
		inProof := len(w.wantStatus(enrolled.ID, 0, pb.LookupStatus_LOOKUP_STATUS_FOUND).GetApprovals())
		if ofDeclared := len(testkit.Must(w.approvalsOf(declared.ID[:])).GetApprovals()); inProof != c.inProof || ofDeclared != c.ofDeclared {
			t.Errorf("of %d each, a proof has %d and the declaration %d", c.logged, inProof, ofDeclared)
		}
	}
}
