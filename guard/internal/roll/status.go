package roll

import "github.com/rollcall-log/rollcall/entry"

// Status is what a host may learn of a roll. It holds nothing that depends on a plan's observations.
type Status struct {
	// Refusal is what [Roll.Admit] would fail with, or nil.
	Refusal error
	// InUse is the most tickets without a verified record that any instance has. Demand is what that would be, had
	// no request been refused for a full window.
	InUse, Demand uint64
	// Open counts the tickets that have not ended, and Unverified the signed entries that are not under a head.
	Open       uint64
	Unverified int
}

// Status returns the roll's present state.
func (r *Roll) Status() Status {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := Status{Refusal: r.refusal(), Unverified: len(r.outbox.parcels)}
	for _, inst := range r.enrolled() {
		s.InUse, s.Demand = max(s.InUse, inst.issued-inst.verified), max(s.Demand, inst.demand())
		s.Open += inst.issued - inst.ended
	}
	return s
}

func (inst *instance) demand() uint64 { return inst.issued - inst.verified + inst.turnedAway }

// turnAway counts a refused request as if it held a ticket for as long as the newest one does. That one is never
// verified yet: it filled the window, and nothing has been verified since.
func (inst *instance) turnAway() {
	inst.newest.turnedAway++
	inst.turnedAway++
}

// PeakDemand returns the greatest [Status.Demand] since the last call.
func (r *Roll) PeakDemand() (peak uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	peak, r.peakDemand = r.peakDemand, 0
	return peak
}

// UnverifiedBatches returns the batches that are signed and not under a head yet, oldest first.
func (r *Roll) UnverifiedBatches() (batches []*entry.Entry) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, p := range r.outbox.parcels {
		if p.entry.Body.Type() == entry.TypeBatch {
			batches = append(batches, p.entry)
		}
	}
	return batches
}
