//go:build !linux

package services

import "testing"

// Isolated skips the test, since only Linux has network namespaces.
func Isolated(t *testing.T, _ func(*testing.T)) {
	t.Skip("this test needs a network namespace, which only Linux has")
}
