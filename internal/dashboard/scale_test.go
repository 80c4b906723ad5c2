package dashboard

import (
	"flag"
	"fmt"
	"testing"
	"time"

	"github.com/rollcall-log/rollcall/entry"
)

var epochsPerYear = flag.Int("epochs", 8760, "how many epochs the year of BenchmarkPages has")

const (
	year           = 365 * day
	scaleInstances = 1000
	maxPageBytes   = 200 << 10
)

// playYear has a thousand instances. Some run at any time, and each answers every epoch of its life. One in fifty
// ends with a gap, and one in a hundred is lost.
func playYear(t testing.TB, epochs, atOnce int) *world {
	w := newWorld(t, atOnce, "chat.example")
	booted := atOnce
	for epoch := range epochs {
		for ; booted < atOnce+(scaleInstances-atOnce)*(epoch+1)/epochs; booted++ {
			oldest := w.Guards[0]
			if w.Boot(); booted%100 == 0 {
				w.Guards = w.Guards[1:]
				continue
			} else if booted%50 == 1 {
				oldest.Withhold(2)
			}
			w.Retire(oldest)
		}
		for _, g := range w.Guards {
			g.Serve(1, entry.Served)
		}
		w.call(1, year/time.Duration(epochs))
	}
	w.audit()
	return w
}

func (w *world) heavyPages() [][2]string {
	return [][2]string{{"overview", ""}, {"year", "rollcall?range=year"}, {"year-last-page", "rollcall?range=year&page=40"},
		{"epochs", "rollcall?from=2026-07-01T00:00&until=" + time.Date(2026, 7, 1, 0, 0, 0, 0, time.UTC).Add(50*year/time.Duration(w.snapshot.Report.Entries.Nonces)).Format(fieldLayout)},
		{"instance", "instance?id=" + w.Guards[0].Enrolment.ID.String()}, {"findings", "findings"}, {"reports", "reports"}}
}

func TestPagesStaySmall(t *testing.T) {
	w := playYear(t, 365, 2)
	w.get("rollcall?range=all").says("All (1,000)", "1 to 25 of 1,000")
	for _, p := range w.heavyPages() {
		if size := w.get(p[1]).Body.Len(); size > maxPageBytes {
			t.Errorf("the page %s has %d bytes", p[0], size)
		}
	}
}

func BenchmarkPages(b *testing.B) {
	// A thousand instances that all answer every minute would take half a billion batches.
	for _, shape := range []struct{ epochs, atOnce int }{{*epochsPerYear, 1}, {365, scaleInstances}} {
		b.Run(fmt.Sprintf("epochs=%d/at-once=%d", shape.epochs, shape.atOnce), func(b *testing.B) {
			w := playYear(b, shape.epochs, shape.atOnce)
			for _, p := range w.heavyPages() {
				b.Run(p[0], func(b *testing.B) {
					size := w.get(p[1]).Body.Len()
					for b.Loop() {
						w.get(p[1])
					}
					b.ReportMetric(float64(size)/1024, "KiB/page")
				})
			}
		})
	}
}
