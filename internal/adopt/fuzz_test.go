package adopt

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rollcall-log/rollcall/internal/fingerprint"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

func FuzzServed(f *testing.F) {
	p := testkit.NewLog(1).Trust(testkit.NewProvider("provider.example", "chat.example"))
	signed := testkit.Must(sign(testkit.Verifier.Private, p, testkit.NewLog(1).Now))
	f.Add(signed)
	f.Add([]byte("version: 1 # Call us.\r\nlog: {url: 'https://log.example', policy: [{file: log.policy, until: 9}, b.policy]}\r\ngrace: 5m\r\n"))
	f.Add([]byte("version: 1\nx: &a ../log.policy\nlog:\n  policy: *a\n  <<: {ingest_tls: {ca_file: ca.pem}}\n"))
	f.Fuzz(func(t *testing.T, served []byte) {
		// A note may bear further signatures, but its text is fixed.
		text, _, _ := strings.Cut(string(signed), "\n\n")
		if _, err := checkSignature(served, p, fingerprint.OfKey(testkit.Verifier.Public[:])); err == nil && !strings.HasPrefix(string(served), text+"\n\n") {
			t.Errorf("%q passes for the key's signature", served)
		}
		kept, names, err := screen(served)
		if err != nil {
			return
		}
		for _, name := range names {
			if !filepath.IsLocal(name) || name != filepath.Base(name) || name == policyFile {
				t.Errorf("%q would be saved", name)
			}
		}
		if _, again, err := screen(kept); err != nil || !slices.Equal(again, names) {
			t.Errorf("the copy names %q, and not %q: %v", again, names, err)
		}
	})
}
