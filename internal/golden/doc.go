// Package golden tests that whatever a release stored still opens, whole. Each folder in testdata was written by one
// release's programs through generate.sh, and never changes. Its keys are TEST KEYS and its evidence is SIMULATED.
package golden
