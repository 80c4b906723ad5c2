package watch

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-log/rollcall/internal/adopt"
	"github.com/rollcall-log/rollcall/internal/keyfile"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/policy"
)

// desk returns a folder with two logs' policies, a key that they trust and one that they do not.
func desk(t testing.TB) (write func(name, text string) string) {
	dir := t.TempDir()
	write = func(name, text string) string {
		check(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
		return filepath.Join(dir, name)
	}
	key := testkit.Must(keyfile.Generate("verifier.example"))
	check(t, key.Save(filepath.Join(dir, "verifier.key")))
	check(t, testkit.Must(keyfile.Generate("other.example")).Save(filepath.Join(dir, "other.key")))
	for _, name := range []string{"a", "b"} {
		write(name+"-private.policy", fmt.Sprintf("# private\nlog %s\nwitness w %s https://private.example\nquorum w\n",
			testkit.NewKey(name+".example/log").VerifierKey, testkit.NewKey("w.example").WitnessKey))
		write(name+".yaml", fmt.Sprintf(`version: 1 # private
log:
  url: https://user:private@log.example
  mirror: https://mirror.example/log
  ingest: private.example:8081
  policy: [{file: %[1]s-private.policy, until: 100}, {file: %[1]s-private.policy, from: 100}]
# private
verifiers: [%[2]s]
rulings: [%[2]s]
services:
  - name: "0123"
    providers: [%[2]s]
`, name, key.VerifierKey))
	}
	return write
}

func TestConfig(t *testing.T) {
	c := testkit.Must(LoadConfig(desk(t)("monitor.yaml", `version: 1
dir: state
webhook: {url: "https://alerts.example/hook"}
logs:
  - {policy: a.yaml, key: verifier.key, every: 10s, peers: "https://peer.example"}
  - {policy: b.yaml, name: second, hold: 1d, publish_policy: yes}
`)))
	a, b := c.Logs[0], c.Logs[1]
	if !filepath.IsAbs(c.Dir) || c.Listen != DefaultListen || a.Name != "a.example-log" || a.Key == nil || len(a.Peers) != 1 || a.Publish != "" ||
		a.MaxAge != 11*time.Minute || b.Name != "second" || b.Key != nil || b.Hold != 24*time.Hour || b.Publish == "" {
		t.Errorf("got %+v", c)
	}
}

func TestConfigMistakes(t *testing.T) {
	write := desk(t)
	for text, want := range map[string]string{
		"logs: []":                                                     `"logs" is missing`,
		"logs: [{policy: none.yaml}]":                                  "none.yaml",
		"logs: [{policy: a.yaml, evry: 1m}]":                           "unknown key",
		"logs: [{policy: a.yaml, key: other.key}]":                     `under "verifiers"`,
		"logs: [{policy: a.yaml, key: }]":                              `"key" is missing`,
		"logs: [{policy: a.yaml, hold: 5}]":                            "not a duration",
		"logs: [{policy: a.yaml, max_age: 5m}]":                        "honest log stale",
		"logs: [{policy: a.yaml, key: verifier.key, max_age: 6m}]":     "at least 10m10s",
		"logs: [{policy: a.yaml, name: a/b}]":                          "part of a URL",
		"logs: [{policy: a.yaml, peers: [peer.example]}]":              "https://",
		"logs: [{policy: a.yaml}, {policy: a.yaml, name: b}]":          "listed twice",
		"logs: [{policy: a.yaml, name: x}, {policy: b.yaml, name: x}]": `called "x"`,
		"webhook: {url: alerts.example}\nlogs: [{policy: a.yaml}]":     "https://",
		"webhook:\nlogs: [{policy: a.yaml}]":                           `"webhook" is missing`,
		"allow_hosts: http://a.example\nlogs: [{policy: a.yaml}]":      "name alone",
	} {
		_, err := LoadConfig(write("monitor.yaml", "version: 1\ndir: state\n"+text))
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "line 3") {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestAPublishedPolicyTrustsTheSameAndShowsNothingPrivate(t *testing.T) {
	config := testkit.Must(LoadConfig(desk(t)("monitor.yaml", "version: 1\ndir: state\nlogs: [{policy: a.yaml, publish_policy: true}, {policy: b.yaml}]")))
	w := &world{T: t, config: *config}
	w.restart()
	defer w.monitor.Close()
	dir := t.TempDir()
	for _, name := range []string{"policy.yaml", "log.policy", "log-2.policy"} {
		_, text := w.get("/logs/a.example-log/policy/" + name)
		if strings.Contains(string(text), "private") {
			t.Errorf("%s is:\n%s", name, text)
		}
		check(t, os.WriteFile(filepath.Join(dir, name), text, 0o600))
	}
	if adopted := testkit.Must(policy.Load(filepath.Join(dir, "policy.yaml"))); adopted.Digest() != w.policy().Digest() || adopted.Mirror != w.policy().Mirror {
		t.Errorf("the adopted policy is %+v", adopted)
	}
	config.Logs[0].Policy.Grace++
	if _, err := adopt.Publish(config.Logs[0].Publish, config.Logs[0].Policy, nil, time.Time{}); err == nil {
		t.Error("a file that says something else was published")
	}
}
