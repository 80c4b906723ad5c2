// Package deploytest tests the files in deploy/, and the procedures in docs/deploying.md. It starts no container and
// no unit: it runs their command lines as processes on loopback. It has no code but its tests.
package deploytest
