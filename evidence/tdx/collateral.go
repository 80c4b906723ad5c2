package tdx

import (
	"bytes"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/google/go-tdx-guest/pcs"

	"github.com/rollcall-log/rollcall/evidence/internal/certs"
	"github.com/rollcall-log/rollcall/evidence/internal/period"
)

// collateral is the part of a pile that is authentic and bears on one quote.
type collateral struct {
	chain *chain
	asked period.Period

	tcbInfo, identity, pckCRL, rootCRL piece

	// signers are the TCB signing certificates that the quote's root issued.
	signers []*x509.Certificate
	// revoked holds what the lists issued by the end of asked name. Revocation does not lapse with a list, so
	// adding an older or newer one cannot hide it.
	revoked map[serial]bool
}

type serial struct{ issuer, number string }

func (c *collateral) isRevoked(certificate *x509.Certificate) bool {
	return c.revoked[serial{string(certificate.RawIssuer), certificate.SerialNumber.String()}]
}

func authenticate(p *pile, chain *chain, asked period.Period) *collateral {
	c := &collateral{
		chain: chain, asked: asked, revoked: map[serial]bool{},
		tcbInfo:  piece{name: "the TCB info for FMSPC " + chain.chip.FMSPC},
		identity: piece{name: "the QE identity"},
		pckCRL:   piece{name: "the CRL of the PCK " + pckCAs[chain.ca.Subject.CommonName] + " CA"},
		rootCRL:  piece{name: "the CRL of the root CA"},
	}
	for der := range p.der {
		if certificate, err := x509.ParseCertificate([]byte(der)); err == nil {
			c.addSigner(certificate)
		} else if list, err := x509.ParseRevocationList([]byte(der)); err == nil {
			c.addCRL(&c.pckCRL, chain.ca, list)
			c.addCRL(&c.rootCRL, chain.root, list)
		}
	}
	for document := range p.tcbInfos {
		c.addTCBInfo(document)
	}
	for document := range p.identities {
		c.addIdentity(document)
	}
	return c
}

// addSigner insists on the name and on the root as issuer. Any chip's PCK key also chains to the root, and
// must not be able to rate its own firmware.
func (c *collateral) addSigner(certificate *x509.Certificate) {
	same := func(s *x509.Certificate) bool { return bytes.Equal(s.RawTBSCertificate, certificate.RawTBSCertificate) }
	if certificate.Subject.CommonName == signerName && signingKey(certificate) != nil &&
		!slices.ContainsFunc(c.signers, same) && certs.Issued(c.chain.root, certificate) {
		c.signers = append(c.signers, certificate)
	}
}

func (c *collateral) addCRL(p *piece, issuer *x509.Certificate, list *x509.RevocationList) {
	if !bytes.Equal(list.RawIssuer, issuer.RawSubject) {
		return
	}
	if list.CheckSignatureFrom(issuer) != nil {
		p.reject(unsigned, "is not signed by that CA; fetch it again")
		return
	}
	p.add(&edition{Period: period.Between(list.ThisUpdate, list.NextUpdate), issued: list.ThisUpdate, digest: sha256.Sum256(list.RawTBSRevocationList)})
	if !list.ThisUpdate.After(c.asked.Until) {
		for _, e := range list.RevokedCertificateEntries {
			c.revoked[serial{string(issuer.RawSubject), e.SerialNumber.String()}] = true
		}
	}
}

// A heading says what a signed document is about. The rest is read only once its signature is checked.
type heading struct {
	ID         string    `json:"id"`
	Version    int       `json:"version"`
	Issued     time.Time `json:"issueDate"`
	NextUpdate time.Time `json:"nextUpdate"`
	Evaluation int       `json:"tcbEvaluationDataNumber"`
	FMSPC      string    `json:"fmspc"`
	PCEID      string    `json:"pceId"`
	TCBType    int       `json:"tcbType"`
}

func (c *collateral) addTCBInfo(document signedJSON) {
	p := &c.tcbInfo
	h, ok := readHeading(p, document, "TDX", 3)
	switch {
	case !ok:
	case !strings.EqualFold(h.FMSPC, c.chain.chip.FMSPC):
		p.reject(otherChip, fmt.Sprintf("is missing: the one given is for FMSPC %.20q", h.FMSPC))
	case !strings.EqualFold(h.PCEID, c.chain.chip.PCEID):
		p.reject(unusable, fmt.Sprintf("is for PCE id %.20q instead of the chip's, %s", h.PCEID, c.chain.chip.PCEID))
	case h.TCBType != 0:
		p.reject(unusable, fmt.Sprintf("has TCB type %d, and only 0 is supported", h.TCBType))
	default:
		info := new(pcs.TcbInfo)
		c.addSigned(p, document, h, info, edition{tcbInfo: info})
	}
}

func (c *collateral) addIdentity(document signedJSON) {
	if h, ok := readHeading(&c.identity, document, "TD_QE", 2); ok {
		identity := new(pcs.EnclaveIdentity)
		c.addSigned(&c.identity, document, h, identity, edition{identity: identity})
	}
}

func readHeading(p *piece, document signedJSON, id string, version int) (h heading, ok bool) {
	switch {
	case json.Unmarshal([]byte(document.body), &h) != nil:
		p.reject(otherKind, "is malformed; fetch it again")
	case h.ID != id:
		p.reject(otherKind, fmt.Sprintf("is missing: the one given has id %.20q instead of %q; fetch it from the TDX routes of Intel's API", h.ID, id))
	case h.Version != version:
		p.reject(otherKind, fmt.Sprintf("has version %d, and only %d is supported", h.Version, version))
	default:
		return h, true
	}
	return h, false
}

// addSigned decodes document into content, and adds e once for each certificate that vouches for it:
// Intel has renewed its signing certificate without changing the key.
func (c *collateral) addSigned(p *piece, document signedJSON, h heading, content any, e edition) {
	if len(c.signers) == 0 {
		p.reject(unsigned, "cannot be checked without a TCB signing certificate issued by the quote's root; add its issuer chain")
		return
	}
	signature, err := hex.DecodeString(document.signature)
	e.digest, e.issued, e.evaluation = sha256.Sum256([]byte(document.body)), h.Issued, h.Evaluation
	for _, signer := range c.signers {
		switch {
		case err != nil || !signs(signingKey(signer), e.digest, signature):
			p.reject(unsigned, "is not signed by Intel's TCB signing certificate; keep it byte for byte as Intel sent it, without reformatting")
		case c.isRevoked(signer):
			p.reject(unusable, "is signed by a TCB signing certificate that is revoked; fetch it again")
		case json.Unmarshal([]byte(document.body), content) != nil:
			p.reject(unusable, "has a status or field that this version of Rollcall cannot read")
		default:
			vouched := e
			vouched.Period = period.Between(h.Issued, h.NextUpdate).Intersect(period.Of(signer))
			p.add(&vouched)
		}
	}
}
