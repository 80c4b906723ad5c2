package ingest

import (
	"errors"
	"io"
	"strings"
	"sync"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/testkit"
	pb "github.com/rollcall-log/rollcall/proto/rollcall/v1"
)

func (w *world) stream() pb.IngestService_SubmitClient { return testkit.Must(w.rpc.Submit(w.ctx)) }

func (w *world) send(stream pb.IngestService_SubmitClient, tag uint64, e *entry.Entry) {
	w.Helper()
	w.check(stream.Send(&pb.SubmitRequest{Tag: tag, Entry: e.Leaf}))
}

func (w *world) wantAccepted(stream pb.IngestService_SubmitClient, tag uint64) {
	w.Helper()
	if answer, err := stream.Recv(); answer.GetAccepted() == nil || answer.GetTag() != tag {
		w.Fatalf("got %v and %v, want tag %d accepted", answer, err, tag)
	}
}

func (w *world) wantIncluded(stream pb.IngestService_SubmitClient, tag uint64, e *entry.Entry) uint64 {
	w.Helper()
	answer, err := stream.Recv()
	if answer.GetIncluded() == nil || answer.GetTag() != tag {
		w.Fatalf("got %v and %v, want tag %d included", answer, err, tag)
	}
	return w.verify(inclusion(e, answer.GetIncluded()))
}

func inclusion(e *entry.Entry, included *pb.Included) *entry.Inclusion {
	path := testkit.Must(entry.ParsePath(included.GetPath()))
	return &entry.Inclusion{Leaf: e.Leaf, Index: included.GetIndex(), Path: path, Checkpoint: included.GetCheckpoint()}
}

func TestStreamsRaceWithTheSameEntries(t *testing.T) {
	w := readyWorld(t)
	entries := make([]*entry.Entry, 600)
	for i := range entries {
		entries[i] = numbered(uint64(i))
	}
	var streams sync.WaitGroup
	answers := make([][]*pb.SubmitResponse, 3)
	for i := range answers {
		stream := w.stream()
		streams.Go(func() {
			for tag, e := range entries {
				_ = stream.Send(&pb.SubmitRequest{Tag: uint64(tag), Entry: e.Leaf}) // Recv reports a failure.
			}
			_ = stream.CloseSend()
		})
		streams.Go(func() {
			answer, err := stream.Recv()
			for ; err == nil; answer, err = stream.Recv() {
				answers[i] = append(answers[i], answer)
			}
			if !errors.Is(err, io.EOF) {
				t.Error(err)
			}
		})
	}
	streams.Wait()
	for _, got := range answers {
		accepted := map[uint64]bool{}
		for _, answer := range got {
			switch tag := answer.GetTag(); {
			case answer.GetAccepted() != nil && !accepted[tag]:
				accepted[tag] = true
			case answer.GetIncluded() != nil && accepted[tag]:
				w.verify(inclusion(entries[tag], answer.GetIncluded()))
			default:
				t.Fatalf("unexpected answer %v", answer)
			}
		}
		if len(got) != 2*len(entries) {
			t.Errorf("got %d answers", len(got))
		}
	}
	w.wantSize(uint64(len(entries)))
}

func TestEntriesAreAcceptedWhileTheWitnessIsDown(t *testing.T) {
	w := readyWorld(t)
	w.witnessDown.Store(true)
	stream := w.stream()
	entries := []*entry.Entry{numbered(0), numbered(1), numbered(0)}
	for tag, e := range entries {
		w.send(stream, uint64(tag), e)
		w.wantAccepted(stream, uint64(tag))
	}
	w.wantSize(2)

	// A backlog that is full turns away new entries, and still answers those that it has.
	fill := func(bytes int) {
		w.service.flights.mu.Lock()
		defer w.service.flights.mu.Unlock()
		w.service.flights.services.used += bytes
	}
	fill(servicesBacklog)
	if _, refused := w.service.admit(w.ctx, numbered(2).Leaf); refused.GetReason() != unavailable {
		t.Errorf("a new entry: got %v", refused)
	}
	if _, refused := w.service.admit(w.ctx, numbered(1).Leaf); refused != nil {
		t.Errorf("a duplicate: got %v", refused)
	}
	fill(-servicesBacklog)

	w.witnessDown.Store(false)
	for tag, want := range []uint64{0, 1, 0} {
		if index := w.wantIncluded(stream, uint64(tag), entries[tag]); index != want {
			t.Errorf("tag %d is at %d", tag, index)
		}
	}
	fs := &w.service.flights
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if fs.services.used != 0 || len(fs.byID)+len(fs.byLeafHash) != 0 {
		t.Errorf("%d entries and %d bytes are still counted", len(fs.byID), fs.services.used)
	}
}

func TestAReferenceMayBeInFlight(t *testing.T) {
	w := readyWorld(t)
	declared := sign(declaration("chat"), provider)
	enrolled := sign(enrolment(declared.ID, w.checkpoint(0)), instanceKey, enrolmentKey)
	stream := w.stream()
	for tag, e := range []*entry.Entry{declared, enrolled, sign(batch(enrolled.ID, 0), instanceKey)} {
		w.send(stream, uint64(tag), e)
	}
	for range 6 {
		answer := testkit.Must(stream.Recv())
		if included := answer.GetIncluded(); answer.GetRefused() != nil || (included != nil && included.GetIndex() != answer.GetTag()) {
			t.Fatalf("got %v", answer)
		}
	}
}

func TestAnOversizedEntryIsRefusedAndTheStreamGoesOn(t *testing.T) {
	w := readyWorld(t)
	stream := w.stream()
	w.send(stream, 1, &entry.Entry{Leaf: make([]byte, entry.MaxSize+1)})
	if refused := testkit.Must(stream.Recv()).GetRefused(); refused.GetReason() != invalid || !strings.Contains(refused.GetMessage(), "65535") {
		t.Fatalf("got %v", refused)
	}
	w.send(stream, 2, numbered(0))
	w.wantAccepted(stream, 2)
}

func TestACallerWhoDoesNotReadHoldsUpNobody(t *testing.T) {
	w := readyWorld(t)
	// The answers to these are several times the stream's window.
	stuck := w.stream()
	for tag := range uint64(maxUnanswered) {
		w.send(stuck, tag, numbered(tag))
	}
	w.check(second(w.service.covering(w.ctx, maxUnanswered-1)))
	if index := w.submit(numbered(maxUnanswered)); index != maxUnanswered {
		t.Fatalf("the entry is at %d", index)
	}
	w.check(w.service.Close())
	var err error
	for err == nil {
		_, err = stuck.Recv()
	}
	if status.Code(err) != codes.Unavailable {
		t.Fatalf("the stream ended with %v", err)
	}
}
