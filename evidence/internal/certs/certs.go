// Package certs checks the links of a vendor's certificate chain.
package certs

import (
	"bytes"
	"crypto/sha256"
	"crypto/x509"
	"fmt"
	"slices"

	"github.com/rollcall-log/rollcall/entry"
)

// CheckRoot accepts a DER certificate whose SHA-256 is the pinned one, in hexadecimal, or that of a test root.
// The name is the pinned root's, for the error.
func CheckRoot(der []byte, name, pinned string, testRoots []entry.Hash) (simulated bool, err error) {
	fingerprint := entry.Hash(sha256.Sum256(der))
	simulated = fingerprint.String() != pinned
	if simulated && !slices.Contains(testRoots, fingerprint) {
		return false, fmt.Errorf("its root is not %s: the SHA-256 fingerprint is %v, not %s", name, fingerprint, pinned)
	}
	return simulated, nil
}

// Issued reports whether parent signed child, and child has no critical extension that is not understood.
// It does not look at dates.
func Issued(parent, child *x509.Certificate) bool {
	return bytes.Equal(child.RawIssuer, parent.RawSubject) && len(child.UnhandledCriticalExtensions) == 0 &&
		child.CheckSignatureFrom(parent) == nil
}
