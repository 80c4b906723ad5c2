package nvidia

import (
	"bytes"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/evidence/internal/certs"
	"github.com/rollcall-log/rollcall/evidence/internal/period"
)

// nvidiaRoot is the SHA-256 of the DER certificate "NVIDIA Device Identity CA".
const nvidiaRoot = "102bf659d5419614c9d8e6aecebc80454eb26b1df6a769ac720b9a690b167b48"

// The places in a chain. Its length is fixed because a device is a CA: with room for one more certificate, a broken
// one could put a key of its own choosing in the device's place, and so dodge its revocation.
const (
	leaf = iota
	device
	_ // The provisioner.
	model
	root
	chainLength
)

type chain [chainLength]*x509.Certificate

// oidDICE is the extension in which the device certifies the firmware that holds the leaf's key.
var oidDICE = asn1.ObjectIdentifier{2, 23, 133, 5, 4, 1}

func parseChain(text []byte) (c chain, err error) {
	n := 0
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if n < chainLength {
			if c[n], err = x509.ParseCertificate(block.Bytes); err != nil {
				return c, fmt.Errorf("its certificate %d is damaged", n+1)
			}
		}
		n++
	}
	if n != chainLength {
		return c, fmt.Errorf("its chain has %d PEM certificates, and needs %d", n, chainLength)
	}
	return c, nil
}

// verify checks all but the time.
func (c chain) verify(testRoots []entry.Hash) (simulated bool, err error) {
	if simulated, err = certs.CheckRoot(c[root].Raw, "NVIDIA's", nvidiaRoot, testRoots); err != nil {
		return false, err
	}
	for i := root - 1; i >= leaf; i-- {
		child, parent := c[i], c[i+1]
		tooDeep := parent.MaxPathLen >= 0 && i > parent.MaxPathLen
		if !bytes.Equal(child.RawIssuer, parent.RawSubject) || tooDeep || child.CheckSignatureFrom(parent) != nil {
			return false, fmt.Errorf("certificate %d was not issued by certificate %d", i+1, i+2)
		}
		if slices.ContainsFunc(child.UnhandledCriticalExtensions, func(id asn1.ObjectIdentifier) bool { return !id.Equal(oidDICE) }) {
			return false, fmt.Errorf("certificate %d has an unknown critical extension", i+1)
		}
	}
	// The root vouches for switches and other GPUs too.
	if name := c[model].Subject.CommonName; !strings.HasPrefix(name, "NVIDIA GH100 ") {
		return false, fmt.Errorf("it is from %.80q, and only GH100 chips are supported", name)
	}
	if c[leaf].IsCA || (c[leaf].KeyUsage != 0 && c[leaf].KeyUsage&x509.KeyUsageDigitalSignature == 0) {
		return false, errors.New("its first certificate is not one for signing evidence")
	}
	return simulated, nil
}

func (c chain) validity() period.Period {
	valid := period.Of(c[0])
	for _, certificate := range c[1:] {
		valid = valid.Intersect(period.Of(certificate))
	}
	return valid
}

// fwid returns the firmware id in the leaf, or nil if it has none.
func (c chain) fwid() []byte {
	i := slices.IndexFunc(c[leaf].Extensions, func(e pkix.Extension) bool { return e.Id.Equal(oidDICE) })
	if i < 0 {
		return nil
	}
	var identity struct {
		Version   int
		DeviceKey asn1.RawValue
		FWID      struct {
			Algorithm asn1.ObjectIdentifier
			Digest    []byte
		}
	}
	if rest, err := asn1.Unmarshal(c[leaf].Extensions[i].Value, &identity); err != nil || len(rest) > 0 {
		return nil
	}
	return identity.FWID.Digest
}
