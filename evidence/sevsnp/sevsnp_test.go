package sevsnp

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/rollcall-log/rollcall/evidence/claims"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/internal/testkit/snptest"
)

func TestEachProcessorKeyAndVersion(t *testing.T) {
	for processor, family := range map[string]string{"Milan": "milan", "Genoa": "genoa", "Bergamo": "genoa", "Turin": "turin"} {
		t.Run(processor, func(t *testing.T) {
			t.Parallel()
			m := snptest.New(snptest.Template(processor, 5), now)
			m.TCB = snptest.TCB{FMC: 1, Bootloader: 2, TEE: 3, SNP: 40, Microcode: 200}
			want := map[string]uint8{"bootloader": 2, "tee": 3, "snp": 40, "microcode": 200}
			if family == "turin" {
				want["fmc"] = 1
			}
			for version := byte(minVersion); version <= maxVersion; version++ {
				m.Edit = func(report []byte) {
					if report[0] = version; version == 2 {
						clear(report[snptest.OffsetCPUID:snptest.OffsetChipID])
					}
				}
				for mode := range 4 {
					m.VLEK, m.MaskChip = mode&1 != 0, mode&2 != 0
					chip := hex.EncodeToString(m.Chip) // Masked or not.
					if m.VLEK {
						chip = ""
					}
					c := verifyOwn(t, m)
					if c.Firmware.Family != family || !maps.Equal(c.Firmware.Versions, want) || c.Chip != chip ||
						!c.Carries(userData) || !c.Simulated || c.Debug || len(c.Problems) > 0 || c.Platform != m.Platform() {
						t.Errorf("version %d, VLEK %v, masked %v: got %+v", version, m.VLEK, m.MaskChip, c)
					}
					wantPhrase(t, c.Checked, "SIMULATED")
				}
			}
		})
	}
}

func TestMeasurement(t *testing.T) {
	m := genoaMachine().Sibling()
	m.LaunchDigest, m.HostData, m.Debug = [48]byte{7, 47: 8}, [32]byte{9, 31: 10}, true
	m.GuestPolicy = 1<<40 | 0x3001f // With a bit that AMD has yet to define.
	c := verifyOwn(t, m)
	want := map[string][]byte{"launch_digest": m.LaunchDigest[:], "host_data": m.HostData[:], "guest_policy": {0, 0, 1, 0, 0, 0x0b, 0, 0x1f}}
	if !maps.EqualFunc(c.Measurement, want, bytes.Equal) || !c.Debug || len(c.Problems) > 0 {
		t.Errorf("got %+v", c)
	}
}

func TestVersionsAreTheLeast(t *testing.T) {
	m := genoaMachine().Sibling()
	m.TCB = snptest.TCB{Bootloader: 9, TEE: 9, SNP: 9, Microcode: 9}
	m.Edit = func(report []byte) {
		copy(report[snptest.OffsetCommittedTCB:], []byte{1, 10, 0, 0, 0, 0, 10, 10})
		copy(report[snptest.OffsetCurrentTCB:], []byte{10, 2, 0, 0, 0, 0, 10, 10})
		copy(report[snptest.OffsetLaunchTCB:], []byte{10, 10, 0, 0, 0, 0, 3, 10})
	}
	if got := verifyOwn(t, m).Firmware.Versions; !maps.Equal(got, map[string]uint8{"bootloader": 1, "tee": 2, "snp": 3, "microcode": 9}) {
		t.Errorf("got %v", got)
	}
}

func TestProblems(t *testing.T) {
	for want, edit := range map[string]func([]byte){
		"migration agent": func(r []byte) { r[snptest.OffsetPolicy+2] |= 4 },
		"can export":      func(r []byte) { r[snptest.OffsetAgentID] = 1 },
		"host requested":  func(r []byte) { binary.LittleEndian.PutUint32(r[snptest.OffsetVMPL:], 0xffffffff) },
	} {
		m := genoaMachine().Sibling()
		m.Edit = edit
		wantPhrase(t, verifyOwn(t, m).Problems, want)
	}
}

// Whoever has extracted a key can sign any report with it.
func TestAKeySpeaksOnlyForWhatItIsCertifiedFor(t *testing.T) {
	for _, base := range []*snptest.Machine{genoaMachine(), turinMachine()} {
		offsets := []int{snptest.OffsetChipID, snptest.OffsetChipID + 63}
		for _, c := range family(verifyOwn(t, base).Firmware.Family).components() {
			offsets = append(offsets, snptest.OffsetReportedTCB+c.index)
		}
		m := base.Sibling()
		for _, offset := range offsets {
			m.Edit = func(report []byte) { report[offset]++ }
			mustFail(t, attest(m), trusting(m, m.Collateral()...), "for another chip or firmware")
		}
	}
	m := genoaMachine().Sibling()
	m.Edit = func(report []byte) { report[snptest.OffsetCPUID+1] = 1 }
	mustFail(t, attest(m), trusting(m, m.Collateral()...), "claims a milan processor")

	// Passing for a VLEK would hide the chip.
	m.VLEK = true
	vlekFiles := m.Collateral()
	m.VLEK, m.Edit = false, func(report []byte) { report[snptest.OffsetKeyInfo] = 1 << 2 }
	mustFail(t, attest(m), trusting(m, append(m.Collateral(), vlekFiles...)...), "signature does not verify")

	// A masked report fits any chip's certificate but for the signature.
	m.MaskChip, m.Edit = true, nil
	other := m.Sibling()
	mustFail(t, attest(m), trusting(m, other.Collateral()...), "signature does not verify")
	if c := mustVerify(t, attest(m), trusting(m, append(other.Collateral(), m.Collateral()[0])...)); c.Chip != hex.EncodeToString(m.Chip) {
		t.Errorf("a masked report is put down to chip %s", c.Chip)
	}
}

func TestMissingCertificate(t *testing.T) {
	m := genoaMachine().Sibling()
	mustFail(t, attest(m), trusting(m), "collateral is missing")
	mustFail(t, attest(m), trusting(m), "key distribution service")
	m.MaskChip = true
	mustFail(t, attest(m), trusting(m), "ask the host's operator")
	m.VLEK = true
	mustFail(t, attest(m), trusting(m), "only the cloud has it")
}

func TestExtendedReport(t *testing.T) {
	m := turinMachine().Sibling()
	mustVerify(t, append(attest(m), make([]byte, 5)...), trusting(m, m.Collateral()...))
	m.Extended = true
	for _, m.VLEK = range []bool{false, true} {
		mustVerify(t, attest(m), trusting(m))
		mustFail(t, attest(m), claims.Options{From: now, Until: now}, "pinned roots")
	}
}

func TestMalformed(t *testing.T) {
	m := genoaMachine().Sibling()
	m.Extended = true
	good := attest(m)
	with := func(offset int, value ...byte) []byte {
		document := slices.Clone(good)
		copy(document[offset:], value)
		return document
	}
	for _, test := range []struct {
		document []byte
		want     string
	}{
		{with(0, 1), "version 1"},
		{with(0, 6), "version 6"},
		{with(snptest.OffsetAlgorithm, 2), "signature algorithm 2"},
		{with(snptest.OffsetKeyInfo, 7<<2), "unsigned"},
		{with(snptest.OffsetKeyInfo, 2<<2), "signing key 2"},
		{with(reportSize-1, 1), "padding"},
		{with(reportSize+20, 0xff, 0xff, 0xff, 0xff), "entry 1 is cut short"}, // The end overflows 32 bits.
		{with(reportSize+16, 0, 0, 0, 0), "index is cut short or damaged"},
		{with(reportSize, make([]byte, 24)...), "index is empty"},
		{append(good[:reportSize:reportSize], '\n'), "not a certificate table"},
		{slices.Concat(good, make([]byte, maxSize)), "over the limit"},
	} {
		mustFail(t, test.document, trusting(m), test.want)
		if _, err := Parse(test.document); err == nil || errors.Is(err, claims.ErrForeign) {
			t.Errorf("%s: Parse gives %v", test.want, err)
		}
	}
	for _, foreign := range []string{"", "\x04\x00\x02\x00\x81\x00\x00\x00", "\x84\x44\xa1\x01", `[{"arch"`, "\x00\x00\x00\x00"} {
		if _, err := Parse([]byte(foreign)); !errors.Is(err, claims.ErrForeign) {
			t.Errorf("%q gives %v", foreign, err)
		}
	}
}

func TestTruncated(t *testing.T) {
	m := genoaMachine().Sibling()
	m.Extended = true
	document := bytes.TrimRight(attest(m), "\x00")
	for n := 4; n < len(document); n++ {
		if _, err := Parse(document[:n]); n != reportSize && !strings.Contains(fmt.Sprint(err), "cut short") {
			t.Fatalf("%d bytes give %v", n, err)
		}
	}
}

func TestBuiltInChains(t *testing.T) {
	found := make(map[string]bool)
	for _, a := range testkit.Must(amdAuthorities()) {
		found[fmt.Sprint(a.family, a.key)] = !a.simulated
	}
	for _, f := range []family{milan, genoa, turin} {
		if !found[fmt.Sprint(f, vcek)] || !found[fmt.Sprint(f, vlek)] {
			t.Errorf("%s lacks a chain: %v", f, found)
		}
	}
}

func FuzzVerify(f *testing.F) {
	for _, base := range []*snptest.Machine{genoaMachine(), turinMachine()} {
		m := base.Sibling()
		for _, file := range m.Collateral() {
			f.Add(attest(m), file)
		}
		m.Extended, m.VLEK = true, true
		f.Add(attest(m), []byte(hex.EncodeToString(m.Collateral()[0])))
	}
	f.Fuzz(func(t *testing.T, document, file []byte) {
		if _, err := Verify(document, claims.Options{Collateral: [][]byte{file}, From: now, Until: now}); err == nil {
			t.Fatal("passes under AMD's roots")
		}
		if c, err := Parse(document); err == nil && len(c.UserData) != 64 {
			t.Fatalf("Parse gives %+v", c)
		}
	})
}
