package adopt

import (
	"strings"
	"testing"
)

func TestLogPolicyLimits(t *testing.T) {
	named := func(n int) string { return strings.Repeat("a", n-len(".policy")) + ".policy" }
	for list, ok := range map[string]bool{
		strings.Repeat("a.policy,", 32): true, strings.Repeat("a.policy,", 33): false, named(128): true, named(129): false,
	} {
		if _, _, err := screen([]byte("version: 1\nlog: {policy: [" + list + "]}")); (err == nil) != ok {
			t.Errorf("%s gave %v", list, err)
		}
	}
}
