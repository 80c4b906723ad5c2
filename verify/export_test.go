package verify

import "context"

// NewStillTransport returns a transport on the test's clock that does nothing in the background.
var NewStillTransport = newTransport

// Tick does one round of the background's work.
func (t *Transport) Tick(ctx context.Context) Standing {
	t.log.follow(ctx)
	t.keeper.pass(ctx, false)
	return t.keeper.standing()
}
