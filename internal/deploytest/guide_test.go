//go:build linux

package deploytest

import (
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/rollcall-log/rollcall/internal/testkit"
)

// follow runs a block of the guide, with the stack's folders in place of a host's.
func (s *stack) follow(heading, backup string) {
	s.t.Helper()
	block := regexp.MustCompile("(?s)\n#+ " + heading + "\n.*?```sh\n(.*?)```").FindStringSubmatch(read(s.t, root, "docs/deploying.md"))
	if block == nil {
		s.t.Fatalf("the guide has no commands under %q", heading)
	}
	script := strings.NewReplacer("/var/lib/rollcall-log", s.path("log/data"), "/backup/today", backup).Replace(block[1])
	start(s.t, s.path("monitor"), "sh", "-ec", script).exits(0)
}

func TestBackupAndRestore(t *testing.T) {
	t.Parallel()
	s := newStack(t)
	s.up()
	s.start("monitor")
	s.chat(http.StatusOK)
	s.awaitComplete("1")
	old, current := t.TempDir()+"/old", t.TempDir()+"/current"
	s.running["log"].stop()
	s.follow("Backup", old)

	s.start("log")
	s.chat(http.StatusOK)
	s.awaitComplete("2")
	s.running["log"].stop()
	s.follow("Backup", current)
	restore := func(backup string) *process {
		check(t, os.RemoveAll(s.path("log/data")))
		s.follow("Restore", backup)
		return s.start("log")
	}

	// The guard and the monitor keep submitting meanwhile.
	s.chat(http.StatusOK)
	restore(old).exits(1, "behind its witnesses")
	start(t, s.path("monitor"), "rollcall", "audit", "--policy", "policy.yaml", "--log", s.path("log/data/log")).exits(0, "complete")

	restore(current)
	s.awaitComplete("3")
	for _, line := range strings.Split(s.await("monitor:8070/metrics"), "\n") {
		if strings.HasPrefix(line, "rollcall_monitor_incidents_total") && !strings.HasSuffix(line, " 0") {
			t.Errorf("the monitor raised an incident: %s", line)
		}
	}
}

func TestRestoreFromAMirror(t *testing.T) {
	t.Parallel()
	s, backup := newStack(t), t.TempDir()
	mirror := func(args ...string) {
		start(t, s.path("monitor"), append([]string{"rollcall", "mirror", "--policy", "policy.yaml"}, args...)...).exits(0)
	}
	s.up()
	mirror("--to", backup+"/log")
	s.chat(http.StatusOK)
	s.running["guard"].stop()
	theirs := t.TempDir()
	mirror("--to", theirs)
	s.running["log"].stop()

	check(t, os.RemoveAll(s.path("log/data")))
	s.follow("Restore", backup)
	s.start("log").exits(1, "behind its witnesses")

	check(t, os.RemoveAll(s.path("log/data")))
	mirror("--log", theirs, "--config", s.path("log/serve.yaml"))
	s.start("log")
	s.start("guard")
	s.await("guard:9000/readyz")
	s.chat(http.StatusOK)
	s.running["guard"].stop()
	// A mirror follows only a log that extends what it holds.
	mirror("--to", theirs)
}

func TestLostLogIsReplacedUnderANewName(t *testing.T) {
	t.Parallel()
	s := newStack(t)
	s.up()
	for _, name := range []string{"guard", "model", "log"} {
		s.running[name].stop()
	}
	check(t, os.RemoveAll(s.path("log/data")))
	s.start("log").exits(1, "behind its witnesses")

	check(t, os.RemoveAll(s.path("log/data")))
	check(t, os.Remove(s.path("log/log.key")))
	key := start(t, s.path("log"), "rollcall", "keygen", "log", "stack.example/log-2", "-o", "log.key").exits(0)
	for _, policy := range testkit.Must(filepath.Glob(s.path("*/log.policy"))) {
		edit(t, policy, read(t, s.path("log/log.pub")), key)
	}
	for _, name := range []string{"witness-1", "witness-2", "witness-3"} {
		s.running[name].stop()
	}
	s.up()
	s.chat(http.StatusOK)
	s.running["guard"].stop()
}

func TestLogOutage(t *testing.T) {
	t.Parallel()
	s := newStack(t)
	config := s.path("guard/guard.yaml")
	edit(t, config, "window: 256", "window: 4")
	s.up()
	s.start("monitor")
	s.running["log"].stop()

	second := strings.NewReplacer(s.address("guard:8000"), s.address("second:8000"), s.address("guard:9000"), s.address("second:9000"))
	write(t, s.path("guard/second.yaml"), second.Replace(read(t, config)))
	start(t, s.path("guard"), "rollcall-guard", "--config", "second.yaml")
	for range 4 {
		s.chat(http.StatusOK)
	}
	s.chat(http.StatusServiceUnavailable)
	for _, guard := range []string{"guard", "second"} {
		s.await(guard + ":9000/livez")
		if status, answer := s.ask(http.MethodGet, guard+":9000/readyz", ""); status != http.StatusServiceUnavailable {
			t.Errorf("%s is ready without a log: %d %s", guard, status, answer)
		}
	}

	s.start("log")
	s.await("second:9000/readyz")
	s.await("guard:9000/readyz")
	s.chat(http.StatusOK)
	s.awaitComplete("5")
}
