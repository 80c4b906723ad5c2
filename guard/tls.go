package guard

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"regexp"
	"strings"

	"github.com/rollcall-log/rollcall/internal/userfile"
	"github.com/rollcall-log/rollcall/internal/yamlfile"
)

const (
	maxPEMSize  = 64 << 10
	maxTLSNames = 100
)

// A tlsConfig has either a certificate with the host's key, or the names for a key that is made inside.
type tlsConfig struct {
	fromHost           *tls.Certificate
	names              x509.CertificateRequest
	waitForCertificate bool
}

var hostName = regexp.MustCompile(`^(\*\.)?([a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63}$`)

func (c *Config) loadTLS(v yamlfile.Value) *tlsConfig {
	v.Keys("certificate", "key", "names", "wait_for_certificate")
	inside := v.Has("names")
	if inside == (v.Has("certificate") || v.Has("key")) || (!inside && v.Has("wait_for_certificate")) {
		v.Fail(`takes either "certificate" and "key", or "names" for a key that is made inside the enclave; "wait_for_certificate" goes with "names"`)
		return nil
	}
	if !inside {
		return &tlsConfig{fromHost: c.loadKeyPair(v)}
	}
	t := &tlsConfig{waitForCertificate: v.Get("wait_for_certificate").Bool()}
	names := v.Need("names").List()
	if len(names) == 0 || len(names) > maxTLSNames {
		v.Get("names").Fail("must have 1 to %d names", maxTLSNames)
	}
	for _, item := range names {
		name := strings.ToLower(item.Text())
		if ip := net.ParseIP(name); ip != nil {
			t.names.IPAddresses = append(t.names.IPAddresses, ip)
		} else if len(name) <= 253 && hostName.MatchString(name) {
			t.names.DNSNames = append(t.names.DNSNames, name)
		} else {
			item.Fail("must be one IP address or host name in ASCII, without a scheme or port, such as chat.example")
		}
	}
	return t
}

func (c *Config) loadKeyPair(v yamlfile.Value) *tls.Certificate {
	// Both are private, since the two are often one file.
	chain, key := c.readPrivate(v.Need("certificate"), maxPEMSize), c.readPrivate(v.Need("key"), maxPEMSize)
	if v.Err() != nil {
		return nil
	}
	pair, err := keyPair(chain, key)
	v.Check(err)
	return pair
}

func keyPair(chain, key []byte) (*tls.Certificate, error) {
	chain, err := userfile.Text(chain)
	if err != nil {
		return nil, err
	}
	pair, err := userfile.KeyPair(chain, key)
	if err != nil {
		return nil, err
	}
	for i, der := range pair.Certificate[1:] {
		if _, err := x509.ParseCertificate(der); err != nil {
			return nil, fmt.Errorf("certificate %d of the chain: %w", i+2, err)
		}
	}
	return &pair, nil
}
