package e2e

import (
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-log/rollcall/internal/local"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

// startLog starts all but the guard, with a policy file that approves the rollcall-guard program.
func startLog(t *testing.T, grace time.Duration) site {
	l := testkit.Must(local.Start(bounded(t), local.Options{Dir: t.TempDir(), Epoch: 500 * time.Millisecond, Grace: grace,
		LoggingDelay: time.Second, Logger: slog.New(slog.DiscardHandler)}))
	t.Cleanup(func() { check(t, l.Close()) })
	return site{&system{dir: l.Dir, policyFile: approveBuiltGuard(t, l), policy: l.Policy, endpoints: endpoints{Log: l.LogURL}}, l}
}

func approveBuiltGuard(t *testing.T, l *local.System) (policyFile string) {
	measurement := start(t, exec.Command(program("rollcall-guard"), "--measurement")).wait().exits(0).stdout
	return edited(t, l.Path("policy.yaml"), "    measurements:\n",
		fmt.Sprintf("    measurements:\n      - {release: built, platform: simulated, digest: %s}\n", strings.TrimSpace(measurement)))
}

var guardAddresses = regexp.MustCompile(`^(?:admin at (\S+)\n)?serving at (\S+) `)

// runGuard starts rollcall-guard on the declared configuration and waits until it serves. It returns its admin URL, if any.
func (s site) runGuard(t *testing.T) (admin string) {
	s.process = start(t, exec.Command(program("rollcall-guard"), "--config", s.path("guard.yaml")))
	eventually(t, "the guard serves", func() bool {
		if s.exited() {
			t.Fatalf("the guard ended early:\n%s", &s.stderr)
		}
		found := guardAddresses.FindStringSubmatch(s.stdout.String())
		if found != nil {
			admin, s.Guard = found[1], found[2]
		}
		return found != nil
	})
	return admin
}

// evaluate writes a model's "weights" and "weights.json", and "safety.yaml" by an auditor whom the policy then lists.
// It returns the model's digest.
func (s site) evaluate(t *testing.T, weights []byte) (digest string) {
	check(t, os.WriteFile(s.path("weights"), weights, 0o600))
	digest = decode[object](rollcall(t, "manifest", s.path("weights"), "-o", s.path("weights.json"), "--json").exits(0))["digest"].(string)
	key := s.trustNewKey(t, "auditor", "auditors")
	rollcall(t, "evaluation", "sign", "--key", key, "--model", digest, "--name", "Safety", "--result", "passed", "-o", s.path("safety.yaml")).exits(0)
	return digest
}

// trustNewKey adds a list of one key to the policy, and returns that key's file.
func (s site) trustNewKey(t *testing.T, role, list string) (file string) {
	file = s.path(role + ".key")
	public := decode[object](rollcall(t, "keygen", role, role+".example", "-o", file, "--json").exits(0))["key"]
	s.policyFile = edited(t, s.policyFile, "services:\n", fmt.Sprintf("%s: [%s]\nservices:\n", list, public))
	return file
}
