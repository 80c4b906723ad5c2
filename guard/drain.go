package guard

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/rollcall-log/rollcall/guard/internal/roll"
)

// ErrUndrained means that the guard stopped before the log had everything that it signed or admitted.
var ErrUndrained = errors.New("the drain time ended before the log had everything")

// turnTrafficAway drops readiness, and goes on admitting while load balancers notice.
func (g *Guard) turnTrafficAway() {
	g.draining.Store(true)
	status := g.roll.Status()
	g.env.Logger.Info("draining", "open_tickets", status.Open)
	if errors.Is(status.Refusal, roll.ErrNotEnrolled) {
		return
	}
	select {
	case <-time.After(g.config.drainDelay):
	case <-g.roll.Done():
	}
}

func (g *Guard) shutDown(ctx context.Context, public *http.Server) error {
	ctx, cancel := context.WithTimeout(ctx, g.config.drain)
	defer cancel()
	g.draining.Store(true)
	defer time.AfterFunc(g.config.drain/2, g.roll.Abort).Stop()
	// A task ends only after its open steps, and the final batch needs the last quarter.
	forTasks, cancelTasks := context.WithTimeout(ctx, g.config.drain/4*3)
	defer cancelTasks()
	g.endTasks(forTasks)
	g.roll.Close()
	select {
	case <-g.roll.Done():
		g.awaitTaskFiles(forTasks)
		// Responses may still be on their way out. Whoever is too slow for the drain time is cut off.
		_ = public.Shutdown(ctx)
		g.env.Logger.Info("stopped, with all that was signed verified in the log")
		return nil
	case <-ctx.Done():
	}
	tickets, entries := g.roll.Unlogged()
	err := fmt.Errorf("%w: %d requests and %d signed entries are not verified under a head, so an audit may find this guard lost",
		ErrUndrained, tickets, entries)
	if g.spooler != nil {
		err = fmt.Errorf(`%w; run "rollcall resend" on its spool once the log is back`, err)
	}
	return err
}
