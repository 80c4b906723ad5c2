package cli

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlyAHopelessPaceEndsAReadingEarly(t *testing.T) {
	// A resumed audit reads 1,000 entries a second, so that a hundred hours have room for 360 million.
	const resumed = 1 << 30
	for left, want := range map[uint64]time.Duration{359e6: time.Hour, 361e6: paceSample, 1 << 62: paceSample} {
		synctest.Test(t, func(t *testing.T) {
			limit, started := readingLimit{"timeout", &duration{time.Hour}}, time.Now()
			err := limit.paced(t.Context(), func(uint64, uint64) {}, func(ctx context.Context, progress progressFunc) error {
				for done := uint64(resumed); ; done += 1000 {
					synctest.Wait()
					if progress(done, resumed+left); ctx.Err() != nil {
						return ctx.Err()
					}
					time.Sleep(time.Second)
				}
			})
			if got := time.Since(started); got != want || statusOf(err) != exitNotEstablished {
				t.Errorf("with %d entries left it ended after %v, with %v", left, got, err)
			}
		})
	}
}
