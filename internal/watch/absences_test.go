package watch

import (
	"slices"
	"testing"

	"github.com/rollcall-log/rollcall/entry"
)

// runUntilUnaccounted stops at the poll that first shows a new total.
func (w *world) runUntilUnaccounted(want uint64) {
	w.Helper()
	for range 8 {
		if w.run(1); w.snapshot().Report.Unaccounted == want {
			return
		}
	}
	w.Fatalf("%d requests are unaccounted, want %d", w.snapshot().Report.Unaccounted, want)
}

// loses wants one alert, exactly when the hold time is over.
func (w *world) loses(code string, more, total uint64, guards ...*guard) {
	w.Helper()
	w.runUntilUnaccounted(total)
	w.run(int(hold/tick) - 1)
	w.alerts()
	w.run(1)
	var ids []entry.Hash
	for _, g := range guards {
		ids = append(ids, g.Enrolment.ID)
	}
	if got := w.alerts(code)[0]; got.Unaccounted != more || !slices.Equal(got.Instances, ids) || !got.Simulated {
		w.Errorf("got %+v, want %d more of %v", got, more, ids)
	}
}

func TestAnAbsenceWaitsForTheHoldAndIsCured(t *testing.T) {
	each(t, func(w *world) {
		g := w.guards[0]
		for range 2 {
			g.withhold(3)
			w.loses("gap", 3, 3, g)
			w.run(8)
			w.alerts()
			w.release(g)
			w.run(1)
			w.alerts("-gap")
		}
	})
}

func TestALostGuardDoesNotHideTheNextLoss(t *testing.T) {
	each(t, func(w *world) {
		killed, second, third, fourth := w.guards[0], w.boot(), w.boot(), w.boot()
		killed.silent = true
		w.loses("lost", 8, 8, killed)

		// The service is over its budget for ever, and yet a short delay is still no incident.
		second.withhold(1)
		w.runUntilUnaccounted(9)
		w.release(second)
		w.run(10)
		w.alerts()

		second.withhold(2)
		w.loses("gap", 2, 10, second)
		second.withhold(1)
		w.loses("gap", 1, 11, second)
		third.silent, fourth.silent = true, true
		w.loses("lost", 16, 27, third, fourth)

		w.release(second)
		third.silent = false
		w.run(8)
		w.alerts("-gap", "-gap")
		fourth.silent = false
		w.run(8)
		w.alerts("-lost")
		if open := w.snapshot().Counts.Open; open["lost"] != 1 {
			w.Errorf("the open incidents are %v", open)
		}
	})
}

func TestOnlyLastingAbsencesCountAgainstTheBudget(t *testing.T) {
	each(t, func(w *world) {
		killed, late := w.guards[0], w.boot()
		killed.silent = true
		w.run(12)
		late.withhold(3)
		w.runUntilUnaccounted(11)
		w.release(late)
		w.run(8)
		w.alerts()

		late.withhold(3)
		w.loses("lost", 11, 11, killed, late)
		w.release(late)
		w.run(10)
		w.says(w.alerts("-lost")[0].Resolution, "within its loss budget")
	}, func(c *LogConfig) { c.Policy.Services[0].LossBudget = 10 })
}

func TestAnAbsenceIsNotJudgedFromAnOldReading(t *testing.T) {
	each(t, func(w *world) {
		g := w.guards[0]
		g.withhold(1)
		w.runUntilUnaccounted(1)
		w.site.setDown(true)
		w.release(g)
		w.run(10)
		w.site.setDown(false)
		w.run(10)
		w.alerts("unreachable-log", "-unreachable-log")
	})
}
