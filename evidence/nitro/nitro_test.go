package nitro

import (
	"bytes"
	"crypto/elliptic"
	"crypto/x509"
	"fmt"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/fxamacker/cbor/v2"

	"github.com/rollcall-log/rollcall/evidence/claims"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

func TestFields(t *testing.T) {
	got, err := verify(newForge().build())
	if err != nil {
		t.Fatal(err)
	}
	want := &claims.Claims{
		Platform: Platform, Time: issued.Add(1234 * time.Millisecond), UserData: []byte("data"), Nonce: []byte("nonce"), Simulated: true,
		Measurement: map[string][]byte{"pcr0": pcr(1), "pcr1": pcr(2), "pcr2": pcr(3)}, Facts: []claims.Fact{{Name: "module", Value: "i-test-enc1"}},
		NotBefore: issued, NotAfter: issued.Add(3 * time.Hour), Checked: got.Checked, NotChecked: got.NotChecked,
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestOnlyThePinnedRootCounts(t *testing.T) {
	document, _ := newForge().build()
	_, err := Verify(document, claims.Options{})
	expectError(t, err, "not the AWS Nitro root")
}

func TestUnsignedBytesChangeNoClaim(t *testing.T) {
	document, root := newForge().build()
	want := testkit.Must(verify(document, root))
	for name, variant := range map[string][]byte{
		"tagged":             append([]byte{0xd2}, document...),
		"other signature":    otherSignature(document),
		"unprotected header": slices.Concat(document[:6], encode(map[int][]byte{4: []byte("kid")}), document[7:]),
	} {
		if got, err := verify(variant, root); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestLongestBundle(t *testing.T) {
	withBundle := func(n int) error {
		f := newForge()
		for i := len(f.templates); i <= n; i++ {
			further := *f.templates[1]
			further.Subject.CommonName = fmt.Sprint("zone ", i)
			f.templates, f.keys = slices.Insert(f.templates, 1, &further), slices.Insert(f.keys, 1, fixedKey(elliptic.P384(), byte(i+1)))
		}
		_, err := verify(f.build())
		return err
	}
	if err := withBundle(8); err != nil {
		t.Error(err)
	}
	expectError(t, withBundle(9), "9 certificates")
}

func TestSignedVariants(t *testing.T) {
	set := func(name string, value any) func(*forge) { return func(f *forge) { f.fields[name] = value } }
	payload := func(edit func([]byte) []byte) func(*forge) { return func(f *forge) { f.editPayload = edit } }
	bundle := func(edit func([][]byte) [][]byte) func(*forge) { return func(f *forge) { f.editBundle = edit } }
	image := map[int][]byte{0: pcr(1), 1: pcr(2), 2: pcr(3)}
	withPCR := func(i int, value []byte) func(*forge) {
		return set("pcrs", cbor.RawMessage(withPair(encode(image), i, value)))
	}
	last := issued.Add(3 * time.Hour).UnixMilli()

	for _, c := range []struct {
		name string
		edit func(*forge)
		says string // "" if it passes
	}{
		{"indefinite length", payload(func(p []byte) []byte { return slices.Concat([]byte{0xbf}, p[1:], []byte{0xff}) }), ""},
		{"null user data", set("user_data", nil), ""},
		{"absent user data", set("user_data", absent), ""},
		{"long user data", set("user_data", make([]byte, 1024)), ""},
		{"long nonce", set("nonce", make([]byte, 1024)), ""},
		{"unknown field", set("later", []int{1}), ""},
		{"PCR31", withPCR(31, pcr(9)), ""},
		{"first valid moment", set("timestamp", issued.UnixMilli()), ""},
		{"last valid moment", set("timestamp", last), ""},

		{"too early", set("timestamp", issued.UnixMilli()-1), "outside the validity of certificate 4"},
		{"too late", set("timestamp", last+1), "outside the validity of certificate 4"},
		{"expired intermediate", func(f *forge) { f.templates[1].NotAfter = issued }, "outside the validity of certificate 2"},
		{"expired root", func(f *forge) { f.templates[0].NotAfter = issued }, "outside the validity of certificate 1"},
		{"no timestamp", set("timestamp", absent), "timestamp is missing"},
		{"huge timestamp", set("timestamp", uint64(1)<<63), "past the year 9999"},
		{"negative timestamp", set("timestamp", -1), "encoding is wrong"},
		{"no module", set("module_id", nil), "no module_id"},
		{"key in other case", func(f *forge) { f.fields["module_id"], f.fields["MODULE_ID"] = absent, "x" }, "no module_id"},
		{"other digest", set("digest", "SHA256"), "must be SHA384"},
		{"no PCR1", set("pcrs", map[int][]byte{0: pcr(1), 2: pcr(3)}), "no PCR1"},
		{"short PCR", set("pcrs", map[int][]byte{0: pcr(1), 1: pcr(2), 2: pcr(3)[:32]}), "PCR2 of 32 bytes"},
		{"PCR32", withPCR(32, pcr(9)), "numbered 0 to 31"},
		{"PCR twice", withPCR(0, pcr(9)), `key "0" twice`},
		{"field twice", payload(func(p []byte) []byte { return withPair(p, "user_data", []byte("other")) }), `key "user_data" twice`},
		{"null field twice", payload(func(p []byte) []byte { return withPair(p, "public_key", []byte("other")) }), `key "public_key" twice`},
		{"unknown field twice", payload(func(p []byte) []byte { return withPair(withPair(p, "x", 1), "x", 2) }), `key "x" twice`},
		{"bytes after the payload", payload(func(p []byte) []byte { return append(p, 0) }), "bytes after its end"},
		{"empty payload", payload(func([]byte) []byte { return []byte{} }), "cut short"},
		{"null payload", payload(func([]byte) []byte { return nil }), "cut short"},
		{"oversize", set("user_data", make([]byte, maxSize)), "over the limit"},

		{"ES256", func(f *forge) { f.protected[1] = -7 }, "ES384"},
		{"no algorithm", func(f *forge) { delete(f.protected, 1) }, "ES384"},
		{"critical header", func(f *forge) { f.protected[2], f.protected[99] = []int{99}, 1 }, "critical"},

		{"no bundle", set("cabundle", absent), "0 certificates"},
		{"root last", bundle(func(b [][]byte) [][]byte { slices.Reverse(b); return b }), "not the AWS Nitro root"},
		{"swapped intermediates", bundle(func(b [][]byte) [][]byte { return [][]byte{b[0], b[2], b[1]} }), "out of order"},
		{"spare certificate", bundle(func(b [][]byte) [][]byte { return append(b, b[1]) }), "not on the path"},
		{"missing intermediate", bundle(func(b [][]byte) [][]byte { return b[:2] }), "does not lead"},
		{"no certificate", set("certificate", absent), "certificate 4 of 4 is malformed"},
		{"issuer is no CA", func(f *forge) { f.templates[2].IsCA = false }, "does not lead"},
		{"issuer may not issue", func(f *forge) { f.templates[2].KeyUsage = x509.KeyUsageDigitalSignature }, "does not lead"},
		{"path too long", func(f *forge) { f.templates[1].MaxPathLenZero = true }, "does not lead"},
		{"signer is a CA", func(f *forge) { f.templates[3].IsCA = true }, "not one for signing"},
		{"signer may not sign", func(f *forge) { f.templates[3].KeyUsage = x509.KeyUsageKeyAgreement }, "not one for signing"},
		{"P-256 signer", func(f *forge) { f.keys[3] = fixedKey(elliptic.P256(), 4) }, "P-384"},
	} {
		t.Run(c.name, func(t *testing.T) {
			f := newForge()
			c.edit(f)
			if _, err := verify(f.build()); c.says != "" {
				expectError(t, err, c.says)
			} else if err != nil {
				t.Error(err)
			}
		})
	}
}

func TestDebug(t *testing.T) {
	for _, fills := range [][3]byte{{0, 0, 0}, {0, 1, 1}, {1, 0, 1}, {1, 1, 0}} {
		f := newForge()
		f.fields["pcrs"] = map[int][]byte{0: pcr(fills[0]), 1: pcr(fills[1]), 2: pcr(fills[2])}
		if !testkit.Must(verify(f.build())).Debug {
			t.Errorf("registers filled with %v are not reported as debug mode", fills)
		}
	}
}

func TestDamage(t *testing.T) {
	document, root := newForge().build()
	for _, c := range []struct {
		document []byte
		says     string
	}{
		{nil, "does not start"},
		{[]byte("hEShATgioFk"), "does not start"},
		{append([]byte{0xd2, 0xd2}, document...), "does not start"},
		{append(bytes.Clone(document), '\n'), "bytes after its end"},
		{append(bytes.Clone(document), make([]byte, maxSize-len(document))...), "bytes after its end"},
		{append(bytes.Clone(document), make([]byte, maxSize-len(document)+1)...), "over the limit"},
		{slices.Concat(document[:len(document)-98], encode(make([]byte, 64))), "signature has 64 bytes"},
		{bytes.Replace(document, pcr(1), pcr(7), 1), "changed after it was signed"},
	} {
		_, err := verify(c.document, root)
		expectError(t, err, c.says)
	}
	for i := 1; i < len(document); i++ {
		_, err := verify(document[:i], root)
		expectError(t, err, "cut short")
	}
	expectFlipsFail(t, document, root, 7)
}

// expectFlipsFail flips a bit in each byte of the headers, and in every stride-th byte after them.
func expectFlipsFail(t *testing.T, document []byte, root string, stride int) {
	t.Helper()
	for i := range document {
		if i < 10 || i%stride == 0 {
			changed := bytes.Clone(document)
			changed[i] ^= 1 << (i % 8)
			if _, err := verify(changed, root); err == nil {
				t.Fatalf("passed with a bit of byte %d flipped", i)
			}
		}
	}
}

func FuzzVerify(f *testing.F) {
	document, root := newForge().build()
	want := testkit.Must(verify(document, root))
	f.Add(document)
	f.Add(append([]byte{0xd2}, otherSignature(document)...))
	f.Fuzz(func(t *testing.T, data []byte) {
		if got, err := verify(data, root); err == nil && !reflect.DeepEqual(got, want) {
			t.Fatalf("accepted other claims: %+v", got)
		}
	})
}
