package sleep

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), 90*time.Second)
		defer cancel()
		if !For(ctx, time.Minute) || time.Since(start) != time.Minute {
			t.Errorf("a minute took %v", time.Since(start))
		}
		if For(ctx, time.Minute) || For(ctx, 0) || time.Since(start) != 90*time.Second {
			t.Errorf("it went on, or ended after %v", time.Since(start))
		}
	})
}
