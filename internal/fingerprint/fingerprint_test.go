package fingerprint_test

import (
	"strings"
	"testing"

	"github.com/rollcall-log/rollcall/internal/fingerprint"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

func TestOneKeyHasOneFingerprint(t *testing.T) {
	for i := range 20 { // Some keys have a "+" in their base64.
		key := testkit.NewKey(strings.Repeat("k", i+1))
		want := fingerprint.OfKey(key.Public[:])
		if fingerprint.OfVerifierKey(key.VerifierKey) != want || fingerprint.OfVerifierKey(key.WitnessKey) != want {
			t.Errorf("%s has several", key.VerifierKey)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(fingerprint.OfKey(nil).String())
	f.Add("0X" + strings.Repeat("Ab:\u2013 ", 20))
	f.Fuzz(func(t *testing.T, typed string) {
		got, err := fingerprint.Parse(typed)
		if err != nil {
			return
		}
		digits := strings.Map(func(r rune) rune {
			if !strings.ContainsRune("0123456789abcdef", r) {
				return -1
			}
			return r
		}, strings.ToLower(typed))
		if want := strings.ReplaceAll(got.String(), "-", ""); digits != want && digits != "0"+want {
			t.Errorf("%q gives %v", typed, got)
		}
	})
}

func TestText(t *testing.T) {
	// From sha256sum, of the domain line and 32 zero bytes.
	const want = "dcbd-8772-f407-4d7d-829b-d877-b54e-e632-45ed-7346"
	f := fingerprint.OfKey(make([]byte, 32))
	if f.String() != want {
		t.Fatalf("got %v", f)
	}
	for typed, ok := range map[string]bool{
		want: true, strings.ToUpper(want) + "\r\n": true, strings.ReplaceAll(want, "-", " "): true, strings.ReplaceAll(want, "-", ""): true,
		strings.ReplaceAll(want, "-", "\u2013"): true, want[:44]: false, want + "-0000": false, "": false,
	} {
		if got, err := fingerprint.Parse(typed); (err == nil) != ok || (got == f) != ok {
			t.Errorf("%q gives %v, %v", typed, got, err)
		}
	}
}
