package nitro

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/evidence/internal/certs"
	"github.com/rollcall-log/rollcall/evidence/internal/period"
)

const (
	// awsRoot is the SHA-256 of the DER certificate "AWS Nitro Enclaves Root G1".
	awsRoot = "641a0321a3e244efe456463195d606317ed7cdcc3c1756e09893f3c68f79bb5b"
	// maxBundle limits the certificates above the signing one. AWS uses four.
	maxBundle = 8
)

type verifiedChain struct {
	key   *ecdsa.PublicKey
	test  bool
	valid period.Period
}

// verifyChain checks that bundle leads to leaf in order from a trusted root, and that all were valid at that time.
func verifyChain(leaf []byte, bundle [][]byte, testRoots []entry.Hash, at time.Time) (*verifiedChain, error) {
	if len(bundle) == 0 || len(bundle) > maxBundle {
		return nil, fmt.Errorf("its cabundle has %d certificates, and needs 1 to %d", len(bundle), maxBundle)
	}
	test, err := certs.CheckRoot(bundle[0], "the AWS Nitro root", awsRoot, testRoots)
	if err != nil {
		return nil, err
	}
	v := &verifiedChain{test: test}
	var chain []*x509.Certificate
	for i, der := range append(slices.Clone(bundle), leaf) {
		c, err := x509.ParseCertificate(der)
		if err != nil {
			return nil, fmt.Errorf("certificate %d of %d is malformed: %.200q", i+1, len(bundle)+1, err.Error())
		}
		valid := period.Of(c)
		if !valid.Holds(at) {
			return nil, fmt.Errorf("its timestamp %s is outside the validity of certificate %d of %d, which is %s to %s",
				at.Format(time.RFC3339Nano), i+1, len(bundle)+1, period.Stamp(valid.From), period.Stamp(valid.Until))
		}
		if i > 0 {
			valid = valid.Intersect(v.valid)
		}
		chain, v.valid = append(chain, c), valid
	}
	signer := chain[len(bundle)]
	options := x509.VerifyOptions{
		Roots:         x509.NewCertPool(),
		Intermediates: x509.NewCertPool(),
		CurrentTime:   at,
		KeyUsages:     []x509.ExtKeyUsage{x509.ExtKeyUsageAny},
	}
	options.Roots.AddCert(chain[0])
	for _, c := range chain[1:len(bundle)] {
		options.Intermediates.AddCert(c)
	}
	paths, err := signer.Verify(options)
	if err != nil {
		return nil, fmt.Errorf("it does not lead from the root to the signing certificate: %.300q", err.Error())
	}
	slices.Reverse(chain)
	if !slices.ContainsFunc(paths, func(path []*x509.Certificate) bool { return slices.EqualFunc(path, chain, (*x509.Certificate).Equal) }) {
		return nil, errors.New("its cabundle is out of order, or holds a certificate that is not on the path")
	}
	key, ok := signer.PublicKey.(*ecdsa.PublicKey)
	if !ok || key.Curve != elliptic.P384() {
		return nil, errors.New("the signing certificate's key is not ECDSA P-384")
	}
	if signer.IsCA || (signer.KeyUsage != 0 && signer.KeyUsage&x509.KeyUsageDigitalSignature == 0) {
		return nil, errors.New("the signing certificate is not one for signing documents")
	}
	v.key = key
	return v, nil
}
