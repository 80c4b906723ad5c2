package serve

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/keyfile"
	"github.com/rollcall-log/rollcall/internal/secure"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

const leastConfig = `version: 1
dir: data
key: log.key
log_policy: log.policy
services:
  - {name: chat.example, providers: [PROVIDER]}
verifiers: [VERIFIER]
`

var (
	logKey   = testkit.Must(keyfile.Generate("log.example"))
	provider = testkit.Must(keyfile.Generate("provider.example"))
	verifier = testkit.Must(keyfile.Generate("verifier.example"))
)

func writeConfig(t *testing.T, text string) string {
	t.Helper()
	dir := t.TempDir()
	quorum := "\nwitness w " + testkit.Must(keyfile.Generate("witness.example")).WitnessKey + "\nquorum w\n"
	write := func(name, text string) error { return os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600) }
	if err := errors.Join(
		logKey.Save(filepath.Join(dir, "log.key")),
		write("log.policy", "log "+logKey.VerifierKey+quorum),
		write("two.policy", "log "+logKey.VerifierKey+"\nlog "+provider.VerifierKey+quorum),
		write("serve.yaml", strings.NewReplacer("PROVIDER", provider.VerifierKey, "VERIFIER", verifier.VerifierKey).Replace(text)),
	); err != nil {
		t.Fatal(err)
	}
	return filepath.Join(dir, "serve.yaml")
}

func TestLoadConfig(t *testing.T) {
	defaults := Config{HTTP: "127.0.0.1:8080", GRPC: "127.0.0.1:8081", VerifierRate: 64 << 10, Connections: 256}
	for name, tt := range map[string]struct {
		text string
		want Config
	}{
		"defaults":     {leastConfig, defaults},
		"BOM and CRLF": {"\ufeff" + strings.ReplaceAll(leastConfig, "\n", "\r\n"), defaults},
		"every key": {leastConfig + "http: 127.0.0.1:0\ngrpc: '[::1]:9'\ncheckpoint_interval: 1s\nidle_interval: 5m\n" +
			"admin: :9001\nallow_plaintext: true\nlimits: {service_bytes_per_second: 2048, verifier_bytes_per_second: 1024, connections_per_address: 3}\n",
			Config{HTTP: "127.0.0.1:0", GRPC: "[::1]:9", Interval: time.Second, Refresh: 5 * time.Minute,
				Admin: ":9001", Access: secure.Settings{AllowPlaintext: true}, ServiceRate: 2048, VerifierRate: 1024, Connections: 3}},
	} {
		t.Run(name, func(t *testing.T) {
			path := writeConfig(t, tt.text)
			got, err := LoadConfig(path)
			if err != nil {
				t.Fatal(err)
			}
			if origin, _ := got.Policy.Origin(); got.Key.VerifierKey != logKey.VerifierKey || origin != logKey.Name {
				t.Errorf("got the key %v, and a policy for %q", got.Key, origin)
			}
			want := tt.want
			want.Dir, want.Key, want.Policy = filepath.Join(filepath.Dir(path), "data"), got.Key, got.Policy
			want.Providers = map[string][]entry.PublicKey{"chat.example": {entry.PublicKeyOf(provider.Private)}}
			want.Verifiers = []entry.PublicKey{entry.PublicKeyOf(verifier.Private)}
			if !reflect.DeepEqual(*got, want) {
				t.Errorf("got %+v, want %+v", *got, want)
			}
		})
	}
}

func TestLoadConfigRefuses(t *testing.T) {
	const service = "  - {name: chat.example, providers: [PROVIDER]}\n"
	for _, tt := range []struct{ name, from, to, where, message string }{
		{"another version", "version: 1", "version: 2", "line 1:", "version"},
		{"unknown key", "dir:", "folder:", "line 2:", "folder"},
		{"no dir", "dir: data\n", "", "", "dir"},
		{"no verifiers", "verifiers: [VERIFIER]\n", "", "", "verifiers"},
		{"absent key file", "log.key", "absent.key", "line 3:", "absent.key"},
		{"not a key file", "log.key", "log.policy", "line 3:", "not a private key"},
		{"second key that is none", "dir: data", "dir: data\nsecond_key: log.policy", "line 3:", "not a private key"},
		{"one key twice", "dir: data", "dir: data\nsecond_key: log.key", "line 3:", "the same key"},
		{"bad retired key", "dir: data", "dir: data\nretired_enrolment_keys: [enrolment.key]", "line 3:", "a verifier key"},
		{"absent log policy", "log.policy", "absent.policy", "line 4:", "absent.policy"},
		{"two logs", "log.policy", "two.policy", "line 4:", "exactly one log"},
		{"unknown key of a service", "providers:", "provider:", "line 6:", "provider"},
		{"bad provider key", "PROVIDER", "provider.example", "line 6:", "a verifier key"},
		{"repeated service", service, service + service, "line 7:", "repeats the service"},
		{"no providers", "[PROVIDER]", "[]", "line 6:", "missing or empty"},
		{"URL as an address", "dir: data", "dir: data\nhttp: http://127.0.0.1:8080", "line 3:", "HOST:PORT"},
		{"tiles in the open", "dir: data", "dir: data\nhttp: 0.0.0.0:8080", "line 3:", "allow_plaintext"},
		{"ingest in the open", "dir: data", "dir: data\ngrpc: :8081", "line 3:", "allow_plaintext"},
		{"admin in the open", "dir: data", "dir: data\nadmin: log.example:9001", "line 3:", "allow_plaintext"},
		{"empty tls", "dir: data", "dir: data\ntls:", "", "missing or empty"},
		{"not a certificate", "dir: data", "dir: data\ntls: {certificate: log.policy, key: log.key}", "line 3:", "give PEM"},
		{"client_ca alone", "dir: data", "dir: data\nclient_ca: log.policy", "line 3:", `needs "tls"`},
		{"interval without a unit", "dir: data", "dir: data\ncheckpoint_interval: 100", "line 3:", "a unit"},
		{"interval out of range", "dir: data", "dir: data\nidle_interval: 1h", "line 3:", "from 1s to 10m"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			_, err := LoadConfig(writeConfig(t, strings.Replace(leastConfig, tt.from, tt.to, 1)))
			if err == nil {
				t.Fatal("it was accepted")
			}
			// The path holds the test's name, so only what follows it counts.
			if _, rest, ok := strings.Cut(err.Error(), "serve.yaml: "+tt.where); !ok || !strings.Contains(rest, tt.message) {
				t.Errorf("got %q, want the file, %q and %q", err, tt.where, tt.message)
			}
		})
	}
}
