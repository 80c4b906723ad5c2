// Package limits tests the limits in docs/limits.md from both sides. Its tests spell out each figure, and take none from
// the code, so that lowering one fails.
package limits
