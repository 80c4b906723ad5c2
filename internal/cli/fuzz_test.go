package cli

import (
	"strings"
	"testing"
	"unicode"

	"github.com/rollcall-log/rollcall/internal/testkit"
)

func FuzzTypedText(f *testing.F) {
	for _, seed := range []string{testkit.Verifier.VerifierKey, testkit.Verifier.WitnessKey, "a+\nlog b", `read_file {"path": "/a"}`, "it's \x1b[2J\u202e"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if key, err := publicKey(text); err == nil {
			if again, err := readConfirmed(key.Fingerprint.String()); err != nil || again != key.Fingerprint {
				t.Errorf("the fingerprint %v reads back as %v, %v", key.Fingerprint, again, err)
			}
		}
		if calls, err := parseCalls([]string{text}); err == nil && (calls[0].Tool == "" || calls[0].Tool+string(calls[0].Arguments) != strings.TrimSpace(text)) {
			t.Errorf("the call became %q with %q", calls[0].Tool, calls[0].Arguments)
		}
		if shown := printable(text); strings.ContainsFunc(shown, func(r rune) bool { return r != '\n' && unicode.In(r, unicode.Cc, unicode.Bidi_Control) }) {
			t.Errorf("a terminal would act on %q", shown)
		}
	})
}
