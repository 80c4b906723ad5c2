package guard

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/rollcall-log/rollcall/internal/sleep"
)

const (
	// warnInterval keeps an outage from flooding the operator's log.
	warnInterval = 10 * time.Second
	// demandInterval is long enough to see a burst whole, and windowWarnInterval is the pause after a warning.
	demandInterval     = 10 * time.Second
	windowWarnInterval = time.Minute
)

// A warner drops warnings that follow another too closely.
type warner struct {
	logger *slog.Logger

	mu   sync.Mutex
	last time.Time
}

func (w *warner) warn(message string, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if err != nil && time.Since(w.last) >= warnInterval {
		w.last = time.Now()
		w.logger.Warn(message, "error", err)
	}
}

// watchWindow warns when demand has been over the window, and once more if it has been when ctx ends.
func watchWindow(ctx context.Context, window uint32, peakDemand func() uint64, logger *slog.Logger) {
	for pause := demandInterval; ; {
		last := !sleep.For(ctx, pause)
		pause = demandInterval
		if peak := peakDemand(); peak > uint64(window) {
			logger.Warn("the window was too small for the traffic, and requests were refused; unless the log was down, declare a larger one or add guards",
				"window", window, "peak_demand", peak, "suggested_window", peak+(peak+3)/4)
			pause = windowWarnInterval
		}
		if last {
			return
		}
	}
}
