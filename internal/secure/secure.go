// Package secure puts TLS on listeners, and keeps those without it on loopback unless the operator says otherwise.
package secure

import (
	"crypto/tls"
	"log/slog"
	"net"
	"net/netip"
	"strings"

	"github.com/rollcall-log/rollcall/internal/userfile"
	"github.com/rollcall-log/rollcall/internal/yamlfile"
)

// Settings say how to listen. The zero value is plain TCP on loopback.
type Settings struct {
	// Certificate and Key name PEM files. ClientCA, if set, names the authorities of which clients need a certificate.
	Certificate, Key, ClientCA string
	AllowPlaintext             bool
}

// Load reads the keys "tls" and "allow_plaintext" of a configuration.
func Load(doc yamlfile.Value) Settings {
	s := Settings{AllowPlaintext: doc.Get("allow_plaintext").Bool()}
	// An empty "tls" must not pass for none.
	if doc.Has("tls") {
		v := doc.Need("tls").Keys("certificate", "key")
		if s.Certificate, s.Key = v.Need("certificate").Path(), v.Need("key").Path(); doc.Err() == nil {
			_, err := userfile.ReadKeyPair(s.Certificate, s.Key)
			v.Check(err)
		}
	}
	return s
}

// Address reads an address to listen at, and refuses one that the settings do not allow.
func (s Settings) Address(v yamlfile.Value, fallback string) string {
	address := v.Address(fallback)
	if !s.Allow(address) {
		v.Fail(Exposed, "tls")
	}
	return address
}

// Exposed is the complaint about a key whose address needs TLS. It takes the key that gives TLS.
const Exposed = `is beyond loopback and has no TLS; set %q, or "allow_plaintext: true" if the network is private or a proxy in front ends TLS`

// Allow reports whether the settings are enough for HOST:PORT.
func (s Settings) Allow(address string) bool {
	return s.Certificate != "" || s.AllowPlaintext || !BeyondLoopback(address)
}

// BeyondLoopback reports whether other machines might reach HOST:PORT. It resolves no name.
func BeyondLoopback(address string) bool {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		return address == "" // Listening refuses anything else, with a better message.
	}
	return !IsLoopback(host)
}

// IsLoopback reports whether a host is sure to be this machine.
func IsLoopback(host string) bool {
	ip, _ := netip.ParseAddr(host)
	return ip.IsLoopback() || strings.EqualFold(host, "localhost")
}

// Scheme returns that of an HTTP server with these settings, and "://".
func (s Settings) Scheme() string {
	if s.Certificate == "" {
		return "http://"
	}
	return "https://"
}

// Config is [Credentials.Restricted], for a server with one listener.
func (s Settings) Config(logger *slog.Logger) (*tls.Config, error) {
	c, err := s.Open(logger)
	return c.Restricted(), err
}

// Wrap returns l with TLS, or as it is if config is nil.
func Wrap(l net.Listener, config *tls.Config) net.Listener {
	if config == nil {
		return l
	}
	return tls.NewListener(l, config)
}
