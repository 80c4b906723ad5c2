package guard

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rollcall-log/rollcall/entry"
)

const (
	tlsEvidencePath = "/rollcall/tls-evidence"
	// tlsEvidenceAge keeps strangers from wearing out the TEE, which enrolments need too.
	tlsEvidenceAge = time.Minute
)

var errNoCertificate = errors.New("the guard waits for its certificate")

// An identity is the guard's side of TLS.
type identity struct {
	certificate atomic.Pointer[tls.Certificate]
	// awaiting is set until a certificate that the configuration waits for has come.
	awaiting atomic.Bool
	logger   *slog.Logger

	// The rest is set only for a key that was made inside.
	keyPEM, requestPEM []byte
	attest             func() ([]byte, error)

	mu         sync.Mutex
	evidence   []byte
	attestedAt time.Time
}

func newIdentity(c *tlsConfig, declaration entry.Hash, env Environment) (*identity, error) {
	id := &identity{logger: env.Logger}
	if c.fromHost != nil {
		id.certificate.Store(c.fromHost)
		return id, nil
	}
	// ecdsa.GenerateKey would ignore the enclave's entropy.
	seed := make([]byte, 32)
	if _, err := io.ReadFull(env.Entropy, seed); err != nil {
		return nil, err
	}
	key, err := ecdsa.ParseRawPrivateKey(elliptic.P256(), seed)
	if err != nil {
		return nil, err
	}
	// The guard has no clock to date it by, and the key ends with the process.
	template := &x509.Certificate{Subject: pkix.Name{CommonName: "rollcall-guard"}, DNSNames: c.names.DNSNames, IPAddresses: c.names.IPAddresses,
		NotBefore: time.Unix(0, 0), NotAfter: time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC), BasicConstraintsValid: true,
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}}
	selfSigned, certificateErr := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	request, requestErr := x509.CreateCertificateRequest(rand.Reader, &c.names, key)
	private, keyErr := x509.MarshalPKCS8PrivateKey(key)
	if err := errors.Join(certificateErr, requestErr, keyErr); err != nil {
		return nil, err
	}
	id.keyPEM, id.requestPEM = toPEM("PRIVATE KEY", private), toPEM("CERTIFICATE REQUEST", request)
	if err := id.install(toPEM("CERTIFICATE", selfSigned)); err != nil {
		return nil, err
	}
	id.awaiting.Store(c.waitForCertificate)

	digest := entry.Hash(sha256.Sum256(id.certificate.Load().Leaf.RawSubjectPublicKeyInfo))
	// No enrolment's user data hashes text that starts like this, so the evidence fits none.
	userData := sha256.Sum256(fmt.Appendf(nil, "rollcall/tls-key/v1\n%v\n%v\n", declaration, digest))
	id.attest = func() ([]byte, error) { return env.TEE.Attest(userData) }
	id.logger.Info("made a TLS key", "public_key_sha256", digest)
	return id, nil
}

func toPEM(kind string, der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})
}

func (id *identity) madeInside() bool { return id != nil && id.keyPEM != nil }

func (id *identity) listen(l net.Listener) net.Listener {
	return tls.NewListener(l, &tls.Config{MinVersion: tls.VersionTLS12, NextProtos: []string{"http/1.1"},
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return id.certificate.Load(), nil }})
}

func (id *identity) install(chain []byte) error {
	pair, err := keyPair(chain, id.keyPEM)
	if err == nil {
		id.certificate.Store(pair)
		id.awaiting.Store(false)
	}
	return err
}

func (id *identity) serveRequest(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/x-pem-file")
	_, _ = w.Write(id.requestPEM)
}

func (id *identity) takeCertificate(w http.ResponseWriter, r *http.Request) {
	chain, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxPEMSize))
	if err == nil {
		err = id.install(chain)
	}
	if err != nil {
		http.Error(w, fmt.Sprintf("The certificate is unchanged. Send a chain of at most %d bytes for the key in this guard's /tls/request, "+
			"which is new at each start. The cause: %.300q", maxPEMSize, err), http.StatusBadRequest)
		return
	}
	id.logger.Info("installed a TLS certificate", "expiry", id.certificate.Load().Leaf.NotAfter)
	w.WriteHeader(http.StatusNoContent)
}

func (id *identity) serveEvidence(w http.ResponseWriter) {
	evidence := id.recentEvidence()
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(time.Minute))
	if evidence == nil {
		http.Error(w, "The TEE gave no evidence. Try again in a minute.", http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Cache-Control", "no-store")
	_, _ = w.Write(evidence)
}

func (id *identity) recentEvidence() []byte {
	id.mu.Lock()
	defer id.mu.Unlock()
	if time.Since(id.attestedAt) >= tlsEvidenceAge {
		evidence, err := id.attest()
		if err != nil {
			evidence = nil
			id.logger.Warn("the TEE gave no evidence for the TLS key", "error", err)
		}
		id.evidence, id.attestedAt = evidence, time.Now()
	}
	return id.evidence
}
