package nitro

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/sha512"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fxamacker/cbor/v2"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/evidence/claims"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

var issued = time.Date(2025, 3, 1, 12, 0, 0, 0, time.UTC)

func fixedKey(curve elliptic.Curve, seed byte) *ecdsa.PrivateKey {
	return testkit.Must(ecdsa.ParseRawPrivateKey(curve, bytes.Repeat([]byte{seed}, curve.Params().BitSize/8)))
}

// A forge makes documents under a chain of its own, whose root has the name of AWS's. It does not use the COSE
// library, so it checks our use of that too.
type forge struct {
	// templates and keys are those of the root, two intermediates and the signer.
	templates []*x509.Certificate
	keys      []*ecdsa.PrivateKey
	protected map[int]any
	// fields replace the payload's own. The value absent removes one.
	fields map[string]any
	// editBundle and editPayload run before signing.
	editBundle  func([][]byte) [][]byte
	editPayload func([]byte) []byte
}

var absent = new(int)

func pcr(fill byte) []byte { return bytes.Repeat([]byte{fill}, pcrSize) }

func newForge() *forge {
	f := &forge{
		protected:   map[int]any{1: -35},
		fields:      map[string]any{},
		editBundle:  func(b [][]byte) [][]byte { return b },
		editPayload: func(p []byte) []byte { return p },
	}
	for i, name := range []string{"aws.nitro-enclaves", "region", "instance", "enclave"} {
		f.keys = append(f.keys, fixedKey(elliptic.P384(), byte(i+1)))
		f.templates = append(f.templates, &x509.Certificate{
			SerialNumber: big.NewInt(int64(i + 1)),
			Subject:      pkix.Name{CommonName: name, OrganizationalUnit: []string{"AWS"}, Organization: []string{"Amazon"}, Country: []string{"US"}},
			NotBefore:    issued.AddDate(0, 0, -1), NotAfter: issued.AddDate(0, 0, 1),
			BasicConstraintsValid: true, IsCA: true, KeyUsage: x509.KeyUsageCertSign,
		})
	}
	leaf := f.templates[3]
	leaf.NotBefore, leaf.NotAfter, leaf.IsCA, leaf.KeyUsage = issued, issued.Add(3*time.Hour), false, x509.KeyUsageDigitalSignature
	return f
}

func (f *forge) build() (document []byte, rootFingerprint string) {
	var chain [][]byte
	for i, template := range f.templates {
		parent := max(i-1, 0)
		chain = append(chain, testkit.Must(x509.CreateCertificate(rand.Reader, template, f.templates[parent], f.keys[i].Public(), f.keys[parent])))
	}
	signer := len(chain) - 1
	fields := map[string]any{
		"module_id": "i-test-enc1", "digest": "SHA384", "timestamp": issued.UnixMilli() + 1234,
		"pcrs":        map[int][]byte{0: pcr(1), 1: pcr(2), 2: pcr(3), 8: pcr(0)},
		"certificate": chain[signer], "cabundle": f.editBundle(slices.Clone(chain[:signer])),
		"user_data": []byte("data"), "nonce": []byte("nonce"), "public_key": nil,
	}
	maps.Copy(fields, f.fields)
	maps.DeleteFunc(fields, func(_ string, v any) bool { return v == absent })
	protected, payload := encode(f.protected), f.editPayload(encode(fields))
	digest := sha512.Sum384(encode([]any{"Signature1", protected, []byte{}, payload}))
	r, s, err := ecdsa.Sign(rand.Reader, f.keys[signer], digest[:])
	if err != nil {
		panic(err)
	}
	signature := append(r.FillBytes(make([]byte, 48)), s.FillBytes(make([]byte, 48))...)
	return encode([]any{protected, map[int]any{}, payload, signature}), fmt.Sprintf("%x", sha256.Sum256(chain[0]))
}

func verify(document []byte, root string) (*claims.Claims, error) {
	return Verify(document, claims.Options{TestRoots: []entry.Hash{testkit.Must(entry.ParseHash(root))}})
}

func encode(v any) []byte {
	return testkit.Must(testkit.Must(cbor.CoreDetEncOptions().EncMode()).Marshal(v))
}

// withPair adds a key and value to an encoded map of under 23 pairs, even if it has the key.
func withPair(encoded []byte, key, value any) []byte {
	return slices.Concat([]byte{encoded[0] + 1}, encoded[1:], encode(key), encode(value))
}

// otherSignature returns the document with (r, n-s), which is as valid as (r, s).
func otherSignature(document []byte) []byte {
	other := bytes.Clone(document)
	s := other[len(other)-48:]
	new(big.Int).Sub(elliptic.P384().Params().N, new(big.Int).SetBytes(s)).FillBytes(s)
	return other
}

func expectError(t *testing.T, err error, says string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), says) {
		t.Errorf("got %v, want an error that says %q", err, says)
	}
}
