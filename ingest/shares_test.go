package ingest

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-log/rollcall/entry"
)

// fill takes leaves of a size until the pool refuses, and returns how many it got.
func fill(p *pool, id byte, size int, now time.Time) (n int, err error) {
	for {
		if _, err := p.take(entry.Hash{id}, size, now); err != nil {
			return n, err
		}
		n++
	}
}

func TestASubmitterHoldsNoMoreThanStaysFree(t *testing.T) {
	const size = 16<<10 - flightOverhead
	p := newPool(servicesBacklog, 0)
	for id, want := range []int{4096, 2048, 1024} {
		if n, err := fill(p, byte(id), size, time.Time{}); n != want || !errors.Is(err, errBacklog) {
			t.Errorf("submitter %d got %d entries, then %v; want %d", id, n, err, want)
		}
	}
	// The first has more than its part by now, and gets nothing back until it has less.
	p.shares[entry.Hash{0}].release(size)
	if n, _ := fill(p, 0, size, time.Time{}); n != 0 {
		t.Errorf("the first got %d more", n)
	}
}

func TestASubmitterKeepsToItsRate(t *testing.T) {
	p, now := newPool(servicesBacklog, 10_000), time.Unix(1e9, 0)
	for _, c := range []struct {
		id    byte
		after time.Duration
		want  int
	}{{0, 0, 100}, {1, 0, 100}, {0, 2 * time.Second, 20}, {0, time.Hour, 100}} {
		if n, err := fill(p, c.id, 1000, now.Add(c.after)); n != c.want || !errors.Is(err, errRate) {
			t.Errorf("submitter %d after %v got %d entries, then %v; want %d", c.id, c.after, n, err, c.want)
		}
	}
	if _, err := newPool(servicesBacklog, 1).take(entry.Hash{}, entry.MaxSize, now); err != nil {
		t.Errorf("the largest entry at the lowest rate: %v", err)
	}
}

func TestAFloodStarvesNoOtherServiceAndNoNonce(t *testing.T) {
	w := readyWorld(t)
	declared, first := w.enrol()
	second := sign(enrolment(declared.ID, w.checkpoint(time.Second)), stranger, enrolmentKey)
	w.submit(second)
	w.service.flights.mu.Lock()
	w.service.flights.services.size = 64 << 10
	w.service.flights.mu.Unlock()

	w.witnessDown.Store(true)
	flooded := uint64(0)
	for ; flooded < 100; flooded++ {
		if _, refused := w.service.admit(w.ctx, sign(batch(first.ID, flooded, flooded), instanceKey).Leaf); refused != nil {
			break
		}
	}
	another := sign(batch(second.ID, 0, 0), stranger)
	if _, refused := w.service.admit(w.ctx, another.Leaf); refused.GetReason() != unavailable || !strings.Contains(refused.GetMessage(), "this submitter") {
		t.Fatalf("after %d batches, another guard of the same service got %v", flooded, refused)
	}
	stream := w.stream()
	others := []*entry.Entry{sign(declaration("other"), stranger), sign(&entry.Nonce{Checkpoint: w.checkpoint(0)}, verifier)}
	for tag, e := range others {
		w.send(stream, uint64(tag), e)
		w.wantAccepted(stream, uint64(tag))
	}
	w.witnessDown.Store(false)
	for tag, e := range others {
		w.wantIncluded(stream, uint64(tag), e)
	}
	w.submit(another)
}

func TestResendingAnEntrySpendsNobodysRate(t *testing.T) {
	w := newWorld(t)
	w.restart(func(c *Config) { c.VerifierRate = 1 })
	nonce := func(n byte) []byte {
		return sign(&entry.Nonce{Random: [32]byte{n}, Checkpoint: w.checkpoint(0)}, verifier).Leaf
	}
	first := nonce(0)
	for range 2 * entry.MaxSize / len(first) {
		if _, refused := w.service.admit(w.ctx, first); refused != nil {
			t.Fatal(refused)
		}
	}
	for n := 1; ; n++ {
		_, refused := w.service.admit(w.ctx, nonce(byte(n)))
		if over := (n+1)*len(first) > entry.MaxSize+100; over || refused != nil {
			if refused.GetReason() != unavailable || (n+1)*len(first) <= entry.MaxSize {
				t.Errorf("nonce %d of %d bytes got %v", n, len(first), refused)
			}
			return
		}
	}
}
