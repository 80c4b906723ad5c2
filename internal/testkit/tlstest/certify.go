package tlstest

import (
	"crypto/rand"
	"crypto/x509"
	"net"
	"time"

	"github.com/rollcall-log/rollcall/internal/testkit"
)

// Certify returns a certificate for somebody else's key, in PEM.
func (a *Authority) Certify(public any) []byte { return a.certify(public, expiry) }

func (a *Authority) certify(public any, expiry time.Time) []byte {
	leaf := &x509.Certificate{DNSNames: []string{Name}, IPAddresses: []net.IP{{127, 0, 0, 1}}, NotAfter: expiry}
	return asPEM("CERTIFICATE", testkit.Must(x509.CreateCertificate(rand.Reader, leaf, a.root, public, a.key)))
}
