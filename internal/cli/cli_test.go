package cli

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/rollcall-log/rollcall/internal/keyfile"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

func run(t *testing.T, args ...string) (status int, stdout, stderr string) {
	var out, errs strings.Builder
	status = Run(t.Context(), args, &out, &errs)
	return status, out.String(), errs.String()
}

func TestWrongUsage(t *testing.T) {
	t.Chdir(t.TempDir())
	for line, message := range map[string]string{
		"adit":                                   `unknown command "adit"`,
		"audit":                                  "--policy is required",
		"audit --policy absent.yaml":             "absent.yaml",
		"audit --policy p --max-age 5":           "is not a duration",
		"demo --scenario fair":                   "choose one of honest",
		"demo --traffic absent.txt":              "absent.txt",
		"dev --dir d --deny (":                   "RE2",
		"declare --config c --key k --valid-for": "needs an argument",
		"keygen log":                             "the usage is",
		"keygen user me -o k":                    "use one of log",
		"nonce --policy p --key k --count 2":     "--count needs --every",
		"nonce --policy p --key k --every 1ms":   "at least 100ms",
	} {
		args := strings.Fields(line)
		if status, stdout, stderr := run(t, args...); status != 2 || stdout != "" || !strings.Contains(stderr, message) {
			t.Errorf("%s: status %d, %q, %q; want 2 and %q", line, status, stdout, stderr, message)
		}
		status, stdout, _ := run(t, append([]string{"--json"}, args...)...)
		var object map[string]string
		if err := json.Unmarshal([]byte(stdout), &object); status != 2 || err != nil || !strings.Contains(object["error"], message) {
			t.Errorf("--json %s: status %d, %q", line, status, stdout)
		}
	}
}

func TestKeygen(t *testing.T) {
	for _, role := range keyRoles {
		file := filepath.Join(t.TempDir(), "key")
		status, printed, _ := run(t, "keygen", role, "name.example", "-o", file)
		if again, _, _ := run(t, "keygen", role, "name.example", "-o", file); status != 0 || again != 2 {
			t.Fatalf("%s: status %d, and %d for the same file again", role, status, again)
		}
		key := testkit.Must(keyfile.Load(file))
		want := key.VerifierKey
		if role == "witness" {
			want = key.WitnessKey
		}
		if printed != want+"\n" {
			t.Errorf("%s: printed %q, want %q", role, printed, want)
		}
	}
}

func TestAnEmptyServiceDoesNotWidenARevocation(t *testing.T) {
	newOffice(t).run("revoke --policy policy.yaml --key verifier.key --chip simulated:0102030405060708 --yes --service=", exitUsage, "does not name the service")
}
