package policy

import (
	"fmt"
	"strings"
	"testing"
)

func TestStepsOfAComparisonAtTheirLimit(t *testing.T) {
	// Showing that all of n witnesses imply all of them takes one step for each.
	const steps = 40
	all := &member{}
	for all.need <= steps {
		all.need, all.members = all.need+1, append(all.members, &member{witness: fmt.Sprint(all.need)})
		err := implies(all, all, steps)
		if over := all.need > steps; over != (err != nil) || (over && !strings.Contains(err.Error(), "too intricate")) {
			t.Errorf("%d witnesses: got %v", all.need, err)
		}
	}
}
