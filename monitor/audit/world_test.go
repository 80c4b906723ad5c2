package audit_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/monitor/audit"
)

// A world runs sound guards at random, and knows when each request was truly admitted.
type world struct {
	*site
	rand    *rand.Rand
	hostile bool
	guards  []*runner
	held    []func()
}

type runner struct {
	*testkit.Instance
	admitted []time.Time
	open     []uint64
	logged   map[uint64]bool
	// A muted runner's batches are all dropped, and it goes on serving. A stopped one does nothing more.
	muted, stopped bool
}

func newWorld(t *testing.T, seed uint64, hostile bool) *world {
	w := &world{site: newSite(t), rand: rand.New(rand.NewPCG(seed, 0)), hostile: hostile}
	for range 45 {
		w.wait(time.Duration(w.rand.IntN(5)) * time.Second)
		if w.chance(10) {
			d := w.provider.Declaration(w.Log)
			d.Serial = w.last()
			w.declaration = w.Add(d, w.provider.Key)
		}
		if len(w.guards) == 0 || w.chance(7) {
			w.guards = append(w.guards, &runner{Instance: w.enrol(), logged: map[uint64]bool{}})
		}
		if !w.chance(5) {
			w.Add(w.Nonce(), testkit.Verifier)
		}
		for _, g := range w.guards {
			if !g.stopped {
				w.step(g)
			}
		}
		if len(w.held) > 0 && w.chance(3) {
			i := w.rand.IntN(len(w.held))
			w.held[i]()
			w.held = slices.Delete(w.held, i, i+1)
		}
		if hostile && w.chance(40) {
			w.revoke(entry.Subject{Kind: entry.SubjectInstance, ID: w.guards[w.rand.IntN(len(w.guards))].Enrolment.ID}, w.rand.Uint64N(w.last()+9))
		}
	}
	return w
}

func (w *world) chance(oneIn int) bool { return w.rand.IntN(oneIn) == 0 }

func (w *world) step(g *runner) {
	ended := g.open
	g.open = nil
	for n := w.rand.IntN(3); n > 0 && len(g.admitted)-len(g.logged) < 8; n-- {
		g.open, g.admitted = append(g.open, uint64(len(g.admitted))), append(g.admitted, w.Now)
	}
	if g.stopped = w.chance(25); g.stopped {
		ended = append(ended, g.open...)
	}
	b := g.Batch(w.Log, uint64(len(g.admitted)), ended...)
	b.Final = g.stopped
	for i := range b.Records {
		b.Records[i].Outcome = entry.Outcome(1 + w.rand.IntN(5))
	}
	deliver := func() {
		w.Add(b, g.Key)
		for _, ticket := range ended {
			g.logged[ticket] = true
		}
	}
	g.muted = w.hostile && g.muted != w.chance(15)
	switch {
	case g.muted, w.hostile && w.chance(20):
	case w.hostile && w.chance(5):
		w.held = append(w.held, deliver)
	default:
		deliver()
	}
}

// bounds divides all time into periods, at and between the times of epochs.
func (w *world) bounds() []time.Time {
	bounds := []time.Time{open}
	for at := dawn.Add(-time.Second); at.Before(w.Now.Add(5 * time.Second)); at = at.Add(time.Duration(1+w.rand.IntN(30)) * time.Second / 2) {
		bounds = append(bounds, at)
	}
	return append(bounds, open)
}

func (w *world) periods(a *audit.Auditor, bounds []time.Time) (periods []*audit.Period) {
	for i := range len(bounds) - 1 {
		periods = append(periods, testkit.Must(a.Period(w.t.Context(), w.view(), w.provider.Service, bounds[i], bounds[i+1])))
	}
	return periods
}

func worlds(t *testing.T, n uint64, hostile bool, test func(*testing.T, *world)) {
	for seed := range n {
		t.Run(fmt.Sprint(seed), func(t *testing.T) { test(t, newWorld(t, seed, hostile)) })
	}
}

func TestPeriodsAddUpAndTheirClaimsHold(t *testing.T) {
	var missed, carried, unapproved uint64
	worlds(t, 40, true, func(t *testing.T, w *world) {
		a, bounds := w.auditor(), w.bounds()
		r := testkit.Must(a.Report(t.Context(), w.view()))
		whole := r.Services[0]
		var sum audit.Traffic
		var entries uint64
		var violated bool
		perDeclaration := map[entry.Hash][2]uint64{}
		buckets := testkit.Must(a.Traffic("", bounds))
		for i, p := range w.periods(a, bounds) {
			same(t, "carried over", p.CarriedOver, sum.Arose)
			same(t, "first entry", p.FirstEntry, entries)
			same(t, "bucket", buckets[i].Traffic, p.Traffic)
			same(t, "records, by the rows of each epoch", p.Records+p.UnapprovedRecords, countedBetween(r, p.FirstEntry, p.EndEntry))
			entries, violated, carried = p.EndEntry, violated || p.Verdict == audit.Violated, carried+p.CarriedOver
			sum.Records, sum.Arose, sum.UnapprovedRecords = sum.Records+p.Records, sum.Arose+p.Arose, sum.UnapprovedRecords+p.UnapprovedRecords
			sum.Outcomes.Blocked += p.Outcomes.Blocked
			for _, d := range p.Declarations {
				perDeclaration[d.ID] = [2]uint64{perDeclaration[d.ID][0] + d.Records, perDeclaration[d.ID][1] + d.Arose}
			}
			var explained uint64
			for _, f := range p.Findings {
				explained += f.Arose + f.CarriedOver
			}
			same(t, "absences listed", explained, p.Unaccounted)
			if p.Claim != "" {
				missing := w.missingBefore(p.Through, whole)
				if missed += missing; missing > p.Unaccounted {
					t.Errorf("%d requests have no record, against the claim %q", missing, p.Claim)
				}
			}
		}
		unapproved += sum.UnapprovedRecords
		same(t, "sums", []uint64{sum.Records, sum.Outcomes.Blocked, sum.UnapprovedRecords, sum.Arose, entries},
			[]uint64{whole.Records, whole.Outcomes.Blocked, whole.UnapprovedRecords, whole.Unaccounted, a.Size()})
		same(t, "violated", violated, whole.Verdict == audit.Violated)
		same(t, "verdict of all time", w.periods(a, []time.Time{open, open})[0].Verdict, whole.Verdict)
		for _, d := range whole.Declarations {
			same(t, "declaration", perDeclaration[d.ID], [2]uint64{d.Records, d.Unaccounted})
		}
	})
	if missed == 0 || carried == 0 || unapproved == 0 {
		t.Errorf("the worlds are too tame: %d missed, %d carried over, %d unapproved", missed, carried, unapproved)
	}
}

func countedBetween(r *audit.Report, first, end uint64) (n uint64) {
	for _, c := range r.Counts {
		if (c.Epoch != nil && first <= *c.Epoch && *c.Epoch < end) || (c.Epoch == nil && first == 0 && end > 0) {
			n += c.Outcomes.Total()
		}
	}
	return n
}

func (w *world) missingBefore(through time.Time, s audit.Service) (n uint64) {
	for i, g := range w.guards {
		for ticket, at := range g.admitted {
			if s.Instances[i].Status != audit.StatusUnapproved && at.Before(through) && !g.logged[uint64(ticket)] {
				n++
			}
		}
	}
	return n
}

func TestHonestWorldIsNeverAccused(t *testing.T) {
	worlds(t, 10, false, func(t *testing.T, w *world) {
		a := w.auditor()
		for _, p := range w.periods(a, w.bounds()) {
			if p.Unaccounted > 0 || len(p.Findings) > 0 || (p.Verdict != audit.Complete && p.Reached && p.Epochs > 0) {
				t.Errorf("got %+v", p)
			}
		}
		for _, life := range testkit.Must(a.Lives("", open, open)) {
			same(t, "spells", testkit.Must(a.Spells(life)), nil)
		}
	})
}

func TestHistoryIgnoresHowTheLogWasRead(t *testing.T) {
	worlds(t, 12, true, func(t *testing.T, w *world) {
		bounds := w.bounds()
		history := func(a *audit.Auditor) []any {
			lives := testkit.Must(a.Lives("", open, open))
			all := []any{lives, testkit.Must(a.Traffic("", bounds)), a.Timeline()}
			for _, life := range lives {
				all = append(all, testkit.Must(a.Spells(life)))
			}
			return all
		}
		store := testkit.Store{}
		a := testkit.Must(audit.New(w.policy, store))
		for rest := w.Leaves; len(rest) > 0; {
			n := min(len(rest), 1+w.rand.IntN(9))
			if err := a.Append(t.Context(), w.Log, rest[:n]); err != nil {
				t.Fatal(err)
			}
			resumed := testkit.Must(audit.New(w.policy, store))
			same(t, "kept up to date", history(a), history(resumed))
			if rest = rest[n:]; w.chance(15) {
				a = resumed
			}
		}
		fresh := w.auditor()
		same(t, "history", history(a), history(fresh))
		same(t, "periods", w.periods(a, bounds), w.periods(fresh, bounds))
	})
}
