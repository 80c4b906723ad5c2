package draft

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rollcall-log/rollcall/internal/testkit"
)

func TestLimits(t *testing.T) {
	s := newSite(t)
	lists := func(declarations, verifiers int, leftOut string) {
		t.Helper()
		d := s.draft(Options{})
		_, warned, _ := strings.Cut(strings.Join(d.Warnings, " "), leftOut+" entries are left out")
		if got := len(d.services[0].providers[0].declarations); got != declarations || len(d.verifiers) != verifiers || (warned != "") != (leftOut != "") {
			t.Errorf("it lists %d declarations and %d verifiers, and warns %q", got, len(d.verifiers), d.Warnings)
		}
	}
	for range maxItems - providerCost - 1 {
		s.declare(s.provider)
	}
	for n := range maxVerifiers {
		s.Add(s.Nonce(), testkit.NewKey(fmt.Sprint("verifier-", n)))
	}
	lists(392, 32, "")
	s.declare(s.provider)
	s.Add(s.Nonce(), testkit.NewKey("another"))
	lists(392, 32, "2")
}
