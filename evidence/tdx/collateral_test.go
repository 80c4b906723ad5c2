package tdx_test

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"encoding/pem"
	"math/rand/v2"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-log/rollcall/evidence/claims"
	"github.com/rollcall-log/rollcall/evidence/tdx"
	"github.com/rollcall-log/rollcall/internal/testkit/tdxtest"
)

const day = 24 * time.Hour

// The places of the files in a machine's collateral.
const (
	tcbInfoFile = iota
	identityFile
	chainFile
	pckCRLFile
	rootCRLFile
)

// judgeWith also checks that the order of the files changes nothing.
func judgeWith(t *testing.T, m *machine, from, until time.Time, files ...[][]byte) *claims.Claims {
	t.Helper()
	quote, options := attest(t, m), optionsFor(m)
	options.From, options.Until, options.Collateral = from, until, slices.Concat(files...)
	c := verify(t, quote, options)
	random, list := rand.New(rand.NewPCG(5, 6)), options.Collateral
	for range 3 {
		random.Shuffle(len(list), func(i, j int) { list[i], list[j] = list[j], list[i] })
		equal(t, "claims in another order", verify(t, quote, options), c)
	}
	return c
}

func changed(m *machine, change func(*machine)) [][]byte {
	other := *m
	change(&other)
	return other.Collateral()
}

func TestMissingOrFalsePiece(t *testing.T) {
	m := tdxtest.New(nil, now)
	foreign := tdxtest.New(nil, now).Collateral()
	for i, want := range [][2][]string{
		tcbInfoFile:  {{"TCB info for FMSPC b0c06f000000 is missing"}, {"TCB info for FMSPC b0c06f000000 is not signed"}},
		identityFile: {{"QE identity is missing"}, {"QE identity is not signed"}},
		chainFile:    {{"add its issuer chain", "add its issuer chain"}, {"add its issuer chain", "add its issuer chain"}},
		pckCRLFile:   {{"platform CA is missing"}, {"platform CA is not signed"}},
		rootCRLFile:  {{"root CA is missing"}, {"root CA is not signed"}},
	} {
		rest := slices.Delete(m.Collateral(), i, i+1)
		problems(t, judgeWith(t, m, now, now, rest), want[0]...)
		problems(t, judgeWith(t, m, now, now, rest, foreign[i:i+1]), want[1]...)
	}
	problems(t, judgeWith(t, m, now, now, m.Collateral(), foreign))
}

// Each of these is no use alone, and does no harm beside good collateral.
func TestUnusableCollateral(t *testing.T) {
	m := tdxtest.New(nil, now)
	inInfo := func(name string, value any) func(*machine) {
		return func(m *machine) { m.EditTCBInfo = func(info object) { info[name] = value } }
	}
	for _, test := range []struct {
		change func(*machine)
		want   []string
	}{
		{func(m *machine) { m.PCKSignsCollateral = true }, []string{"is not signed by Intel's", "is not signed by Intel's"}},
		{func(m *machine) { m.ProcessorCA = true }, []string{"platform CA is missing"}},
		{func(m *machine) { m.EditQEIdentity = func(identity object) { identity["id"] = "QE" } }, []string{`id "QE"`}},
		{inInfo("id", "SGX"), []string{`id "SGX"`}},
		{inInfo("version", 2), []string{"version 2"}},
		{inInfo("fmspc", "00806F050000"), []string{`for FMSPC "00806F050000"`}},
		{inInfo("pceId", "0001"), []string{`PCE id "0001"`}},
		{inInfo("tcbType", 1), []string{"TCB type 1"}},
		{inInfo("tcbLevels", []object{{"tcbStatus": "Splendid"}}), []string{"cannot read"}},
		{inInfo("issueDate", "yesterday"), []string{"is malformed"}},
		{inInfo("nextUpdate", now.Add(-time.Second)), []string{"has expired"}},
		{func(m *machine) { m.Issued = now.Add(day) }, slices.Repeat([]string{"is not yet valid"}, 4)},
	} {
		files := changed(m, func(m *machine) { m.Evaluation++; test.change(m) })
		problems(t, judgeWith(t, m, now, now, files), test.want...)
		problems(t, judgeWith(t, m, now, now, files, m.Collateral()))
	}
}

func TestRevocation(t *testing.T) {
	m := tdxtest.New(nil, now)
	for _, test := range []struct {
		revoke func(*machine)
		want   []string
	}{
		{func(m *machine) { m.RevokePCK = true }, []string{"chip's PCK certificate is revoked"}},
		{func(m *machine) { m.RevokeCA = true }, []string{"PCK CA's certificate is revoked"}},
		{func(m *machine) { m.RevokeSigner = true }, []string{"signing certificate that is revoked", "signing certificate that is revoked"}},
	} {
		issued := func(at time.Time) [][]byte { return changed(m, func(m *machine) { m.Issued = at; test.revoke(m) }) }
		problems(t, judgeWith(t, m, now, now, issued(now)), test.want...)
		// A clean list, older or newer, hides nothing. A list from after the time in question does not reach back.
		problems(t, judgeWith(t, m, now, now, issued(now), m.Collateral()), test.want...)
		problems(t, judgeWith(t, m, now, now, issued(now.Add(-40*day)), m.Collateral()), test.want...)
		problems(t, judgeWith(t, m, now, now, issued(now.Add(time.Second)), m.Collateral()))
	}
}

func TestNewestEvaluationWins(t *testing.T) {
	m := tdxtest.New(nil, now)
	stricter := changed(m, func(m *machine) {
		m.Evaluation, m.Issued = 19, now.Add(10*time.Minute)
		m.EditTCBInfo = func(info object) { levels(info)[0]["tcbStatus"] = "OutOfDate" }
	})
	reissued := changed(m, func(m *machine) { m.Issued = now.Add(20 * time.Minute) })
	for until, want := range map[time.Time][]string{now: {"18", "UpToDate"}, now.Add(time.Hour): {"19", "OutOfDate"}} {
		c := judgeWith(t, m, now, until, m.Collateral(), stricter, reissued)
		problems(t, c)
		equal(t, "evaluation and status", []string{fact(c, "TCB evaluation data number"), c.Firmware.Status}, want)
	}
}

func TestOneMomentForAll(t *testing.T) {
	m := tdxtest.New(nil, now)
	expiry := m.Issued.Add(30 * day)
	from, until := expiry.Add(-time.Hour), expiry.Add(time.Hour)
	next := func(at time.Time) [][]byte { return changed(m, func(m *machine) { m.Issued = at }) }
	first := m.Collateral()[:identityFile]

	c := judgeWith(t, m, from, until, first, next(expiry)[identityFile:])
	problems(t, c)
	equal(t, "validity", [2]time.Time{c.NotBefore, c.NotAfter}, [2]time.Time{expiry, expiry})

	later := next(expiry.Add(time.Second))[identityFile:]
	problems(t, judgeWith(t, m, from, until, first, later), "TCB info for FMSPC b0c06f000000 is not valid at the same moment")
	problems(t, judgeWith(t, m, from, until, m.Collateral(), later))
}

func TestFilesAsSaved(t *testing.T) {
	m := tdxtest.New(nil, now)
	text := m.Collateral()
	for _, i := range []int{pckCRLFile, rootCRLFile} {
		text[i] = pem.EncodeToMemory(&pem.Block{Type: "X509 CRL", Bytes: text[i]})
	}
	wrap := func(s string) []byte {
		return append(bytes.Join(slices.Collect(slices.Chunk([]byte(s), 60)), []byte("\r\n")), '\n')
	}
	each := func(files [][]byte, save func([]byte) []byte) (saved [][]byte) {
		for _, file := range files {
			saved = append(saved, save(file))
		}
		return saved
	}
	withChain := func(chain []byte) [][]byte { return slices.Replace(m.Collateral(), chainFile, chainFile+1, chain) }
	signer, rest := pem.Decode(text[chainFile])
	root, _ := pem.Decode(rest)
	for name, files := range map[string][][]byte{
		"one PEM file": {text[0], text[1], slices.Concat(text[chainFile:]...)},
		"joined PEM":   {text[0], text[1], slices.Concat(bytes.TrimSpace(text[pckCRLFile]), bytes.TrimSpace(text[rootCRLFile]), text[chainFile])},
		"DER":          withChain(slices.Concat(root.Bytes, signer.Bytes, []byte("\n"))),
		"header":       withChain([]byte("TCB-Info-Issuer-Chain: " + url.PathEscape(string(text[chainFile])) + "\r\n")),
		"bundle":       {bundle(m)},
		"base64":       each(m.Collateral(), func(b []byte) []byte { return wrap(base64.StdEncoding.EncodeToString(b)) }),
		"hexadecimal":  each(m.Collateral(), func(b []byte) []byte { return wrap(hex.EncodeToString(b)) }),
		"BOM and CRLF": each(text, func(b []byte) []byte { return []byte("\ufeff" + strings.ReplaceAll(string(b)+"\n", "\n", "\r\n")) }),
		"UTF-16": each(text, func(b []byte) []byte {
			return []byte("\xff\xfe" + strings.Join(strings.Split(string(b), ""), "\x00") + "\x00")
		}),
	} {
		t.Run(name, func(t *testing.T) { problems(t, judgeWith(t, m, now, now, files)) })
	}

	var indented bytes.Buffer
	if err := json.Indent(&indented, text[tcbInfoFile], "", "  "); err != nil {
		t.Fatal(err)
	}
	problems(t, judgeWith(t, m, now, now, [][]byte{indented.Bytes()}, text[1:]), "without reformatting")
}

func bundle(m *machine) []byte {
	files := m.Collateral()
	var signed [2]struct {
		TCBInfo, EnclaveIdentity json.RawMessage
		Signature                string
	}
	for i := range signed {
		if err := json.Unmarshal(files[i], &signed[i]); err != nil {
			panic(err)
		}
	}
	return must(json.MarshalIndent(map[string]string{
		"tcb_info": string(signed[0].TCBInfo), "tcb_info_signature": signed[0].Signature,
		"qe_identity": string(signed[1].EnclaveIdentity), "qe_identity_signature": signed[1].Signature,
		"tcb_info_issuer_chain": string(files[chainFile]),
		"pck_crl":               hex.EncodeToString(files[pckCRLFile]), "root_ca_crl": hex.EncodeToString(files[rootCRLFile]),
	}, "", "  "))
}

func TestCollateralLimits(t *testing.T) {
	m := tdxtest.New(nil, now)
	quote, options := attest(t, m), optionsFor(m)
	full := slices.Concat(m.Collateral(), make([][]byte, 250), [][]byte{bytes.Repeat([]byte("A"), 1<<20)})
	options.Collateral = full
	problems(t, verify(t, quote, options))
	for _, options.Collateral = range [][][]byte{append(full, nil), {make([]byte, 1<<20+1)}} {
		_, err := tdx.Verify(quote, options)
		failsWith(t, err, "over the limit")
	}
}

func TestOnlyTheFirstItemsOfAFileAreRead(t *testing.T) {
	m := tdxtest.New(nil, now)
	others, rootCRL := m.Collateral()[:rootCRLFile], m.Collateral()[rootCRLFile]
	asItem := func(n int) [][]byte { return [][]byte{append(bytes.Repeat(others[pckCRLFile], n-1), rootCRL...)} }
	problems(t, judgeWith(t, m, now, now, others, asItem(32)))
	problems(t, judgeWith(t, m, now, now, others, asItem(33)), "root CA is missing")
}

// No file makes good collateral fail, or stands in for a TCB info that rates the machine as it is not.
func FuzzCollateral(f *testing.F) {
	m := tdxtest.New(nil, now)
	m.Firmware = tdxtest.Outdated
	damage := seed(f, append(m.Collateral(), bundle(m), []byte(hex.EncodeToString(bundle(m)))))
	quote, good := attest(f, m), optionsFor(m)
	f.Fuzz(func(t *testing.T, which uint8, cut uint16, mask []byte) {
		file, options := damage(which, cut, mask), good
		options.Collateral = append([][]byte{file}, good.Collateral...)
		problems(t, verify(t, quote, options))
		options.Collateral = append([][]byte{file}, good.Collateral[identityFile:]...)
		if c := verify(t, quote, options); c.Problems == nil {
			equal(t, "status", c.Firmware.Status, "OutOfDate")
		}
	})
}
