package sevsnp

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"encoding/pem"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-log/rollcall/evidence/claims"
	"github.com/rollcall-log/rollcall/internal/collateral/unwrap"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

const day = 24 * time.Hour

func TestFilesAsPeopleSaveThem(t *testing.T) {
	m := genoaMachine()
	files := m.Collateral()
	der, list := files[0], files[2]
	text := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
	wide := []byte{0xff, 0xfe}
	for _, r := range text {
		wide = binary.LittleEndian.AppendUint16(wide, uint16(r))
	}
	for name, file := range map[string]string{
		"PEM":            "0 s:CN=SEV-VCEK\n" + text,
		"BOM and CRLF":   "\xef\xbb\xbf" + strings.ReplaceAll(text, "\n", "\r\n"),
		"UTF-16":         string(wide),
		"joined PEM":     strings.TrimSpace(string(files[1])) + text,
		"padded PEM":     text + "\x00\x00",
		"joined DER":     string(list) + string(der) + "\n",
		"wrapped base64": strings.Split(text, "-----")[2],
		"base64 of PEM":  base64.StdEncoding.EncodeToString([]byte(text)),
		"hexadecimal":    strings.ToUpper(hex.EncodeToString(der)) + "\r\n",
	} {
		t.Run(name, func(t *testing.T) { mustVerify(t, attest(m), trusting(m, []byte(file), files[1])) })
	}
}

func TestSurplusAndOrderChangeNothing(t *testing.T) {
	m := genoaMachine().Sibling()
	document := attest(m)
	good := m.Collateral()
	damaged := slices.Clone(good[0])
	damaged[len(damaged)-1] ^= 1
	surplus := slices.Concat(m.Sibling().Collateral()[:2], turinMachine().Collateral(), [][]byte{
		nil, []byte(`{"tcbInfo": {}}`), damaged, good[0][:100],
		m.Renewed(now.AddDate(-8, 0, 0)), m.Renewed(now.Add(day)), m.Renewed(now.Add(-day)), m.CRL(now.Add(-30*day), time.Time{}),
	})
	want := mustVerify(t, document, trusting(m, good...))
	late := trusting(m, slices.Concat(good, surplus)...)
	late.From, late.Until = now.AddDate(9, 0, 0), now.AddDate(9, 0, 0)
	_, wantErr := Verify(document, late)
	random := rand.New(rand.NewPCG(1, 2))
	for range 5 {
		files := late.Collateral
		random.Shuffle(len(files), func(i, j int) { files[i], files[j] = files[j], files[i] })
		if got := mustVerify(t, document, trusting(m, files...)); !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, want %+v", got, want)
		}
		mustFail(t, document, late, wantErr.Error())
	}
}

func TestRevocation(t *testing.T) {
	m := genoaMachine()
	never := time.Time{}
	forged := m.CRL(now, now.Add(-day))
	forged[len(forged)-1] ^= 1
	for name, test := range map[string]struct {
		lists                        [][]byte
		checked, notChecked, problem string
	}{
		"none":             {notChecked: "no list signed by the root"},
		"forged":           {lists: [][]byte{forged}, notChecked: "no list signed by the root"},
		"expired":          {lists: [][]byte{m.CRL(now.Add(-8*day), never)}, notChecked: "is current at"},
		"from the future":  {lists: [][]byte{m.CRL(now.Add(day), never)}, notChecked: "is current at"},
		"clean":            {lists: [][]byte{m.CRL(now, never)}, checked: "revocation list"},
		"revoked later":    {lists: [][]byte{m.CRL(now, never), m.CRL(now.Add(day), now.Add(day))}, checked: "revocation list"},
		"revoked":          {lists: [][]byte{m.CRL(now.Add(-2*day), never), m.CRL(now, now.Add(-day))}, problem: "revoked"},
		"revoked long ago": {lists: [][]byte{m.CRL(now.Add(-30*day), now.Add(-30*day))}, problem: "revoked"},
	} {
		t.Run(name, func(t *testing.T) {
			c := mustVerify(t, attest(m), trusting(m, slices.Concat(m.Collateral()[:2], test.lists)...))
			for _, pair := range []struct {
				phrases []string
				want    string
			}{{c.Checked, test.checked}, {c.NotChecked, test.notChecked}, {c.Problems, test.problem}} {
				if pair.want != "" {
					wantPhrase(t, pair.phrases, pair.want)
				} else if strings.Contains(fmt.Sprint(pair.phrases), "revo") {
					t.Errorf("got %q", pair.phrases)
				}
			}
			if c.NotAfter.Equal(now.Add(7*day)) != (test.checked != "") {
				t.Errorf("valid until %s", c.NotAfter)
			}
		})
	}
}

func TestOnlyNewerIntermediatesJoinTheBuiltInOnes(t *testing.T) {
	m := genoaMachine()
	given := testkit.Must(readCollateral(m.Collateral(), nil)).certificates
	builtIn := furtherAuthorities(given, nil, trusting(m).TestRoots)
	current := *builtIn[0].intermediate
	for shift, want := range map[time.Duration]int{-day: 1, 0: 0, day: 0} {
		shipped := current
		shipped.NotBefore = current.NotBefore.Add(shift)
		builtIn[0].intermediate = &shipped
		// Naming a built-in root as a test root must not let older intermediates in.
		found := furtherAuthorities(given, builtIn, trusting(m).TestRoots)
		if len(found) != want || (want == 1 && found[0].simulated) {
			t.Errorf("with the built-in one shifted by %s: found %+v", shift, found)
		}
	}
	if found := furtherAuthorities(given, testkit.Must(amdAuthorities()), nil); len(found) > 0 {
		t.Errorf("an intermediate with AMD's name and another issuer is trusted: %+v", found)
	}
}

func TestCollateralLimits(t *testing.T) {
	m := genoaMachine()
	// The machine's own are its certificate, the two of its chain, and a list.
	withItems := func(n int) claims.Options {
		var many []byte
		for i := range n - 4 {
			many = append(many, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: fmt.Append(nil, i)})...)
		}
		return trusting(m, append(m.Collateral(), many, many)...)
	}
	mustVerify(t, attest(m), trusting(m, slices.Concat(m.Collateral(), make([][]byte, unwrap.MaxFiles-4), [][]byte{make([]byte, unwrap.MaxFileSize)})...))
	mustFail(t, attest(m), trusting(m, make([][]byte, unwrap.MaxFiles+1)...), "257 collateral files")
	mustFail(t, attest(m), trusting(m, make([]byte, unwrap.MaxFileSize+1)), "limit of 1048576 bytes")
	mustVerify(t, attest(m), withItems(2048))
	mustFail(t, attest(m), withItems(2049), "limit of 2048 certificates")
}

func TestTableLimit(t *testing.T) {
	m := genoaMachine()
	leaf := m.Collateral()[0]
	// Each entry of the index names the one certificate that follows it.
	withEntries := func(n int) []byte {
		const entrySize = 24
		e := binary.LittleEndian.AppendUint32(bytes.Repeat([]byte{1}, 16), uint32((n+1)*entrySize))
		e = binary.LittleEndian.AppendUint32(e, uint32(len(leaf)))
		return slices.Concat(attest(m)[:reportSize], bytes.Repeat(e, n), make([]byte, entrySize), leaf)
	}
	mustVerify(t, withEntries(16), trusting(m, m.Collateral()[1]))
	mustFail(t, withEntries(17), trusting(m, m.Collateral()[1]), "17 entries")
}
