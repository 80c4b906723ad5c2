package tdx

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"math/big"
	"slices"

	"github.com/google/go-tdx-guest/pcs"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/evidence/internal/certs"
	"github.com/rollcall-log/rollcall/evidence/internal/period"
)

// intelRoot is the SHA-256 of the certificate of the Intel SGX Root CA.
const intelRoot = "44a0196b2b99f889b8e149e95b807a350e7424964399e885a7cbb8ccfab674d3"

// Under its root, Intel tells the roles of certificates apart by common name alone.
const (
	pckName    = "Intel SGX PCK Certificate"
	signerName = "Intel SGX TCB Signing"
)

// pckCAs maps the names of the CAs that certify chips to what Intel's API calls them.
var pckCAs = map[string]string{"Intel SGX PCK Platform CA": "platform", "Intel SGX PCK Processor CA": "processor"}

// A chain certifies a chip's provisioning certification key (PCK) at one firmware level.
type chain struct {
	pck, ca, root *x509.Certificate
	chip          *pcs.PckExtensions
}

func parseChain(text []byte) (*chain, error) {
	var certificates [3]*x509.Certificate
	if n := bytes.Count(text, []byte("-----BEGIN")); n != len(certificates) {
		return nil, fmt.Errorf("its PCK chain has %d PEM blocks instead of 3: the chip's, its CA's and the root's", n)
	}
	// The chain is a C string, and nothing signs what lies between its certificates.
	text = bytes.ReplaceAll(text, []byte{0}, []byte("\n"))
	text = bytes.ReplaceAll(text, []byte("----------"), []byte("-----\n-----"))
	for i := range certificates {
		var block *pem.Block
		if block, text = pem.Decode(text); block == nil || block.Type != "CERTIFICATE" {
			return nil, errors.New("its PCK chain is not three certificates in valid PEM")
		}
		var err error
		if certificates[i], err = x509.ParseCertificate(block.Bytes); err != nil {
			return nil, fmt.Errorf("certificate %d of its PCK chain is malformed: %.200q", i+1, err.Error())
		}
	}
	c := &chain{pck: certificates[0], ca: certificates[1], root: certificates[2]}
	if c.pck.Subject.CommonName != pckName || pckCAs[c.ca.Subject.CommonName] == "" {
		return nil, fmt.Errorf("its chain begins with %.80q and %.80q instead of a PCK certificate and a PCK CA",
			c.pck.Subject.CommonName, c.ca.Subject.CommonName)
	}
	var err error
	if c.chip, err = pcs.PckCertificateExtensions(c.pck); err != nil {
		return nil, fmt.Errorf("its PCK certificate's extensions are not as Intel specifies: %.120q", err.Error())
	}
	if c.chip.PPID == "" || c.chip.FMSPC == "" || c.chip.PCEID == "" || len(c.chip.TCB.CPUSvnComponents) != components {
		return nil, errors.New("its PCK certificate lacks the PPID, FMSPC, PCE id or TCB")
	}
	return c, nil
}

// verify checks all but the time, and reports whether the root is one of testRoots.
func (c *chain) verify(testRoots []entry.Hash) (simulated bool, err error) {
	simulated, err = certs.CheckRoot(c.root.Raw, "the Intel SGX Root CA", intelRoot, testRoots)
	switch {
	case err != nil:
		return false, err
	case !certs.Issued(c.root, c.ca):
		return false, errors.New("its PCK CA's certificate is not signed by the root")
	case !certs.Issued(c.ca, c.pck):
		return false, errors.New("its PCK certificate is not signed by the PCK CA")
	case signingKey(c.pck) == nil:
		return false, errors.New("its PCK certificate is not one for signing with ECDSA P-256")
	}
	return simulated, nil
}

func (c *chain) validity() period.Period {
	return period.Of(c.pck).Intersect(period.Of(c.ca)).Intersect(period.Of(c.root))
}

// signingKey returns nil unless the certificate is an end entity's, for signing with P-256.
func signingKey(c *x509.Certificate) *ecdsa.PublicKey {
	key, ok := c.PublicKey.(*ecdsa.PublicKey)
	if !ok || key.Curve != elliptic.P256() || c.IsCA || c.KeyUsage&x509.KeyUsageDigitalSignature == 0 {
		return nil
	}
	return key
}

// signs checks a signature in Intel's form: r and s, of 32 big-endian bytes each.
func signs(key *ecdsa.PublicKey, digest [sha256.Size]byte, signature []byte) bool {
	return len(signature) == 64 &&
		ecdsa.Verify(key, digest[:], new(big.Int).SetBytes(signature[:32]), new(big.Int).SetBytes(signature[32:]))
}

// verifySignatures follows trust from the PCK key, through the quoting enclave, to the TD report.
func (q *quote) verifySignatures() error {
	if !signs(signingKey(q.chain.pck), sha256.Sum256(q.enclave), q.enclaveSignature) {
		return errors.New("its quoting enclave's report is not signed by the PCK certificate's key")
	}
	binding := sha256.Sum256(slices.Concat(q.key, q.authentication))
	if !bytes.Equal(q.enclave.data(), append(binding[:], make([]byte, 32)...)) {
		return errors.New("its attestation key is not the one that the quoting enclave's report binds")
	}
	key, err := ecdsa.ParseUncompressedPublicKey(elliptic.P256(), append([]byte{4}, q.key...))
	if err != nil {
		return errors.New("its attestation key is not a point of P-256")
	}
	if !signs(key, sha256.Sum256(q.signed), q.signature) {
		return errors.New("its signature does not match its header and TD report")
	}
	return nil
}
