package userfile_test

import (
	"crypto/x509"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/internal/testkit/tlstest"
	"github.com/rollcall-log/rollcall/internal/userfile"
)

func TestNoCertificateOfAFileIsLeftOut(t *testing.T) {
	authority := tlstest.New()
	first, second := string(authority.Issue()), string(tlstest.New().Root())
	both, lines := testkit.Must(userfile.Roots([]byte(first+second))), strings.SplitAfter(second, "\n")
	for name, c := range map[string]struct{ text, complaint string }{
		"joined without a line end": {strings.TrimSpace(first) + second, ""},
		"joined with their BOMs":    {"\ufeff" + first + "\ufeff" + second, ""},
		"cut short":                 {first + second[:200], "number 2"},
		"a line lost":               {first + strings.Join(slices.Concat(lines[:2], lines[3:]), ""), "number 2"},
		"its first line lost":       {first + strings.Join(lines[1:], ""), "BEGIN line"},
	} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "file.pem")
			if err := os.WriteFile(path, []byte(c.text), 0o600); err != nil {
				t.Fatal(err)
			}
			roots, ofRoots := userfile.ReadRoots(path)
			pair, ofPair := userfile.ReadKeyPair(path, path)
			for _, err := range []error{ofRoots, ofPair} {
				if (err == nil) != (c.complaint == "") || (err != nil && !strings.Contains(err.Error(), c.complaint)) {
					t.Fatalf("got %v, want %q", err, c.complaint)
				}
			}
			if c.complaint == "" && (!roots.Equal(both) || len(pair.Certificate) != 2) {
				t.Error("a certificate was left out")
			}
		})
	}
}

func FuzzRoots(f *testing.F) {
	root := tlstest.New().Root()
	f.Add(root)
	f.Add(slices.Concat(root, tlstest.New().Root()[:200]))
	f.Fuzz(func(t *testing.T, data []byte) {
		roots, err := userfile.Roots(data)
		if err != nil {
			return
		}
		if roots.Equal(x509.NewCertPool()) {
			t.Error("a file without a certificate passes")
		}
		// The standard reader skips what it cannot read, so it must never find more.
		if more := roots.Clone(); more.AppendCertsFromPEM(data) && !more.Equal(roots) {
			if _, notDER := x509.ParseCertificate(data); notDER != nil {
				t.Error("a certificate was left out")
			}
		}
	})
}
