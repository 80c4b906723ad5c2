// Package sandboxtest helps to test local tools, and what happens where they cannot be confined.
package sandboxtest

import (
	"errors"
	"sync"
	"testing"

	"github.com/rollcall-log/rollcall/internal/sandbox"
)

// Trial returns what keeps tools from being confined here, or nil. TestMain must call [sandbox.Init].
var Trial = sync.OnceValue(sandbox.Trial)

// Need skips a test where tools cannot be confined, and says why.
func Need(t testing.TB) {
	t.Helper()
	if err := Trial(); errors.Is(err, sandbox.ErrUnsupported) {
		t.Skip(err)
	} else if err != nil {
		t.Fatal(err)
	}
}
