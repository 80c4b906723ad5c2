package socket

import (
	"crypto/tls"
	"errors"
	"net"
)

// Cause returns the failure of the network or of a certificate within an HTTP error, or nil. Unlike the rest of such
// an error, it cannot quote what the other end sent.
func Cause(err error) error {
	if cause, ok := errors.AsType[*net.OpError](err); ok {
		return cause
	}
	if cause, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return cause
	}
	return nil
}
