//go:build services

package bench

import (
	"testing"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/serve"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/internal/testkit/services"
)

// BenchmarkBackEnds gives each the load of "rollcall bench --quick". Their programs share the machine.
func BenchmarkBackEnds(b *testing.B) {
	for name, start := range map[string]func(*testing.B) func() serve.Storage{
		"folder": func(*testing.B) func() serve.Storage { return func() serve.Storage { return serve.Storage{} } },
		"mysql": func(b *testing.B) func() serve.Storage {
			db, s3 := services.StartMariaDB(b), services.StartMinIO(b)
			return func() serve.Storage { return serve.Storage{MySQLS3: new(services.NewMySQLS3(db, s3))} }
		},
		"trillian": func(b *testing.B) func() serve.Storage {
			s := services.StartTrillian(b)
			return func() serve.Storage { return serve.Storage{Trillian: new(s.NewStorage(""))} }
		},
	} {
		b.Run(name, func(b *testing.B) {
			empty := start(b)
			rate := func(guards, batches, records int) float64 {
				o := options(b.TempDir())
				o.Storage = empty()
				return testkit.Must(ingestRate(b.Context(), o, guards, batches, records, new(signed)))
			}
			var full, small []float64
			for b.Loop() {
				full = append(full, rate(Quick.Guards, Quick.FullBatches, entry.MaxRecords))
				small = append(small, rate(Quick.SmallGuards, Quick.SmallBatches, smallBatch))
			}
			b.ReportMetric(median(full), "full-records/s")
			b.ReportMetric(median(small), "small-records/s")
		})
	}
}
