package adopt

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-log/rollcall/internal/fingerprint"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/policy"
)

func TestFetch(t *testing.T) {
	const prefix = "/logs/a/policy/"
	files := map[string]string{
		"log.policy": "# Call us to confirm.\n" + string(testkit.NewLog(3).Policy.Marshal()),
		"policy.yaml": fmt.Sprintf("# Call us to confirm.\nversion: 1\nlog: {url: 'https://log.example', policy: [{file: log.policy}]}\ngrace: 5m\nrulings: %s\n"+
			"services: [{name: chat.example, providers: %[1]s}] # Call us.\n", testkit.Verifier.VerifierKey),
	}
	dir := t.TempDir()
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	p, at := testkit.Must(policy.Load(filepath.Join(dir, "policy.yaml"))), time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	files[signatureFile] = string(testkit.Must(sign(testkit.Verifier.Private, p, at)))
	files["/status.json"] = `{"logs": [{"name": "a", "policy_published": true}, {"name": "b"}]}`
	byPolicy, byKey := fingerprint.OfDigest(p.Digest()), fingerprint.OfKey(testkit.Verifier.Public[:])
	strangers := string(testkit.Must(sign(testkit.NewKey("stranger").Private, p, at)))
	_, strangersLine, _ := strings.Cut(strangers, "\n\n")

	for name, c := range map[string]struct {
		path           string
		confirmed      fingerprint.Fingerprint
		file, from, to string
		says           string
	}{
		"by the policy's fingerprint": {path: prefix + "policy.yaml", confirmed: byPolicy, file: signatureFile, from: files[signatureFile]},
		"by the key's":                {path: "/logs/a", confirmed: byKey},
		"from the monitor's root":     {confirmed: byKey},
		"with CRLF":                   {confirmed: byKey, file: "policy.yaml", from: "\n", to: "\r\n"},

		"another fingerprint":    {says: "so has the key"},
		"a changed policy":       {confirmed: byPolicy, file: "policy.yaml", from: "5m", to: "6m", says: "another fingerprint"},
		"changed after signing":  {confirmed: byKey, file: "policy.yaml", from: "grace: 5m", to: "allow_simulated: true", says: "did not sign"},
		"a weaker quorum":        {confirmed: byKey, file: "log.policy", from: "majority 2", to: "majority 1", says: "did not sign"},
		"a later date":           {confirmed: byKey, file: signatureFile, from: "2026-", to: "2027-", says: "did not sign"},
		"unsigned":               {confirmed: byKey, file: signatureFile, from: files[signatureFile], says: "no key has signed"},
		"a stranger's signature": {confirmed: byKey, file: signatureFile, from: files[signatureFile], to: strangers, says: "so has the key"},
		"in the key's name":      {confirmed: byKey, file: signatureFile, from: "— ", to: strangersLine + "— x", says: "did not sign"},
		"a local log policy":     {confirmed: byKey, file: "policy.yaml", from: "log.policy", to: filepath.Join(dir, "log.policy"), says: "beside the policy"},
		"a way out":              {confirmed: byKey, file: "policy.yaml", from: "log.policy", to: "../log.policy", says: "beside the policy"},
		"another kind of file":   {confirmed: byKey, file: "policy.yaml", from: "log.policy", to: "Makefile", says: "beside the policy"},
		"a local log":            {confirmed: byKey, file: "policy.yaml", from: "https://log.example", to: dir, says: "only a URL"},
		"a local certificate":    {confirmed: byKey, file: "policy.yaml", from: "{url:", to: "{ingest_tls: {ca_file: ca.pem}, url:", says: "no file of yours"},
		"a web page":             {confirmed: byKey, file: "policy.yaml", from: files["policy.yaml"], to: "<html>", says: "not a policy"},
		"a draft":                {confirmed: byKey, file: "policy.yaml", from: "grace: 5m", to: "draft: true", says: `"draft" marks`},
		"several logs":           {confirmed: byKey, file: "/status.json", from: `"b"`, to: `"b", "policy_published": true`, says: "/logs/a, /logs/b"},
		"nothing published":      {confirmed: byKey, file: "/status.json", from: "true", to: "false", says: "no policy is published"},
	} {
		t.Run(name, func(t *testing.T) {
			served := maps.Clone(files)
			if c.file != "" {
				served[c.file] = strings.ReplaceAll(served[c.file], c.from, c.to)
			}
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if text := served[strings.TrimPrefix(r.URL.Path, prefix)]; text != "" {
					fmt.Fprint(w, text)
				} else {
					http.NotFound(w, r)
				}
			}))
			defer server.Close()
			a, err := Fetch(t.Context(), server.URL+c.path, c.confirmed)
			switch {
			case c.says != "":
				if a != nil || !strings.Contains(err.Error(), c.says) || errors.Is(err, ErrRefused) == (c.file == "/status.json") {
					t.Errorf("got %v, want %q", err, c.says)
				}
			case err != nil:
				t.Fatal(err)
			case a.Policy.Digest() != p.Digest() || a.Policy.URL != p.URL || a.Signed.Equal(at) != (c.confirmed == byKey):
				t.Errorf("got %+v", a)
			case len(a.Files) != 2 || strings.Contains(fmt.Sprintf("%s", a.Files), "Call us"):
				t.Errorf("the files are %s", a.Files)
			}
		})
	}
}
