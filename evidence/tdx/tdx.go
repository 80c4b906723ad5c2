// Package tdx verifies Intel TDX quotes of versions 4 and 5, offline.
//
// A quote holds a trust domain's report, signed by an attestation key. Intel's quoting enclave binds that key in
// a report of its own, signed by the chip's PCK key, whose certificate chain the quote also holds. That much
// makes a quote authentic. To be relied on, it needs Intel's collateral too: two revocation lists, the TCB info,
// which rates the platform's firmware and the TDX module, and the QE identity, which rates the quoting enclave.
package tdx

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"strconv"

	"github.com/google/go-tdx-guest/pcs"

	"github.com/rollcall-log/rollcall/evidence/claims"
	"github.com/rollcall-log/rollcall/evidence/internal/period"
)

// Platform is this platform's name in enrolments and policies.
const Platform = "tdx"

// Parse reads a quote without verifying it.
func Parse(document []byte) (*claims.Claims, error) {
	q, err := parseQuote(document)
	if err != nil {
		return nil, err
	}
	return q.claims(), nil
}

// Verify returns the claims of an authentic quote. Whatever is wrong with its collateral is among their problems.
func Verify(document []byte, options claims.Options) (*claims.Claims, error) {
	q, err := parseQuote(document)
	if err != nil {
		return nil, err
	}
	asked, err := period.Asked(options.From, options.Until, "a TDX quote")
	if err != nil {
		return nil, err
	}
	c := q.claims()
	if c.Simulated, err = q.chain.verify(options.TestRoots); err == nil {
		err = q.verifySignatures()
	}
	if err != nil {
		return nil, fmt.Errorf("the TDX quote is not authentic: %w", err)
	}
	if valid := q.chain.validity(); valid.Intersect(asked).Empty() {
		return nil, fmt.Errorf("the TDX quote's PCK chain %s", valid.Missed(asked))
	}
	root := "Intel's pinned root"
	if c.Simulated {
		root = "a SIMULATED test root"
	}
	c.Checked = []string{"the quote's signature", "the quoting enclave's report and its binding of the attestation key", "the PCK chain to " + root}
	c.NotChecked = append(q.td.notChecked(), "when the quote was made", "the event log behind the RTMRs")
	c.Problems = q.td.problems()

	files, err := readFiles(options.Collateral)
	if err != nil {
		return nil, err
	}
	collateral := authenticate(files, q.chain, asked)
	valid := collateral.choose()
	c.NotBefore, c.NotAfter = valid.From.UTC(), valid.Until.UTC()
	collateral.report(c)
	q.rate(c, collateral.tcbInfo.chosen, collateral.identity.chosen)
	return c, nil
}

func (q *quote) claims() *claims.Claims {
	td, chip := &q.td, q.chain.chip
	c := &claims.Claims{
		Platform: Platform,
		Measurement: map[string][]byte{
			"mrtd": td.mrtd, "mrconfigid": td.configID,
			"rtmr0": td.rtmr[0], "rtmr1": td.rtmr[1], "rtmr2": td.rtmr[2], "rtmr3": td.rtmr[3],
		},
		UserData: td.data,
		Debug:    td.attributes&underDebug != 0,
		Chip:     chip.PPID,
	}
	addFact(c, "quote version", strconv.Itoa(int(q.version)))
	addFact(c, "TD report", td.kind)
	addFact(c, "TD attributes", nameAttributes(td.attributes))
	addFact(c, "XFAM", hex.EncodeToString(td.xfam))
	addUnlessZero := func(name string, value []byte) {
		if !isZero(value) {
			addFact(c, name, hex.EncodeToString(value))
		}
	}
	addUnlessZero("MROWNER", td.owner)
	addUnlessZero("MROWNERCONFIG", td.ownerConfig)
	addUnlessZero("MRSERVICETD", td.serviceTD)
	addFact(c, "MRSEAM", hex.EncodeToString(td.module))
	addFact(c, "TEE TCB SVN", hex.EncodeToString(td.svn))
	if td.moduleReplaced() {
		addFact(c, "current TEE TCB SVN", hex.EncodeToString(td.currentSVN))
	}
	addFact(c, "FMSPC", chip.FMSPC)
	addFact(c, "PCK CA", pckCAs[q.chain.ca.Subject.CommonName])
	addFact(c, "SGX TCB SVN", hex.EncodeToString(chip.TCB.CPUSvnComponents))
	addFact(c, "PCE SVN", strconv.Itoa(int(chip.TCB.PCESvn)))
	addFact(c, "quoting enclave SVN", strconv.Itoa(int(q.enclave.svn())))
	if q.padding > 0 {
		addFact(c, "unsigned bytes after the quote", strconv.Itoa(q.padding))
	}
	return c
}

func addFact(c *claims.Claims, name, value string) {
	c.Facts = append(c.Facts, claims.Fact{Name: name, Value: value})
}

// moduleReplaced reports whether the host has updated the TDX module under the running TD.
func (td *tdReport) moduleReplaced() bool {
	return !isZero(td.currentSVN) && !bytes.Equal(td.currentSVN, td.svn)
}

func (c *collateral) report(to *claims.Claims) {
	for _, p := range c.pieces() {
		if p.chosen == nil {
			to.Problems = append(to.Problems, p.problem(c.asked))
			to.NotChecked = append(to.NotChecked, p.name)
		} else {
			to.Checked = append(to.Checked, p.name)
		}
	}
	if c.isRevoked(c.chain.pck) {
		to.Problems = append(to.Problems, "the chip's PCK certificate is revoked")
	}
	if c.isRevoked(c.chain.ca) {
		to.Problems = append(to.Problems, "the PCK CA's certificate is revoked")
	}
}

// rate adds the firmware's status to c. Either edition may be nil.
func (q *quote) rate(c *claims.Claims, tcbInfo, qeIdentity *edition) {
	var info *pcs.TcbInfo
	var identity *pcs.EnclaveIdentity
	platform, module, enclave := unrated, unrated, unrated
	if tcbInfo != nil {
		info = tcbInfo.tcbInfo
		platform, module = ratePlatform(info, q.chain.chip.TCB, q.td.svn), rateModule(info, &q.td, q.td.svn)
	}
	if qeIdentity != nil {
		identity = qeIdentity.identity
		enclave = rateEnclave(identity, q.enclave)
	}
	// The TD is rated by what it was launched on: an update does not undo what could be done to it before.
	relaunch := false
	if info != nil && q.td.moduleReplaced() {
		platformNow, moduleNow := ratePlatform(info, q.chain.chip.TCB, q.td.currentSVN), rateModule(info, &q.td, q.td.currentSVN)
		if moduleNow.is(revoked) {
			module = moduleNow
		}
		now := rating{level: &pcs.TcbLevel{TcbStatus: worst(platformNow, moduleNow, enclave)}}
		relaunch = module.is(outOfDate) && now.is(upToDate, needsHardening, needsConfiguration, needsBoth)
	}
	for _, part := range []struct {
		name string
		rating
	}{{"platform", platform}, {"TDX module", module}, {"quoting enclave", enclave}} {
		addFact(c, part.name+" status", part.String())
		if part.problem != "" {
			c.Problems = append(c.Problems, part.problem)
		} else if part.is(revoked) {
			c.Problems = append(c.Problems, "the "+part.name+"'s TCB level is revoked; update the host")
		}
	}
	if relaunch {
		addFact(c, "relaunch", "advised: the host has updated the TDX module since this TD was launched")
	}
	c.Firmware = firmware(info, identity, platform, module, enclave)
	if tcbInfo != nil && qeIdentity != nil {
		c.Firmware.Evaluation = min(tcbInfo.evaluation, qeIdentity.evaluation)
		addFact(c, "TCB evaluation data number", strconv.Itoa(c.Firmware.Evaluation))
		c.Checked = append(c.Checked, "the status of platform, TDX module and quoting enclave")
		c.NotChecked = append(c.NotChecked, "whether Intel has a newer TCB evaluation than the one given")
	}
}
