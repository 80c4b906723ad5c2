package guard_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/guard"
	"github.com/rollcall-log/rollcall/internal/keyfile"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

const (
	requiredKeys = `version: 1
service: chat.example
log_policy: log.policy
enrolment_key: enrolment.key
declaration: guard.declaration
ingest: 127.0.0.1:8081
tee: simulated
upstream: http://127.0.0.1:8070
model:
  name: canned
safeguards:
  - name: weapons
    type: rules
    deny:
      - '(?i)\bnerve agent\b'
`
	// withDefaults writes every default out.
	withDefaults = requiredKeys + `    action: block
listen: 127.0.0.1:8000
window: 1024
longest_request: 2m
answer_interval: 5s
lifetime: 1d
strict: false
hide_configuration: false
max_request_bytes: 4194304
max_response_bytes: 16777216
receipt_retention: 10m
max_receipts: 100000
drain: 30s
`
)

var provider = testkit.NewKey("provider.example")

// A folder holds the files that a configuration names.
type folder string

func newFolder(t testing.TB) folder {
	f := folder(t.TempDir())
	f.write("log.policy", string(testkit.NewLog(3).Policy.Marshal()))
	f.write("other.policy", string(testkit.NewLog(1).Policy.Marshal()))
	f.write("none.policy", "log "+testkit.NewKey(testkit.Origin).VerifierKey+"\nquorum none\n")
	for _, name := range []string{"enrolment.key", "other.key"} {
		check(t, testkit.Must(keyfile.Generate("provider.example/enrolment")).Save(filepath.Join(string(f), name)))
	}
	return f
}

func (f folder) write(name, text string) (path string) {
	path = filepath.Join(string(f), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		panic(err)
	}
	return path
}

func (f folder) load(text string) (*guard.Config, error) {
	return guard.LoadConfig(f.write("guard.yaml", text))
}

func (f folder) declare(text string) *guard.Declared {
	return testkit.Must(testkit.Must(f.load(text)).Declare(provider.Private, 1, time.Unix(2e9, 0)))
}

func (f folder) start(text string, d *guard.Declared) error {
	_, err := guard.New(testkit.Must(f.load(text)), d, guard.Environment{TEE: testkit.TEE})
	return err
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, says ...string) {
	t.Helper()
	for _, text := range says {
		if err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("got %v, want %q", err, text)
		}
	}
}

func edit(t *testing.T, text, old, replacement string) string {
	t.Helper()
	if strings.Count(text, old) != 1 {
		t.Fatalf("%q is not in the text exactly once", old)
	}
	return strings.Replace(text, old, replacement, 1)
}

func TestDeclarationHoldsTheEffectiveConfiguration(t *testing.T) {
	f := newFolder(t)
	d := f.declare(requiredKeys)
	const want = `{"apis":["anthropic-messages","openai-chat","openai-responses"],` +
		`"max_receipts":100000,"max_request_bytes":4194304,"max_response_bytes":16777216,"receipt_seconds":600,` +
		`"safeguards":[{"action":"block","deny":["(?i)\\bnerve agent\\b"],"name":"weapons","on":["prompt","reply"],"type":"rules"}],"streaming":"hold"}`
	body := d.Entry.Body.(*entry.Declaration)
	if string(body.Config) != want || body.Models[0].Binding != entry.Asserted || body.Safeguards[0].Binding != entry.Measured {
		t.Errorf("got %s in %+v", body.Config, body)
	}
	for name, text := range map[string]string{
		"defaults written out": withDefaults,
		"saved on Windows":     "\ufeff" + strings.ReplaceAll(withDefaults, "\n", " # why\r\n"),
		"in an enclave": strings.NewReplacer("127.0.0.1:8081", "vsock:3:8081", "simulated", "tdx").Replace(requiredKeys) +
			"listen: vsock:8000\nupstream_via: vsock:3:8070\ncollateral: vendor\n",
		"addresses and drain": strings.NewReplacer(":80", ":90", "30s", "1m", "guard.declaration", "other").Replace(withDefaults),
	} {
		if f.declare(text).Entry.ID != d.Entry.ID {
			t.Errorf("%s: got another declaration", name)
		}
		check(t, f.start(text, d))
	}
}

func TestConfigurationErrorsNameTheLine(t *testing.T) {
	f := newFolder(t)
	const rule = `'(?i)\bnerve agent\b'`
	for _, c := range []struct {
		old, replacement string
		line             int
		says             string
	}{
		{"service: chat.example\n", "", 1, `"service" is missing`},
		{"log.policy", "absent.policy", 3, "absent.policy"},
		{"log.policy", "none.policy", 3, "quorum none"},
		{"enrolment.key", "log.policy", 4, "not a private key"},
		{"127.0.0.1:8081", "http://127.0.0.1", 6, "HOST:PORT"},
		{"127.0.0.1:8081", "vsock:8081", 6, "vsock:CID:PORT"},
		{"127.0.0.1:8000", "vsock:3:8000", 17, "vsock:PORT"},
		{"http://127.0.0.1:8070", "vsock:3:8070", 8, "upstream_via"},
		{"drain: 30s", "upstream_via: 8070", 28, "vsock:CID:PORT"},
		{"simulated", "abacus", 7, "one of: simulated"},
		{"simulated", "tdx", 1, `"collateral" is missing`},
		{"drain: 30s", "gpu_helper: ../../bin/sh", 28, "bare name"},
		{"drain: 30s", "gpu_helper: nvidia --all", 28, "bare name"},
		{"drain: 30s", "wait_for_approval: regulator", 28, "wait_for_approval"},
		{":8070", ":8070/v1/", 8, "without /v1"},
		{"http://127", "http://user:secret@127", 8, "without credentials"},
		{"http://127", "127", 8, "http or https URL"},
		{"name: canned", "title: canned", 10, "unknown key"},
		{"weapons", strings.Repeat("w", 65), 12, "64 bytes"},
		{"type: rules", "type: magic", 13, "one of: rules"},
		{rule, "'(nerve'", 15, "missing closing )"},
		{rule, `"\bnerve agent\b"`, 15, "single quotes"},
		{rule, `"\P{L}"`, 15, "single quotes"},
		{rule, "|\n        nerve agent", 15, "line break"},
		{"action: block", "action: warn", 16, "block, flag"},
		{"action: block", "action: block\n  - {name: weapons, type: rules, deny: x}", 17, "repeats the safeguard"},
		{"window: 1024", "window: 0", 18, "from 1 to"},
		{"window: 1024", "windows: 1", 18, "unknown key"},
		{"window: 1024", "window: 1\nwindow: 2", 19, "already set on line 18"},
		{"2m", "120", 19, "a unit"},
		{"5s", "10500us", 20, "multiple of 1ms"},
		{"1d", "1m", 21, "from 5m"},
		{"16777216", "33554433", 25, "to 33554432"},
		{"10m", "1500ms", 26, "multiple of 1s"},
		{"100000", "10000001", 27, "to 10000000"},
	} {
		_, err := f.load(edit(t, withDefaults, c.old, c.replacement))
		wantError(t, err, fmt.Sprintf("guard.yaml: line %d: ", c.line), c.says)
		if err != nil && strings.Contains(err.Error(), "secret") {
			t.Errorf("the error quotes a password: %v", err)
		}
	}
}

func TestGuardRefusesAnyDeclaredDifference(t *testing.T) {
	f := newFolder(t)
	const second = "  - {name: rudeness, type: rules, deny: [a, b]}\n"
	for _, hidden := range []bool{false, true} {
		base := edit(t, withDefaults, "safeguards:\n", "safeguards:\n"+second)
		base = edit(t, base, "hide_configuration: false", fmt.Sprint("hide_configuration: ", hidden))
		d := f.declare(base)
		check(t, f.start(base, d))
		for _, c := range [][3]string{
			{"chat.example", "other.example", "service"},
			{"log.policy", "other.policy", "log_policy"},
			{"enrolment.key", "other.key", "enrolment_key"},
			{"canned", "larger", "model"},
			{"1024", "1025", "window"},
			{"2m", "3m", "longest_request"},
			{"5s", "6s", "answer_interval"},
			{"1d", "2d", "lifetime"},
			{"strict: false", "strict: true", "strict"},
			{fmt.Sprint("hide_configuration: ", hidden), fmt.Sprint("hide_configuration: ", !hidden), "hide_configuration"},
			{"weapons", "arms", "safeguards"},
			{second, "", "safeguards"},
			{"[a, b]", "[a]", "safeguards"},
			{"[a, b]", "[b, a]", "safeguards"},
			{"action: block", "action: flag", "safeguards"},
			{"4194304", "4194305", "limit"},
			{"16777216", "16777217", "limit"},
			{"10m", "11m", "limit"},
			{"100000", "100001", "limit"},
			{"drain: 30s", "gpu_helper: nvidia", "gpu_helper"},
			{"drain: 30s", "wait_for_approval: " + provider.VerifierKey, "wait_for_approval"},
		} {
			wantError(t, f.start(edit(t, base, c[0], c[1]), d), "differs from declaration", c[2])
		}
		reordered := edit(t, edit(t, base, second, ""), "listen:", second+"listen:")
		wantError(t, f.start(reordered, d), "safeguards")
	}
}

func TestDeclarationFile(t *testing.T) {
	f := newFolder(t)
	text := requiredKeys + "hide_configuration: true\n"
	d, path := f.declare(text), filepath.Join(string(f), "guard.declaration")
	if bytes.Equal(d.Entry.Leaf, f.declare(text).Entry.Leaf) {
		t.Error("two hidden declarations share a salt")
	}
	check(t, d.Save(path))
	saved := string(testkit.Must(os.ReadFile(path)))
	load := func(text string) (*guard.Declared, error) {
		return guard.LoadDeclared(f.write("guard.declaration", text))
	}

	check(t, f.start(text, testkit.Must(load("\ufeff"+strings.ReplaceAll(saved, "\n", "\r\n")))))
	unsalted := saved[:strings.LastIndex(saved, ",")] + "}"
	wantError(t, f.start(text, testkit.Must(load(unsalted))), "differs from declaration")

	check(t, (&guard.Declared{Entry: testkit.Must(entry.Sign("", &entry.Nonce{}, provider.Private))}).Save(path))
	for damaged, says := range map[string]string{
		string(testkit.Must(os.ReadFile(path))):     "holds a nonce",
		edit(t, saved, testkit.Origin, "other/log"): "another log",
		edit(t, saved, "declaration/1", "other/1"):  "rollcall declare",
		saved[:len(saved)/2]:                        "rollcall declare",
		strings.Repeat(" ", 256<<10) + saved:        "over the limit",
	} {
		_, err := load(damaged)
		wantError(t, err, "guard.declaration", says)
	}
}

func TestLongRulesFitOnlyWhenHidden(t *testing.T) {
	f := newFolder(t)
	text := requiredKeys + strings.Repeat("      - "+strings.Repeat("x", 1000)+"\n", 70)
	_, err := testkit.Must(f.load(text)).Declare(provider.Private, 1, time.Unix(2e9, 0))
	wantError(t, err, "hide_configuration")
	text += "hide_configuration: true\n"
	check(t, f.start(text, f.declare(text)))
}
