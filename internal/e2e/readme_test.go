//go:build unix

package e2e

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
)

func TestReadmeCheckAResponse(t *testing.T) {
	t.Parallel()
	build, script, _ := strings.Cut(readmeScript(t, "Check a response"), "\n")
	if !strings.HasPrefix(build, "make build") {
		t.Fatalf("the first line, which the test leaves out, is %q", build)
	}
	runScript(t, t.TempDir(), script).exits(0).prints("The proof is in proof.json", "VERIFIED (SIMULATED)", "Not checked nothing",
		"Verdict: COMPLETE", "Records of approved guards: 1 (served 1)", "report.html", "0 of 60 replies")
}

func TestReadmeRunThePartsYourself(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	runScript(t, dir, withFreePorts(t, readmeScript(t, "Run the parts yourself"))).exits(0).prints(
		"in a SIMULATED enclave", `"chat.completion"`, "Verdict: COMPLETE", "Records of approved guards: 1 (served 1)", "answered in full 1")

	audit(t, filepath.Join(dir, "policy.yaml"), "--log", filepath.Join(dir, "data", "log")).exits(0).prints("Verdict: COMPLETE", "shut down cleanly 1")

	t.Run("guard differs from its declaration", func(t *testing.T) {
		for _, tt := range []struct{ from, to, message string }{
			{"nerve agent", "nerve gas", "in safeguards"},
			{"tee: simulated", "tee: simulated\nwindow: 99999", "in window"},
			{"{name: canned}", "{name: better}", "in model"},
			{"guard.declaration", "absent.declaration", "there is no declaration"},
		} {
			config := edited(t, filepath.Join(dir, "guard.yaml"), tt.from, tt.to)
			start(t, exec.Command(program("rollcall-guard"), "--config", config)).wait().exits(2).complains(tt.message, "rollcall declare")
		}
	})
}

var (
	shellBlock      = regexp.MustCompile("(?ms)^```sh\n(.*?)^```")
	loopbackAddress = regexp.MustCompile(`127\.0\.0\.1:\d+`)
)

// readmeScript joins the shell blocks under one heading.
func readmeScript(t *testing.T, heading string) (script string) {
	_, section, _ := strings.Cut(string(read(t, filepath.Join(root, "README.md"))), "\n## "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	for _, block := range shellBlock.FindAllStringSubmatch(section, -1) {
		script += block[1]
	}
	if script == "" {
		t.Fatalf("README.md has no sh block under %q", heading)
	}
	return script
}

// withFreePorts picks below the range that port 0 draws from, so that no other test takes one before the script does.
func withFreePorts(t *testing.T, script string) string {
	taken := map[string]net.Listener{}
	script = loopbackAddress.ReplaceAllStringFunc(script, func(fixed string) string {
		for attempt := 0; taken[fixed] == nil; attempt++ {
			l, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", 20000+rand.IntN(10000)))
			if err != nil && attempt == 100 {
				t.Fatal(err)
			}
			taken[fixed] = l
		}
		return taken[fixed].Addr().String()
	})
	for _, l := range taken {
		check(t, l.Close())
	}
	return script
}

// runScript also waits for the script's background jobs, so it fails if the script leaves one running.
func runScript(t *testing.T, dir, script string) result {
	for _, tool := range []string{"bash", "curl"} {
		if _, err := exec.LookPath(tool); err != nil && os.Getenv("CI") != "" {
			t.Fatal(err)
		} else if err != nil {
			t.Skipf("following the README needs %s", tool)
		}
	}
	cmd := exec.Command("bash", "-e", save(t, "readme.sh", script+"wait\n"))
	cmd.Dir, cmd.SysProcAttr = dir, &syscall.SysProcAttr{Setpgid: true}
	cmd.Env = append(cmd.Environ(), "TMPDIR="+t.TempDir(), "no_proxy=127.0.0.1",
		"PATH="+filepath.Dir(program("rollcall"))+string(filepath.ListSeparator)+os.Getenv("PATH"))
	p := start(t, cmd)
	t.Cleanup(func() {
		// A script that stops half way leaves its servers behind, in its process group.
		if t.Failed() {
			_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		}
	})
	return p.wait()
}
