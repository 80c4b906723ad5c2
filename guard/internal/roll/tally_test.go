package roll

import (
	"math/rand/v2"
	"reflect"
	"testing"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

func groupsOf(size uint32) func(*entry.Declaration) {
	return func(d *entry.Declaration) {
		d.Plan = testkit.NewProvider("provider.example", d.Service).Plan(func(p *entry.Plan) { p.MinGroup = size })
	}
}

// lastTally returns that of the last batch sent.
func (r *rig) lastTally() *entry.Tally {
	sent := r.settle()
	return sent[len(sent)-1].batch().Tally
}

func TestTallyWaitsForOlderTicketsAndWholeGroups(t *testing.T) {
	r := servingRig(t, groupsOf(2))
	tickets := r.admit(7)
	answers := []bool{true, false}
	for _, i := range []int{0, 3, 4} {
		tickets[i].Observe(answers)
	}
	answers[1] = true // The caller's slice is its own.
	tickets[0].Observe(answers)
	tickets[1].Observe(nil)
	tickets[5].Observe([]bool{true})
	r.finish(tickets[1:]...)
	if got := r.lastTally(); got != nil {
		t.Errorf("with ticket 0 open, it released %+v", got)
	}
	r.finish(tickets[0])
	want := &entry.Tally{Through: 4, Counted: 2, Unanswered: 1, Yes: []uint64{2, 0}}
	if got := r.lastTally(); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
	r.Close()
	if final := r.settle()[0].batch(); !final.Final || !reflect.DeepEqual(final.Tally, want) {
		t.Errorf("the final batch has %+v", final.Tally)
	}
}

func TestNoTallyWithoutAPlan(t *testing.T) {
	r := servingRig(t)
	for _, ticket := range r.admit(8) {
		ticket.Observe([]bool{true, true})
		r.finish(ticket)
	}
	if got := r.lastTally(); got != nil {
		t.Errorf("got %+v", got)
	}
}

func TestEveryTallyIsTheTruthAboutWholeGroups(t *testing.T) {
	for seed := range uint64(10) {
		random := rand.New(rand.NewPCG(seed, 0))
		group := 2 + random.Uint32N(6)
		r := servingRig(t, groupsOf(group), windowOf(200))
		inst := r.serving

		// truths has the tally at the end of each group, by the tickets that it covers.
		truths, sum := map[uint64]*entry.Tally{}, entry.Tally{Yes: []uint64{0, 0}}
		var open []*Ticket
		var sent []sending
		var last *entry.Tally
		for sum.Through < 150 || len(open) > 0 {
			if sum.Through < 150 && (len(open) == 0 || random.IntN(2) == 0) {
				ticket := r.admit(1)[0]
				open = append(open, ticket)
				switch sum.Through++; random.IntN(4) {
				case 0:
				case 1:
					ticket.Observe(nil)
					sum.Unanswered++
				default:
					a, b := random.Uint64N(2), random.Uint64N(2)
					ticket.Observe([]bool{a == 1, b == 1})
					sum.Yes = []uint64{sum.Yes[0] + a, sum.Yes[1] + b}
					if sum.Counted++; sum.Counted%uint64(group) == 0 {
						last = new(sum)
						truths[sum.Through] = last
					}
				}
				continue
			}
			i := random.IntN(len(open))
			r.finish(open[i])
			open = append(open[:i], open[i+1:]...)
			if len(open) == 0 && len(inst.tallier.ahead) > 0 {
				t.Fatalf("seed %d: %d observations are kept with no ticket open", seed, len(inst.tallier.ahead))
			}
			if random.IntN(4) == 0 {
				sent = append(sent, r.settle()...)
			}
		}
		r.Close()
		sent = append(sent, r.settle()...)
		for _, s := range sent {
			if got := s.batch().Tally; got != nil && !reflect.DeepEqual(got, truths[got.Through]) {
				t.Fatalf("seed %d: released %+v, want %+v", seed, got, truths[got.Through])
			}
		}
		if got := sent[len(sent)-1].batch().Tally; !reflect.DeepEqual(got, last) {
			t.Errorf("seed %d: it ended on %+v, want %+v", seed, got, last)
		}
	}
}
