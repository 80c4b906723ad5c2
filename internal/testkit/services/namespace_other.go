//go:build !linux

package services

import "testing"

// Isolated skips the test, since only Linux has network namespaces.
func Isolated(t *testing.T, _ func(*testing.T)) {
	t.Skip("this test needs a network namespace, which only Linux has")
}

// IsolatedFigure skips the benchmark, likewise.
func IsolatedFigure(b *testing.B, _ func() float64) float64 {
	b.Skip("this benchmark needs a network namespace, which only Linux has")
	return 0
}
