package sevsnp

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/evidence/claims"
	"github.com/rollcall-log/rollcall/evidence/internal/period"
	"github.com/rollcall-log/rollcall/internal/collateral/unwrap"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/internal/testkit/snptest"
)

type sample struct {
	File   string
	Needs  []string
	At     time.Time   `json:"verify_at"`
	Window []time.Time `json:"valid_window"`
	Facts  json.RawMessage

	report, leaf, chain []byte
}

func (s sample) options(collateral ...[]byte) claims.Options {
	return claims.Options{Collateral: collateral, From: s.At, Until: s.At}
}

func eachSample(t *testing.T, test func(*testing.T, sample)) {
	var manifest struct{ Files []sample }
	if err := json.Unmarshal(testkit.ReadData(t, "evidence", "MANIFEST.json"), &manifest); err != nil {
		t.Fatal(err)
	}
	samples := slices.DeleteFunc(manifest.Files, func(s sample) bool { return !strings.HasPrefix(s.File, "sev-snp/") || s.Facts == nil })
	if len(samples) == 0 {
		t.Fatal("the manifest has no SEV-SNP sample")
	}
	for _, s := range samples {
		s.report = testkit.ReadData(t, "evidence", s.File)
		s.leaf, s.chain = testkit.ReadData(t, "evidence", s.Needs[0]), testkit.ReadData(t, "evidence", s.Needs[1])
		t.Run(strings.TrimPrefix(s.File, "sev-snp/"), func(t *testing.T) {
			t.Parallel()
			test(t, s)
		})
	}
}

func TestSamplesGiveTheirFacts(t *testing.T) {
	eachSample(t, func(t *testing.T, s sample) {
		var want struct {
			Version, VMPL                          int
			Product, Policy, Firmware, Measurement string
			Debug                                  bool
			Key                                    string           `json:"signing_key"`
			Cloud                                  string           `json:"csp_id"`
			CPUID                                  string           `json:"cpuid_fms"`
			PlatformInfo                           string           `json:"platform_info"`
			ReportData                             string           `json:"report_data"`
			HostData                               string           `json:"host_data"`
			Chip                                   string           `json:"chip_id"`
			LaunchMitigations                      string           `json:"launch_mit_vector"`
			CurrentMitigations                     string           `json:"current_mit_vector"`
			Reported                               map[string]uint8 `json:"reported_tcb"`
			Committed                              map[string]uint8 `json:"committed_tcb"`
			Current                                map[string]uint8 `json:"current_tcb"`
			Launch                                 map[string]uint8 `json:"launch_tcb"`
		}
		if err := json.Unmarshal(s.Facts, &want); err != nil {
			t.Fatal(err)
		}
		c := mustVerify(t, s.report, s.options(s.leaf))
		product, _, _ := strings.Cut(want.Product, "-")
		switch {
		case want.Key == "VLEK":
			want.Chip = ""
		case product == "Turin":
			want.Chip = want.Chip[:16]
		}
		rows := [][2]any{
			{c.Platform, "sev-snp"}, {c.Simulated, false}, {c.Debug, want.Debug}, {len(c.Problems), 0}, {c.Chip, want.Chip},
			{c.Firmware.Family, strings.ToLower(product)},
			{hex.EncodeToString(c.Measurement["launch_digest"]), want.Measurement},
			{hex.EncodeToString(c.Measurement["host_data"]), want.HostData},
			{hex.EncodeToString(c.Measurement["guest_policy"]), fmt.Sprintf("%016s", want.Policy[2:])},
			{hex.EncodeToString(c.UserData), want.ReportData},
			{period.Stamp(c.NotBefore), period.Stamp(s.Window[0])}, {period.Stamp(c.NotAfter), period.Stamp(s.Window[1])},
			{fact(c, "report version"), fmt.Sprint(want.Version)}, {fact(c, "VMPL"), fmt.Sprint(want.VMPL)},
			{fact(c, "product"), want.Product}, {fact(c, "signing key"), want.Key}, {fact(c, "cloud"), want.Cloud},
			{fact(c, "firmware"), want.Firmware}, {fact(c, "platform info"), want.PlatformInfo},
		}
		if want.Version >= 3 {
			rows = append(rows, [2]any{fact(c, "CPUID"), fmt.Sprintf("family 0x%s, model 0x%s, stepping %s", want.CPUID[:2], want.CPUID[2:4], want.CPUID[5:])})
		}
		if want.Version >= 5 {
			rows = append(rows, [2]any{fact(c, "launch mitigations"), want.LaunchMitigations}, [2]any{fact(c, "current mitigations"), want.CurrentMitigations})
		}
		for _, row := range rows {
			if row[0] != row[1] {
				t.Errorf("got %v, want %v", row[0], row[1])
			}
		}
		least := maps.Clone(want.Reported)
		for which, versions := range map[string]map[string]uint8{"reported": want.Reported, "committed": want.Committed, "current": want.Current, "launch": want.Launch} {
			for name, version := range versions {
				least[name] = min(least[name], version)
				if got := fact(c, which+" TCB"); !slices.Contains(strings.Split(got, ", "), fmt.Sprint(name, " ", version)) {
					t.Errorf("the %s TCB is %q, want %s %d", which, got, name, version)
				}
			}
		}
		if !maps.Equal(c.Firmware.Versions, least) {
			t.Errorf("versions are %v, want %v", c.Firmware.Versions, least)
		}
		wantPhrase(t, c.NotChecked, "revocation")

		parsed := testkit.Must(Parse(s.report))
		if parsed.Chip != c.Chip || !maps.Equal(parsed.Firmware.Versions, least) || parsed.Checked != nil {
			t.Errorf("Parse gives %+v", parsed)
		}
	})
}

func TestSamplesFailWithAFlippedBit(t *testing.T) {
	eachSample(t, func(t *testing.T, s sample) {
		random := rand.New(rand.NewPCG(1, 2))
		flip := func(data []byte, i int) []byte {
			data = slices.Clone(data)
			data[i] ^= 1 << random.IntN(8)
			return data
		}
		values, _ := unwrap.File(s.leaf)
		leaf := values[0]
		for i := range s.report {
			if _, err := Verify(flip(s.report, i), s.options(leaf)); err == nil {
				t.Errorf("passes with byte %#x of the report changed", i)
			}
		}
		// Each try costs an RSA verification, so take one byte in four.
		for i := random.IntN(4); i < len(leaf); i += 4 {
			if _, err := Verify(s.report, s.options(flip(leaf, i))); err == nil {
				t.Errorf("passes with byte %#x of the certificate changed", i)
			}
		}
	})
}

func TestSamplesFailOutsideTheirValidity(t *testing.T) {
	eachSample(t, func(t *testing.T, s sample) {
		first, last := s.Window[0], s.Window[1]
		during := func(from, until time.Time) claims.Options {
			return claims.Options{Collateral: [][]byte{s.leaf}, From: from, Until: until}
		}
		mustVerify(t, s.report, during(first.Add(-time.Hour), first))
		mustVerify(t, s.report, during(last, last.Add(time.Hour)))
		mustFail(t, s.report, during(first.Add(-time.Hour), first.Add(-time.Second)), "is valid from "+period.Stamp(first))
		mustFail(t, s.report, during(last.Add(time.Second), last.Add(time.Hour)), "to "+period.Stamp(last))
		mustFail(t, s.report, during(time.Time{}, time.Time{}), "has no date")
		mustFail(t, s.report, during(last, first), "has no date")
	})
}

func TestSamplesUnderATestRoot(t *testing.T) {
	eachSample(t, func(t *testing.T, s sample) {
		m := snptest.New(s.report, s.At)
		forged := attest(m)
		options := s.options(append(m.Collateral(), s.leaf, s.chain)...)
		mustFail(t, forged, options, "does not chain to one of AMD's pinned roots")

		options.TestRoots = []entry.Hash{m.Root()}
		simulated, genuine := mustVerify(t, forged, options), mustVerify(t, s.report, options)
		if !simulated.Simulated || genuine.Simulated {
			t.Errorf("simulated is %v under the test root and %v under AMD's", simulated.Simulated, genuine.Simulated)
		}
		if simulated.Firmware.Family != genuine.Firmware.Family || !slices.Equal(simulated.Measurement["launch_digest"], genuine.Measurement["launch_digest"]) {
			t.Errorf("the kit did not keep the template: %+v", simulated)
		}
		// A list under AMD's name and another key says nothing.
		c := mustVerify(t, s.report, s.options(s.leaf, m.CRL(s.At, s.At.Add(-time.Hour))))
		if len(c.Problems) > 0 {
			t.Errorf("a false list causes %q", c.Problems)
		}
		mustFail(t, s.report, s.options(s.chain), "collateral is missing")
	})
}
