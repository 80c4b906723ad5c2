package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rollcall-log/rollcall/internal/anchor"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/internal/testkit/rekortest"
)

// An anchorDesk is the current folder, with a policy, keys, and a log of the test kit's in "log".
type anchorDesk struct {
	*testing.T
	log   *testkit.Log
	rekor string
}

func newAnchorDesk(t *testing.T, rekor string, rekorKey []byte) *anchorDesk {
	t.Chdir(t.TempDir())
	d := &anchorDesk{t, testkit.NewLog(3), rekor}
	d.write("rekor.pem", rekorKey)
	d.write("log.policy", d.log.Policy.Marshal())
	d.write("policy.yaml", fmt.Appendf(nil, "version: 1\nlog: {url: log, policy: log.policy}\nverifiers: [%s]\nservices: [{name: chat.example, providers: [%[1]s],\n"+
		"  declarations: any, measurements: [{release: test, platform: simulated, digest: %x}]}]\n", testkit.Verifier.VerifierKey, testkit.TEE.Measurement[:]))
	d.want("keygen anchor anchor.example -o anchor.key", 0)
	return d
}

func (d *anchorDesk) write(path string, data []byte) {
	d.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		d.Fatal(err)
	}
	if err := os.WriteFile(path, data, 0o600); err != nil {
		d.Fatal(err)
	}
}

func (d *anchorDesk) grow(leaf string, to int) {
	for len(d.log.Leaves) < to {
		d.log.Append([]byte(leaf))
	}
	for path, data := range d.log.Files() {
		d.write(filepath.Join("log", path), data)
	}
}

func (d *anchorDesk) want(line string, status int, phrases ...string) {
	d.Helper()
	got, stdout, stderr := run(d.T, strings.Fields(line)...)
	if got != status {
		d.Fatalf("%s\nexited with %d, want %d\n%s%s", line, got, status, stdout, stderr)
	}
	for _, phrase := range phrases {
		if !strings.Contains(stdout+stderr, phrase) {
			d.Errorf("%s\ndid not say %q in:\n%s%s", line, phrase, stdout, stderr)
		}
	}
}

func (d *anchorDesk) anchor(flags string, status int, phrases ...string) {
	d.Helper()
	d.want("anchor --policy policy.yaml --rekor-key rekor.pem --key anchor.key --dir anchors --rekor "+d.rekor+" "+flags, status, phrases...)
}

func (d *anchorDesk) check(args string, status int, phrases ...string) {
	d.Helper()
	d.want("anchor check --policy policy.yaml --rekor-key rekor.pem "+args, status, phrases...)
}

func TestAnchorAndCheck(t *testing.T) {
	rekor := rekortest.Start(t)
	d := newAnchorDesk(t, rekor.URL, rekor.PublicKey)
	for i, size := range []int{0, 1, 256, 257} {
		d.grow("honest", size)
		d.anchor("", 0, fmt.Sprintf("at size %d is entry %d in Rekor", size, i))
	}
	d.anchor("", 0, "has not grown")
	d.anchor("--json", 0, `"written": []`, `"rekor_index": 3`)
	d.grow("honest", 600)
	rekor.Inject(rekortest.Down)
	d.anchor("--timeout 200ms", 3, "no record came from Rekor", "run the command again")
	d.check("anchors", 0, "VERIFIED", "The log was not read")
	d.check("anchors --compare", 0, "part of the log")

	d.write("other.pem", rekortest.Start(t).PublicKey)
	d.check("anchors --compare --json --rekor-key other.pem", 1, `"verified": false`, `"log": "agrees"`)
	rekor.Inject(nil)
	d.anchor("--dir elsewhere --rekor-key other.pem", 1, "not among the Rekor keys")
	d.anchor("", 0, "size 600")

	d.log = testkit.NewLog(3)
	d.grow("honest", 300)
	d.check("anchors --compare", 3, "shows only 300 entries")
	d.anchor("--timeout 200ms", 3, "behind its last anchor")
	d.grow("forked", 600)
	d.check("anchors --compare", 1, "split-view")
	d.check("anchors --log=", 1, "split-view")
	d.anchor("", 0, "size 600")
	d.check("anchors", 1, "split-view", "another root for size 600")

	os.Remove(filepath.Join("anchors", anchor.FileName(6)))
	os.Remove(filepath.Join("anchors", anchor.FileName(2)))
	d.check("anchors", 2, anchor.FileName(2))
}

func TestAnchorUsage(t *testing.T) {
	rekor := rekortest.Start(t)
	d := newAnchorDesk(t, rekor.URL, rekor.PublicKey)
	d.grow("honest", 1)
	d.want("anchor --policy policy.yaml --rekor-key rekor.pem --key anchor.key --dir anchors", 2, "--rekor is required")
	d.anchor("--rekor rekor.example", 2, "must be like https://")
	d.anchor("--rekor-key anchor.key", 2, "private key")
	d.anchor("--every 1ms", 2, "at least 1s")
	d.anchor("--every 1h --timeout 1s", 2, "does not go with")
	d.check("log", 2, "holds no anchors")
	d.check("policy.yaml", 2, "is a JSON object")
	d.want("monitor --policy policy.yaml --dir state --anchors anchors", 2, "go together")
	if rekor.Size() != 0 {
		t.Error("wrong usage reached Rekor")
	}
}
