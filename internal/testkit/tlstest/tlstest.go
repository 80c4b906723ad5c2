// Package tlstest is a certificate authority for tests.
package tlstest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"time"

	"github.com/rollcall-log/rollcall/internal/testkit"
)

// Name is the host that each certificate is for, besides 127.0.0.1.
const Name = "log.example"

var expiry = time.Unix(4e9, 0)

// An Authority issues certificates that serve servers and clients alike.
type Authority struct {
	root *x509.Certificate
	key  *ecdsa.PrivateKey
}

func newKey() *ecdsa.PrivateKey { return testkit.Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)) }

func asPEM(kind string, der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})
}

// New returns an authority with a fresh key.
func New() *Authority {
	key := newKey()
	root := &x509.Certificate{Subject: pkix.Name{CommonName: "root"}, NotAfter: expiry, IsCA: true, BasicConstraintsValid: true}
	return &Authority{testkit.Must(x509.ParseCertificate(testkit.Must(x509.CreateCertificate(rand.Reader, root, root, key.Public(), key)))), key}
}

// Root returns the authority's own certificate, in PEM.
func (a *Authority) Root() []byte { return asPEM("CERTIFICATE", a.root.Raw) }

// Issue returns a new certificate and then its key, in PEM.
func (a *Authority) Issue() []byte { return a.IssueUntil(expiry) }

// IssueUntil is Issue for a certificate that expires then.
func (a *Authority) IssueUntil(expiry time.Time) []byte {
	key := newKey()
	return append(a.certify(key.Public(), expiry), asPEM("PRIVATE KEY", testkit.Must(x509.MarshalPKCS8PrivateKey(key)))...)
}

// Certify returns a certificate for somebody else's key, in PEM.
func (a *Authority) Certify(public any) []byte { return a.certify(public, expiry) }

func (a *Authority) certify(public any, expiry time.Time) []byte {
	leaf := &x509.Certificate{DNSNames: []string{Name}, IPAddresses: []net.IP{{127, 0, 0, 1}}, NotAfter: expiry}
	return asPEM("CERTIFICATE", testkit.Must(x509.CreateCertificate(rand.Reader, leaf, a.root, public, a.key)))
}

// Client returns a configuration that trusts only this authority, and presents what Issue returned, if anything.
func (a *Authority) Client(issued ...[]byte) *tls.Config {
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	config.RootCAs.AddCert(a.root)
	for _, both := range issued {
		config.Certificates = append(config.Certificates, testkit.Must(tls.X509KeyPair(both, both)))
	}
	return config
}
