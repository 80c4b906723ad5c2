package roll

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/rollcall-log/rollcall/entry"
)

func (r *rig) wantStatus(want Status) {
	r.t.Helper()
	if got := r.Status(); got != want {
		r.t.Fatalf("got %+v, want %+v", got, want)
	}
}

func TestStatusFollowsATicket(t *testing.T) {
	r := newRig(t, windowOf(2))
	var outcomes []entry.Outcome
	var since []time.Time
	r.config.OnRecord = func(o entry.Outcome) { outcomes = append(outcomes, o) }
	r.config.OnVerified = func(t time.Time) { since = append(since, t) }
	r.wantStatus(Status{Refusal: ErrNotEnrolled, Unverified: 1})
	if len(r.UnverifiedBatches()) > 0 {
		t.Error("the declaration passed for a batch")
	}
	r.settle()
	tickets := r.admit(2)
	r.refuses(ErrWindowFull)
	r.wantStatus(Status{Refusal: ErrWindowFull, InUse: 2, Demand: 3, Open: 2})

	r.finish(tickets[1])
	ended, batch := r.clock, r.oneAfter(0, entry.TypeBatch)
	r.wantStatus(Status{Refusal: ErrWindowFull, InUse: 2, Demand: 3, Open: 1, Unverified: 1})
	if got := r.UnverifiedBatches(); len(got) != 1 || got[0].ID != batch.ID {
		t.Errorf("got %v", got)
	}
	r.include(batch)
	r.wantStatus(Status{InUse: 1, Demand: 1, Open: 1})
	r.callRoll()
	r.settle()
	r.Close()
	r.wantStatus(Status{Refusal: ErrClosed, InUse: 1, Demand: 1, Open: 1})
	if !slices.Equal(outcomes, []entry.Outcome{entry.Served}) || !slices.Equal(since, []time.Time{ended}) || len(r.UnverifiedBatches()) > 0 {
		t.Errorf("it told of %v, and of batches that waited since %v", outcomes, since)
	}
}

// play sends so many requests in each step, each of which holds its ticket for ten steps.
func play(t *testing.T, window uint64, arrivals []int) (refused int, peak uint64) {
	r := servingRig(t, windowOf(uint32(window)))
	held := map[int][]*Ticket{}
	for step, n := range arrivals {
		r.finish(held[step]...)
		r.settle()
		for range n {
			if ticket, err := r.Admit(); errors.Is(err, ErrWindowFull) {
				refused++
			} else {
				held[step+10] = append(held[step+10], ticket)
			}
		}
	}
	peak = r.PeakDemand()
	if again := r.PeakDemand(); again != 0 {
		t.Errorf("the peak stayed at %d", again)
	}
	return refused, peak
}

func TestPeakDemandIsTheWindowThatWouldDo(t *testing.T) {
	for name, traffic := range map[string]struct {
		arrivals []int
		needs    uint64
	}{
		"steady": {slices.Repeat([]int{2}, 25), 20},
		"bursts": {slices.Repeat([]int{30, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0}, 2), 30},
	} {
		for _, window := range []uint64{1, 7, traffic.needs - 1, traffic.needs} {
			refused, peak := play(t, window, traffic.arrivals)
			if (refused > 0) != (window < traffic.needs) || (refused > 0) != (peak > window) || peak < traffic.needs || peak > traffic.needs+2 {
				t.Errorf("%s, in a window of %d: %d refused, and a peak of %d", name, window, refused, peak)
			}
		}
	}
}
