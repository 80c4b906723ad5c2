// Command rekor serves the tests' stand-in for Rekor on loopback, for generate.sh, until it gets SIGTERM.
// It prints its URL on one line, and then its public key.
package main

import (
	"context"
	"fmt"
	"os/signal"
	"syscall"
	"testing"

	"github.com/rollcall-log/rollcall/internal/testkit/rekortest"
)

// untilExit is a test that ends with the process.
type untilExit struct{ testing.TB }

func (untilExit) Cleanup(func()) {}
func (untilExit) Helper()        {}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	rekor := rekortest.Start(untilExit{})
	fmt.Printf("%s\n%s", rekor.URL, rekor.PublicKey)
	<-ctx.Done()
}
