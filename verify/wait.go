package verify

import (
	"cmp"
	"context"
	"time"

	"github.com/rollcall-log/rollcall/internal/sleep"
)

func every(ctx context.Context, interval time.Duration, step func()) {
	for step(); sleep.For(ctx, interval); {
		step()
	}
}

// persist tries again while the log may yet give another answer, until ctx ends. It returns the last answer that
// was not cut short by that.
func persist(ctx context.Context, try func() (again bool, err error)) error {
	var last error
	for wait := 25 * time.Millisecond; ; wait = min(2*wait, time.Second) {
		again, err := try()
		if err != nil && ctx.Err() != nil {
			return cmp.Or(last, err)
		}
		if last = err; !again || !sleep.For(ctx, wait) {
			return err
		}
	}
}

// A lock is a mutex for which one waits only until a context ends.
type lock chan struct{}

func newLock() lock { return make(lock, 1) }

func (l lock) acquire(ctx context.Context) error {
	select {
	case l <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (l lock) release() { <-l }
