//go:build services && linux

package soak

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/log"
	pb "github.com/rollcall-log/rollcall/proto/rollcall/v1"
)

func TestServiceOverload(t *testing.T) {
	const (
		// capacity is what one service may have waiting for a checkpoint.
		capacity   = 64 << 20
		mostMemory = 6 * capacity
		size       = 60_000
		streams    = 32
		each       = 10*capacity/size/streams + 1
	)
	s := newSite(t, false)
	for _, p := range s.parties {
		if p != s.log {
			p.kill(0)
			p.retired = true
		}
	}
	ctx, cancel := context.WithTimeout(t.Context(), 2*patience)
	defer cancel()
	l, refused := &load{site: s}, 0
	var workers sync.WaitGroup
	for range streams {
		stream, sent := testkit.Must(pb.NewIngestServiceClient(s.conn).Submit(ctx)), make(chan entry.Hash, each)
		workers.Go(func() {
			evidence := make([]byte, size)
			for tag := range uint64(each) {
				rand.Read(evidence[:32])
				e := testkit.Sign(&entry.Standalone{Service: service, System: "flood", Platform: "SIMULATED", Evidence: evidence}, provider.Key)
				sent <- e.ID
				_ = stream.Send(&pb.SubmitRequest{Tag: tag, Entry: e.Leaf}) // Recv reports a failure.
			}
		})
		workers.Go(func() {
			for tag := range uint64(each) {
				answer, err := stream.Recv()
				if answer.GetTag() != tag || (answer.GetAccepted() == nil && answer.GetRefused().GetReason() != pb.RefusalReason_REFUSAL_REASON_UNAVAILABLE) {
					t.Errorf("entry %d got %v and %v", tag, answer, err)
					cancel()
					return
				}
				l.mu.Lock()
				if id := <-sent; answer.GetAccepted() != nil {
					l.accepted = append(l.accepted, id)
				} else {
					refused++
				}
				l.mu.Unlock()
			}
		})
	}
	workers.Wait()
	if taken := len(l.accepted) * size; taken > capacity || taken < capacity*9/10 {
		t.Fatalf("the log took %d bytes without a checkpoint, and has room for %d", taken, capacity)
	}

	for _, w := range s.witnesses {
		w.retired = false
	}
	source := testkit.Must(log.NewSource(s.logURL))
	s.until("the backlog is published", func() bool {
		return testkit.Must(s.policy.Open(testkit.Must(log.ReadCheckpoint(ctx, source)))).Size > uint64(len(l.accepted))
	})
	l.judgeAcknowledgements(s.readLog(source, nil))
	peak := s.log.life.Load().peakMemory()
	t.Logf("%d entries were accepted and %d refused; the log's memory peaked at %d MiB", len(l.accepted), refused, peak>>20)
	if peak > mostMemory {
		t.Errorf("that is over %d MiB", mostMemory>>20)
	}
}

func (l *life) peakMemory() int {
	_, line, _ := strings.Cut(string(testkit.Must(os.ReadFile(fmt.Sprintf("/proc/%d/status", l.cmd.Process.Pid)))), "VmHWM:")
	var kibibytes int
	testkit.Must(fmt.Sscan(line, &kibibytes))
	return kibibytes << 10
}
