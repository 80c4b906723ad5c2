package bench

import (
	"context"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/local"
)

const smallBatch = 32

func (r *run) ingest(ctx context.Context) error {
	// The bare engine gets the leaves that the log last had.
	var last signed
	ours := func(guards, batches, records int, keep *signed) func() (float64, error) {
		return func() (float64, error) {
			return r.inFolder(func(dir string) (float64, error) {
				return ingestRate(ctx, options(dir), guards, batches, records, keep)
			})
		}
	}
	for n := range r.Rounds {
		rates, err := r.round("ingest", n,
			trial{"ingest_records_per_second", ours(r.Guards, r.FullBatches, entry.MaxRecords, &last)},
			trial{"bare_engine_records_per_second", func() (float64, error) {
				return r.inFolder(func(dir string) (float64, error) { return bareEngine(ctx, dir, last) })
			}},
			trial{"leaf_per_response_per_second", func() (float64, error) {
				return r.inFolder(func(dir string) (float64, error) { return leafPerResponse(ctx, dir, r.Leaves) })
			}},
			trial{"ingest_small_records_per_second", ours(r.SmallGuards, r.SmallBatches, smallBatch, new(signed))})
		if err != nil {
			return err
		}
		r.note("ingest_vs_bare_engine", rates[0]/rates[1])
		r.note("ingest_vs_leaf_per_response", rates[0]/rates[2])
		r.note("ingest_small_vs_leaf_per_response", rates[3]/rates[2])
	}
	return nil
}

// signed is batches for the log of that origin.
type signed struct {
	origin string
	leaves [][]byte
}

// ingestRate times a new log from the first batch sent to the last proof of inclusion received.
func ingestRate(ctx context.Context, o local.Options, guards, batches, records int, keep *signed) (rate float64, err error) {
	err = withFleet(ctx, o, guards, func(f *fleet) (err error) {
		*keep = signed{origin: f.Policy.Origin}
		if keep.leaves, err = f.sign(batches, records); err != nil {
			return err
		}
		rate, err = perSecond(batches*records, func() error { return f.send(keep.leaves, records) })
		return err
	})
	return rate, err
}
