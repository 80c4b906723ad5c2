// Package soak tests a deployment of real processes: it kills them at random under load, fills their disks, and
// overloads the log. See docs/failures.md.
package soak
