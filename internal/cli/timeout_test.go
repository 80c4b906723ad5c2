package cli

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlyAHopelessPaceEndsAReadingEarly(t *testing.T) {
	// A resumed audit reads 1,000 entries a second, so that a hundred hours have room for 360 million.
	const resumed = 1 << 30
	for left, want := range map[uint64]time.Duration{359e6: time.Hour, 361e6: paceSample, 1 << 62: paceSample} {
		synctest.Test(t, func(t *testing.T) {
			limit, started := limitReading(t.Context(), time.Hour), time.Now()
			defer limit.stop()
			progress := limit.watch(func(uint64, uint64) {})
			for done := uint64(resumed); ; done += 1000 {
				synctest.Wait()
				if progress(done, resumed+left); limit.ctx.Err() != nil {
					break
				}
				time.Sleep(time.Second)
			}
			if got, err := time.Since(started), limit.explain(limit.ctx.Err()); got != want || statusOf(err) != exitNotEstablished {
				t.Errorf("with %d entries left it ended after %v, with %v", left, got, err)
			}
		})
	}
}
