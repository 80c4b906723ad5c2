// Package sevsnp verifies AMD SEV-SNP attestation reports, offline and without a clock.
//
// A document is the report of 1,184 bytes, optionally followed by the certificate table of an extended report.
// The report is signed by a key of the chip (VCEK) or of a cloud (VLEK). That key's certificate comes from the
// table or the collateral. AMD's roots and intermediates for Milan, Genoa and Turin are built in.
package sevsnp

import (
	"encoding/hex"
	"fmt"
	"slices"

	"github.com/rollcall-log/rollcall/evidence/claims"
	"github.com/rollcall-log/rollcall/evidence/internal/period"
)

// Platform is the name of this kind of evidence.
const Platform = "sev-snp"

// Parse reads a document without verifying it. Only the certificates tell the family of most version 2 reports
// and the chip of a masked one, so those are left empty.
func Parse(document []byte) (*claims.Claims, error) {
	r, _, err := parseDocument(document)
	if err != nil {
		return nil, err
	}
	return r.claims(r.family()), nil
}

// Verify checks a report's signature, and its signing key's chain to a pinned root.
func Verify(document []byte, options claims.Options) (*claims.Claims, error) {
	r, table, err := parseDocument(document)
	if err != nil {
		return nil, err
	}
	asked, err := period.Asked(options.From, options.Until, "an SEV-SNP report")
	if err != nil {
		return nil, err
	}
	given, err := readCollateral(options.Collateral, table)
	if err != nil {
		return nil, err
	}
	builtIn, err := amdAuthorities()
	if err != nil {
		return nil, err
	}
	trusted := slices.Concat(builtIn, furtherAuthorities(given.certificates, builtIn, options.TestRoots))
	p, err := findPath(r, document[:reportSize], given, trusted, asked)
	if err != nil {
		return nil, err
	}
	return verifiedClaims(r, p, asked), nil
}

func verifiedClaims(r *report, p *path, asked period.Period) *claims.Claims {
	c := r.claims(p.family)
	c.Simulated = p.simulated
	root := "AMD's pinned root"
	if p.simulated {
		root = "a SIMULATED test root"
	}
	c.Checked = []string{
		fmt.Sprintf("the report's signature by its %s", p.key),
		fmt.Sprintf("the %s's chain to %s for %s, and its validity", p.key, root, p.family),
		"that the certificate is for the reported firmware",
	}
	if p.key == vcek {
		// The certificate names the chip even if the host masks it in the report, so masking dodges no revocation.
		c.Chip = hex.EncodeToString(p.leaf.chip(p.family))
		if !r.masked() {
			c.Checked = append(c.Checked, "that the certificate is for the reported chip")
		}
	} else {
		c.Facts = append(c.Facts, claims.Fact{Name: "cloud", Value: p.leaf.cloud})
		c.NotChecked = append(c.NotChecked, "which chip made the report: a VLEK is shared by a cloud's machines")
	}
	c.Facts = append(c.Facts, claims.Fact{Name: "product", Value: p.leaf.product})

	valid := p.valid
	switch {
	case p.revocation.revoked:
		c.Problems = append(c.Problems, fmt.Sprintf("AMD revoked the intermediate certificate %q on %s; fetch the %s again",
			p.intermediate.Subject.CommonName, period.Stamp(p.revocation.since), p.key))
	case p.revocation.current != nil:
		valid = valid.Intersect(*p.revocation.current)
		c.Checked = append(c.Checked, "that AMD's revocation list does not name the intermediate certificate")
	case p.revocation.lists > 0:
		c.NotChecked = append(c.NotChecked, fmt.Sprintf("revocation: no list of AMD's among the collateral is current %s", asked))
	default:
		c.NotChecked = append(c.NotChecked, "revocation: no list signed by the root is among the collateral")
	}
	c.NotBefore, c.NotAfter = valid.From, valid.Until

	if r.migratable() {
		c.Problems = append(c.Problems, "the guest may have a migration agent, which can export its memory; launch it with bit 18 of the guest policy clear")
	}
	if r.VMPL > maxVMPL {
		c.Problems = append(c.Problems, "the host requested the report, not the guest, so it binds nothing that the guest chose")
	} else if r.VMPL > 0 {
		c.NotChecked = append(c.NotChecked, fmt.Sprintf("whether the software at privilege level %d, which requested the report, is measured", r.VMPL))
	}
	return c
}
