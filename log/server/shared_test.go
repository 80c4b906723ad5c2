package server

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/log"
	"github.com/rollcall-log/rollcall/log/storage"
)

func TestAFrontEndRidesOutItsStorage(t *testing.T) {
	shared := testkit.NewShared()
	connection := shared.Connect()
	s := newSite(t, func(context.Context) (storage.Backend, error) { return connection, nil })
	cut := s.start()
	s.place = inMemory(shared)
	other := s.start()
	l := s.startLoad(cut, other)
	l.awaitMoves(2)

	connection.Cut(true)
	s.wantHeaders(cut.url+"/checkpoint", http.StatusServiceUnavailable, plainText, "no-store")
	s.eventually("the front end gives up its submitters", func() bool { return isClosed(cut.CutOff()) })
	l.awaitMoves(2)
	if isClosed(other.CutOff()) || !strings.Contains(s.warnings.String(), "cannot use its storage") {
		t.Error("the wrong front end is cut off, or nothing was said")
	}
	connection.Cut(false)
	s.eventually("it takes them again", func() bool { return !isClosed(cut.CutOff()) })
	l.finish(cut)
}

func TestClosingDoesNotWaitForStorageThatIsDown(t *testing.T) {
	connection := testkit.NewShared().Connect()
	s := newSite(t, func(context.Context) (storage.Backend, error) { return connection, nil })
	f := s.start()
	s.await(f.Log, 0, 2)
	connection.Cut(true)
	wait := f.Add(s.ctx, []byte("leaf"))
	s.stop(f)
	if err := wait(); !errors.Is(err, ErrClosed) {
		t.Fatalf("a leaf that was never stored: got %v", err)
	}
}

func TestStorageThatGoesBackStopsTheFrontEnd(t *testing.T) {
	shared := testkit.NewShared()
	s := newSite(t, inMemory(shared))
	f := s.start()
	s.add(f.Log, "early", 2)
	s.await(f.Log, 2, 3)
	restore := shared.Backup()
	s.add(f.Log, "late", 2)
	s.await(f.Log, 4, 3)
	restore()
	s.awaitFatal(f.Log, "has gone back")
	s.wantHeaders(f.url+"/checkpoint", http.StatusServiceUnavailable, plainText, "no-store")
}

// flaky fails every fifth write, by turns before and after it lands.
type flaky struct {
	storage.Backend
	writes *atomic.Int64
}

func (f flaky) write(do func() error) error {
	switch f.writes.Add(1) % 10 {
	case 0:
		return log.ErrUnreachable
	case 5:
		return errors.Join(do(), log.ErrUnreachable)
	}
	return do()
}

func (f flaky) Append(ctx context.Context, leaves [][]byte) ([][]byte, error) {
	return leaves, f.write(func() error { return second(f.Backend.Append(ctx, leaves)) })
}

func (f flaky) Update(ctx context.Context, path string, change func([]byte) ([]byte, error)) error {
	return f.write(func() error { return f.Backend.Update(ctx, path, change) })
}

func TestWritesWithUnknownOutcomesLoseNothingAndForkNothing(t *testing.T) {
	shared := testkit.NewShared()
	s := newSite(t, func(context.Context) (storage.Backend, error) { return flaky{shared.Connect(), new(atomic.Int64)}, nil })
	one, other := s.start(), s.start()
	l := s.startLoad(one, other)
	l.awaitMoves(25)
	l.finish(one)
	l.finish(other)
}

// A witness that has been sent a larger checkpoint by another front end does not show the log to be behind it.
func TestBeingOvertakenIsNoObjection(t *testing.T) {
	shared := testkit.NewShared()
	s := newSite(t, inMemory(shared))
	slow := s.start()
	s.await(slow.Log, 0, 3)
	release := make(chan struct{})
	s.eachWitness(func(w *testWitness) { w.hold(release) })
	s.add(slow.Log, "first", 1)
	s.eventually("the first checkpoint is signed", func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		return len(s.signed) == 2
	})
	s.add(slow.Log, "second", 1)

	// The other front end gets its cosignatures, and stalls before it can publish them.
	h := &hesitant{Backend: shared.Connect(), stopped: make(chan struct{}), release: make(chan struct{})}
	h.armed.Store(true)
	s.place = func(context.Context) (storage.Backend, error) { return h, nil }
	s.eachWitness((*testWitness).heal)
	s.start()
	s.eventually("the other has its quorum", func() bool { return isClosed(h.stopped) })
	close(release)
	s.await(slow.Log, 2, 2)
	close(h.release)
	s.check(slow.Err())
}

// An outrun back end lets another front end sign a larger tree during each of its first attempts to.
type outrun struct {
	storage.Backend
	overtake func()
	races    atomic.Int64
}

func (o *outrun) Update(ctx context.Context, path string, change func([]byte) ([]byte, error)) error {
	return o.Backend.Update(ctx, path, func(old []byte) ([]byte, error) {
		if path == signedPath && o.races.Add(1) < 5 {
			o.overtake()
		}
		return change(old)
	})
}

func TestANewcomerNeedNotOutrunTheOthers(t *testing.T) {
	shared := testkit.NewShared()
	s := newSite(t, inMemory(shared))
	busy := s.start()
	var size uint64
	late := &outrun{Backend: shared.Connect(), overtake: func() {
		size++
		s.add(busy.Log, fmt.Sprint("leaf ", size), 1)
		s.await(busy.Log, size, 2)
	}}
	newcomer := &Log{cfg: s.cfg, store: late, shared: true}
	first, err := newcomer.resume(s.ctx)
	if err != nil || first.size() != 1 || late.races.Load() != 2 {
		t.Fatalf("it raced %d times: %v", late.races.Load(), err)
	}
}
