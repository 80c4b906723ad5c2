// Package nvidia verifies the evidence of NVIDIA H100 GPUs, offline and without a clock.
//
// A document is the JSON that NVIDIA's tools write for one GPU:
//
//	[{"arch": "HOPPER", "evidence": "EeAB…", "certificate": "LS0t…", "nonce": "e97b…"}]
//
// Its evidence is an SPDM request for measurements and the GPU's signed response, and its certificate is the PEM
// chain from the signing key to NVIDIA's root, both in base64. The other fields are unsigned.
package nvidia

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"

	"github.com/rollcall-log/rollcall/evidence/claims"
	"github.com/rollcall-log/rollcall/evidence/internal/period"
)

// Platform is the name of this kind of evidence.
const Platform = "h100"

// Parse reads one GPU's document without verifying it.
func Parse(document []byte) (*claims.Claims, error) {
	g, err := parseDocument(document)
	if err != nil {
		return nil, err
	}
	return g.claims(), nil
}

// Verify checks one GPU's signature, and its chain to the pinned root. It reads no collateral.
func Verify(document []byte, options claims.Options) (*claims.Claims, error) {
	g, err := parseDocument(document)
	if err != nil {
		return nil, err
	}
	asked, err := period.Asked(options.From, options.Until, "GPU evidence")
	if err != nil {
		return nil, err
	}
	c := g.claims()
	if c.Simulated, err = g.chain.verify(options.TestRoots); err != nil {
		return nil, fmt.Errorf("the GPU's certificate chain fails: %w", err)
	}
	if !g.exchange.signedBy(g.chain[leaf]) {
		return nil, errors.New("the GPU's signature does not verify: the evidence was changed after it was signed, or the certificates are another GPU's")
	}
	valid := g.chain.validity()
	if valid.Intersect(asked).Empty() {
		return nil, fmt.Errorf("the GPU's certificate chain is valid from %s to %s, and so not from %s to %s",
			period.Stamp(valid.From), period.Stamp(valid.Until), period.Stamp(asked.From), period.Stamp(asked.Until))
	}
	c.NotBefore, c.NotAfter = valid.From, valid.Until

	anchor := "NVIDIA's pinned root"
	if c.Simulated {
		anchor = "a SIMULATED test root"
	}
	c.Checked = []string{
		"the GPU's signature over the nonce and its measurements",
		fmt.Sprintf("the signing key's chain to %s, and its validity", anchor),
	}
	c.NotChecked = []string{
		"the GPU's measurements, and so its firmware and whether it is in confidential mode: judging them needs NVIDIA's reference manifests",
		"revocation: NVIDIA's OCSP service was not asked",
		"that the GPU is attached to the enclave: genuine GPU evidence can be relayed from another machine",
	}
	switch reported, ok := g.exchange.fields[fieldFWID]; {
	case !ok:
		c.NotChecked = append(c.NotChecked, "that the signing key belongs to the reported firmware: the response has no firmware id (FWID)")
	case len(reported) > 0 && bytes.Equal(reported, g.chain.fwid()):
		c.Checked = append(c.Checked, "that the signing key's certificate is for the reported firmware id (FWID)")
	default:
		c.Problems = append(c.Problems, "the GPU reports a firmware id (FWID) that its signing key's certificate does not have")
	}
	return c, nil
}

func (g *gpu) claims() *claims.Claims {
	// The leaf's key changes with the firmware. The device's is for life.
	chip := sha256.Sum256(g.chain[device].RawSubjectPublicKeyInfo)
	c := &claims.Claims{Platform: Platform, UserData: g.exchange.nonce, Chip: hex.EncodeToString(chip[:])}
	fact := func(name, value string) {
		if value != "" {
			c.Facts = append(c.Facts, claims.Fact{Name: name, Value: value})
		}
	}
	fields := g.exchange.fields
	fact("device", g.chain[device].Subject.CommonName)
	fact("device serial", g.chain[device].Subject.SerialNumber)
	fact("driver", string(bytes.TrimRight(fields[fieldDriver], "\x00")))
	if v := fields[fieldVBIOS]; len(v) >= 5 {
		fact("VBIOS", fmt.Sprintf("%02X.%02X.%02X.%02X.%02X", v[3], v[2], v[1], v[0], v[4]))
	}
	fact("firmware id", hex.EncodeToString(fields[fieldFWID]))
	fact("measurement blocks", strconv.Itoa(g.exchange.blocks))
	fact("measurement record SHA-256", fmt.Sprintf("%x", sha256.Sum256(g.exchange.record)))
	return c
}
