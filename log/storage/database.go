package storage

import (
	"crypto/tls"
	"fmt"
)

// A Database says how shared storage reaches MySQL or PostgreSQL.
type Database struct {
	// Address is HOST:PORT.
	Address, Name, User string
	Password            Secret
	// TLS is nil for a connection in the clear.
	TLS *tls.Config
}

// A Secret is a credential that does not show when it is printed, logged or encoded.
type Secret string

// Format hides the secret from package fmt.
func (Secret) Format(f fmt.State, _ rune) { fmt.Fprint(f, "[secret]") }

// MarshalText hides the secret from encoders.
func (Secret) MarshalText() ([]byte, error) { return []byte("[secret]"), nil }
