package e2e

import (
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/evidence/simulated"
	"github.com/rollcall-log/rollcall/internal/local"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

func (s site) ruling(command string, flags ...string) *exec.Cmd {
	return exec.Command(program("rollcall"), append([]string{command, "--policy", s.policyFile, "--key", s.path("keys", "verifier-1.key")}, flags...)...)
}

// rule runs approve or revoke as the verifier whose rulings the policy counts.
func (s site) rule(t *testing.T, command string, flags ...string) result {
	t.Helper()
	return start(t, s.ruling(command, flags...)).wait()
}

func (s site) rulings(t *testing.T) (n int) {
	for _, e := range s.entries(t) {
		if e.Body.Type() == entry.TypeRuling {
			n++
		}
	}
	return n
}

func releaseFile(t *testing.T, name string, digest entry.Hash) string {
	return save(t, "release.yaml", fmt.Sprintf("measurements:\r\n  - {release: %s, platform: simulated, digest: %v}\r\n", name, digest))
}

func unchanged(*local.Deployment) {}

func TestApproveShowsAndAsks(t *testing.T) {
	t.Parallel()
	s := startSite(t)
	answer := func(text string, flags ...string) result {
		cmd := s.ruling("approve", append([]string{"--declaration", "latest"}, flags...)...)
		cmd.Stdin = strings.NewReader(text)
		return start(t, cmd).wait()
	}
	answer("y\n").exits(2).complains("no declaration")
	first := s.declare(t, unchanged).Entry.ID
	answer("").exits(2).complains("give --yes").prints(first.String(), "this is all of it", "+ window: 16", `deny[]: "poison"`)
	answer("\n").exits(1).complains("[y/N]", "nothing was logged")
	answer("no\n", "--json").exits(1).complains("+ window: 16").prints(`"shown"`, `"error"`)
	asking := s.ruling("approve", "--declaration", "latest")
	defer testkit.Must(asking.StdinPipe()).Close()
	p := start(t, asking)
	eventually(t, "it asks", func() bool { return strings.Contains(p.stderr.String(), "[y/N]") })
	p.signal(syscall.SIGINT).exits(2).complains("nothing was logged")
	if n := s.rulings(t); n != 0 {
		t.Fatalf("%d rulings were logged without a yes", n)
	}
	answer(" Yes\r\n").exits(0).prints("The ruling is entry")
	answer("y").exits(0).prints("has approved it before")
	if n := s.rulings(t); n != 1 {
		t.Errorf("the same ruling twice made %d entries", n)
	}

	s.declare(t, func(d *local.Deployment) { d.Deny, d.Window = []string{"bomb", "x\x1b\\[2J\n- window: 99\u202e"}, 32 })
	r := answer("n\n").exits(1).prints("last approved one, "+first.Short(), `- config.safeguards[1].deny[]: "poison"`, "- window: 16 + window: 32")
	if strings.ContainsAny(r.stdout, "\x1b\u202e") || strings.Contains(r.stdout, "\n- window") || strings.Contains(r.stdout, "bomb") {
		t.Errorf("the changes are not plain text, or not only changes: %q", r.stdout)
	}
	s.declare(t, func(d *local.Deployment) { d.More = object{"hide_configuration": true} })
	logged := decode[struct {
		Shown   []string `json:"shown"`
		Rulings []struct {
			ID    entry.Hash `json:"id"`
			Index int        `json:"index"`
			From  int        `json:"from"`
		} `json:"rulings"`
	}](answer("", "--yes", "--json", "--from", "010", "--reason", "seen on site").exits(0).prints("configuration is hidden", "+ config: hidden", "seen on site"))
	if r := logged.Rulings[0]; r.From != 10 || s.entries(t)[r.Index].ID != r.ID {
		t.Errorf("got %+v", logged)
	}
}

func TestApproveWarnsOfAnUnmetRequirement(t *testing.T) {
	t.Parallel()
	s := startSite(t)
	s.declare(t, unchanged)
	if r := s.rule(t, "approve", "--declaration", "latest", "--yes").exits(0); strings.Contains(r.stdout, "will refuse") {
		t.Errorf("it warns without cause: %s", r.stdout)
	}
	s.policyFile = withServiceLines(t, s.policyFile, "    require: {measured_models: true}\n")
	s.rule(t, "approve", "--declaration", "latest", "--yes").exits(0).prints("will refuse its guards", "only asserted")
}

func TestRulingsStandInForPolicyLines(t *testing.T) {
	t.Parallel()
	s := startSite(t)
	user, digest := s.withApprovals(t, ""), entry.Hash{7}
	declared := s.declare(t, func(d *local.Deployment) { d.WaitForApproval = true })
	g := s.startGuard(t, declared, local.Host{TEE: simulated.TEE{Measurement: digest}})
	s.rule(t, "approve", "--measurement", releaseFile(t, "v2", digest), "--yes").exits(0).
		prints(`last approved release there, "local"`, "+ digest: "+digest.String())
	s.Guard = g.URL
	if _, err := s.send("Say: yes", false); !errors.Is(err, errNoRoom) {
		t.Fatalf("before its approval, the guard gave %v", err)
	}
	wantCounts(t, user, 0, 0, 0)
	s.rule(t, "approve", "--declaration", strings.ToUpper(declared.Entry.ID.Short()), "--yes").exits(0)
	f := s.serve(t, g)
	for _, source := range []string{s.Log, s.path("log")} {
		f.prove(t, user, "--log", source).exits(0)
		f.verify(t, user).exits(0).prints(`release "v2"`, "Approved its measurement", "Approved its declaration", "Revocations were not looked for")
	}
	f.verify(t, user, "--log", s.Log).exits(0).prints("none strikes this record")
	wantCounts(t, user, 1, 0, 0)

	deaf := edited(t, s.policyFile, "rulings:\n  - ", "# ")
	f.verify(t, deaf, "--json").exits(1).has(object{"failed": "unapproved"})
	f.verify(t, deaf, "--log", s.Log).exits(2).complains(`nobody under "rulings"`)
	f.verify(t, user, "--log", "").exits(2).complains("--log")
	f.verify(t, user, "--log", serveVendor(t, outage), "--json").exits(3).has(object{"verified": false})

	// A guard that did not wait is unapproved until its declaration is, and then for its past too.
	f = s.serve(t, s.startGuard(t, s.declare(t, unchanged), local.Host{TEE: simulated.TEE{Measurement: digest}}))
	f.verify(t, user).exits(1).complains("does not approve declaration")
	s.rule(t, "approve", "--declaration", "latest", "--from", "1000000", "--yes").exits(0)
	wantCounts(t, user, 1, 1, 1)
	s.rule(t, "approve", "--declaration", "latest", "--yes").exits(0).prints("- wait_for_approval")
	wantCounts(t, user, 2, 0, 0)
	f.prove(t, user).exits(0)
	f.verify(t, user).exits(0)
}

func TestRevokeEachKindOfSubject(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"chip", "release", "measurement", "declaration", "instance"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			s, digest := startSite(t), entry.Hash{7}
			// A revoked guard that answers a roll call is lost once that falls due, which would race with the first count.
			s.local.StopNonces()
			bystander := s.serve(t, s.startGuard(t, s.declare(t, unchanged), local.Host{Chip: [8]byte{1}}))
			declared, release := s.declare(t, func(d *local.Deployment) { d.Window++ }), releaseFile(t, "v2", digest)
			s.rule(t, "approve", "--measurement", release, "--yes").exits(0)
			g := s.startGuard(t, declared, local.Host{TEE: simulated.TEE{Measurement: digest, Chip: [8]byte{2}}})
			early := s.serve(t, g)
			instance := decode[object](early.prove(t, s.policyFile, "--json").exits(0))["instance"].(string)
			name := map[string]string{"chip": "simulated:0200000000000000", "release": "v2", "measurement": release,
				"declaration": declared.Entry.ID.String(), "instance": instance[:12]}[kind]

			s.rule(t, "revoke", "--"+kind, name, "--reason", "key leaked", "--yes").exits(0).prints("stays covered", "cannot be undone", "that this names: 1.")
			s.rule(t, "revoke", "--chip", "simulated:ffffffffffffffff", "--yes").exits(0).prints("names no instance")
			wantCounts(t, s.policyFile, 2, 0, 0)
			late := s.serve(t, g)
			wantCounts(t, s.policyFile, 2, 1, 1)
			late.verify(t, s.policyFile, "--log", s.Log, "--json").exits(1).has(object{"failed": "revoked"}).complains(`"key leaked"`)
			early.verify(t, s.policyFile, "--log", s.Log).exits(0)

			s.rule(t, "revoke", "--"+kind, name, "--from", "0", "--service", local.Service, "--yes").exits(0)
			wantCounts(t, s.policyFile, 1, 2, 1)
			early.verify(t, s.policyFile, "--log", s.path("log")).exits(1).complains("NOT VERIFIED: revoked")
			early.verify(t, s.policyFile).exits(0).prints("Revocations were not looked for")
			bystander.verify(t, s.policyFile, "--log", s.Log).exits(0)
			if kind == "measurement" || kind == "declaration" {
				s.rule(t, "approve", "--"+kind, name, "--yes").exits(1).complains("a revocation wins")
			}
		})
	}
}

func TestRulingWrongUsage(t *testing.T) {
	t.Parallel()
	s := startSite(t)
	s.declare(t, unchanged)
	for message, args := range map[string][]string{
		"exactly one of --declaration": {"approve"},
		"exactly one of --chip":        {"revoke", "--release", "local", "--declaration", "latest"},
		"at least the first 12":        {"approve", "--declaration", "abc"},
		"has no instance":              {"revoke", "--instance", "000000000000"},
		"approves a release":           {"revoke", "--release", "v9"},
		"platform and the identifier":  {"revoke", "--chip", "0102"},
		"copy the whole value":         {"revoke", "--chip", "tdx:0102"},
		"does not name the service":    {"revoke", "--release", "local", "--service", "other"},
		"plain decimal":                {"revoke", "--release", "local", "--from", "-1"},
		"at most 1024 bytes":           {"revoke", "--release", "local", "--reason", strings.Repeat("x", 1025)},
		"does not list this key":       {"approve", "--declaration", "latest", "--key", s.path("keys", "verifier-2.key")},
		"measurements":                 {"approve", "--measurement", save(t, "release.yaml", "measurements: []\n")},
	} {
		s.rule(t, args[0], append(args[1:], "--yes", "--json")...).exits(2).complains(message).prints(`"error"`)
	}
	if n := s.rulings(t); n != 0 {
		t.Errorf("%d rulings were logged", n)
	}
}
