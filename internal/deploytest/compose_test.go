//go:build linux

package deploytest

import (
	"go/version"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/rollcall-log/rollcall/guard"
	"github.com/rollcall-log/rollcall/internal/serve"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/internal/watch"
)

func TestFirstStart(t *testing.T) {
	t.Parallel()
	s := emptyStack(t)
	// As after a first run that was cut off while it made a key.
	write(t, s.path("log/log.new"), "half")
	write(t, s.path("log/log.pub"), "")
	said := s.start("setup").exits(0)

	keys := map[string]string{}
	for _, path := range testkit.Must(filepath.Glob(s.path("*/*.key"))) {
		keys[path] = read(t, path)
		if mode := testkit.Must(os.Stat(path)).Mode().Perm(); mode != 0o600 {
			t.Errorf("%s has the mode %o", path, mode)
		}
	}
	if len(keys) != 7 || strings.Contains(said, "PRIVATE") {
		t.Errorf("it made %d keys, want 7, and said:\n%s", len(keys), said)
	}

	// These have the addresses that the containers use.
	_, err := serve.LoadConfig(s.path("log/serve.yaml"))
	check(t, err)
	_, err = guard.LoadConfig(s.path("guard/guard.yaml"))
	check(t, err)
	_, err = watch.LoadConfig(s.path("monitor/monitor.yaml"))
	check(t, err)

	thisBuild, earlierBuild := strings.TrimSpace(read(t, s.path("monitor/measurements"))), strings.Repeat("ab", 32)
	write(t, s.path("monitor/measurements"), earlierBuild+"\n")
	s.start("setup").exits(0)
	s.start("setup").exits(0)
	for path, key := range keys {
		if read(t, path) != key {
			t.Errorf("a later start changed %s", path)
		}
	}
	if policy := read(t, s.path("monitor/policy.yaml")); strings.Count(policy, thisBuild) != 1 || strings.Count(policy, earlierBuild) != 1 {
		t.Errorf("the policy does not approve each build once:\n%s", policy)
	}
	_, err = watch.LoadConfig(s.path("monitor/monitor.yaml"))
	check(t, err)

	check(t, os.Remove(s.path("log/log.key")))
	s.start("setup").exits(2, "log/log.key", "down --volumes")
	start(t, t.TempDir(), "sh", deploy+"/compose/first-start.sh").exits(2, "no folder log")
}

func TestStackServesAndRestarts(t *testing.T) {
	t.Parallel()
	s := newStack(t)
	for range 2 {
		s.up()
		s.start("monitor")
		s.chat(http.StatusOK)
		s.await("monitor:8070/metrics")
		for _, name := range []string{"guard", "monitor", "model", "log", "witness-1", "witness-2", "witness-3"} {
			s.running[name].stop()
		}
	}
	s.up()
	s.start("monitor")
	s.awaitComplete("2")

	for name, service := range s.Services {
		if s.running[name] == nil && name != "prometheus" {
			t.Errorf("this test does not run %s", name)
		}
		for _, port := range service.Ports {
			if parts := strings.Split(port, ":"); len(parts) != 3 || parts[0] != "127.0.0.1" {
				t.Errorf("%s publishes %s beyond loopback", name, port)
			} else if name != "prometheus" && s.addresses[name+":"+parts[2]] == "" {
				t.Errorf("%s publishes %s, where it does not listen", name, port)
			}
		}
	}
	if grace := testkit.Must(time.ParseDuration(s.Services["guard"].StopGracePeriod)); grace <= stopTime(t, s.path("guard/guard.yaml")) {
		t.Errorf("Compose kills the guard after %v, when it may still be draining", grace)
	}
}

// stopTime is the longest that a guard takes to stop, by docs/operating.md.
func stopTime(t *testing.T, config string) time.Duration {
	c := struct {
		Drain time.Duration
		Delay time.Duration `yaml:"drain_delay"`
	}{Drain: 30 * time.Second}
	node := readYAML[yaml.Node](t, config)
	check(t, node.Decode(&c))
	return c.Delay + c.Drain + 2*time.Second
}

func TestDockerfileFitsTheSource(t *testing.T) {
	t.Parallel()
	dockerfile, admitted := read(t, deploy, "Dockerfile"), read(t, root, ".dockerignore")
	for _, dir := range sourceDirs() {
		top, _, _ := strings.Cut(testkit.Must(filepath.Rel(root, dir)), "/")
		if !strings.Contains(admitted, "\n!"+top+"\n") {
			t.Errorf(".dockerignore keeps %s from the builder", dir)
		}
	}
	has := regexp.MustCompile(`golang:([0-9.]+)`).FindStringSubmatch(dockerfile)[1]
	needs := regexp.MustCompile(`\ngo (\S+)`).FindStringSubmatch(read(t, root, "go.mod"))[1]
	if version.Compare("go"+has, "go"+needs) < 0 {
		t.Errorf("the builder has Go %s, and go.mod needs %s", has, needs)
	}
	compose := readYAML[composeFile](t, deploy, "compose/compose.yaml")
	for name, service := range compose.Services {
		if b := service.Build; b.Target != "" && !strings.Contains(read(t, deploy, "compose", b.Context, b.Dockerfile), " AS "+b.Target+"\n") {
			t.Errorf("%s is built from %q, which is no stage", name, b.Target)
		}
	}
	owned := regexp.MustCompile(`mkdir -m 700( .* )&& chown`).FindStringSubmatch(dockerfile)[1]
	for _, mount := range compose.Services["setup"].Volumes {
		if !strings.Contains(owned, " "+filepath.Base(mount)+" ") {
			t.Errorf("the image has no folder for %s, so root would own that volume", mount)
		}
	}
}
