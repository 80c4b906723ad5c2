//go:build linux && services

package deploytest

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestServicePromtool(t *testing.T) {
	t.Parallel()
	start(t, "", "promtool", "check", "config", deploy+"/compose/prometheus.yaml").exits(0, "3 rule files found")
	start(t, "", append([]string{"promtool", "test", "rules"}, files(t, "prometheus/*.test.yaml")...)...).exits(0, "SUCCESS")
}

func TestServicePrometheusWatchesTheStack(t *testing.T) {
	t.Parallel()
	s, top := newStack(t), t.TempDir()
	s.up()
	s.start("monitor")
	s.await("monitor:8070/metrics", `condition="following",log="stack"} 1`)

	service := s.Services["prometheus"]
	for _, mount := range service.Volumes {
		from, to := filepath.Join(deploy, "compose", strings.Split(mount, ":")[0]), top+strings.Split(mount, ":")[1]
		switch {
		case strings.HasSuffix(from, ".yaml"):
			write(t, to, s.onLoopback("prometheus", strings.ReplaceAll(read(t, from), "15s", "1s")))
		case strings.HasPrefix(mount, "."):
			check(t, os.CopyFS(to, os.DirFS(from)))
		}
	}
	args := []string{"prometheus"}
	for _, arg := range service.Command {
		args = append(args, strings.Replace(s.onLoopback("prometheus", arg), "=/", "="+top+"/", 1))
	}
	start(t, top, args...)
	s.await("prometheus:9090/api/v1/query?query=sum(up)", `"3"]`)
	eventually(t, "every rule has been evaluated, and none is pending", func() bool {
		rules := s.await("prometheus:9090/api/v1/rules", "RollcallLogDown", "RollcallGuardDown", "RollcallMonitorDown")
		all := strings.Count(rules, `"type":"alerting"`)
		return strings.Count(rules, `"health":"ok"`) == all && strings.Count(rules, `"state":"inactive"`) == all
	})
	s.running["log"].stop()
	s.await("prometheus:9090/api/v1/alerts", "RollcallLogDown", "RollcallGuardLogUnreachable")
}

// "config" reads the file, and talks to no daemon.
func TestServiceCompose(t *testing.T) {
	t.Parallel()
	silent(t, "docker-compose", "--file", deploy+"/compose/compose.yaml", "config", "--quiet")
}

func TestServiceShellcheck(t *testing.T) {
	t.Parallel()
	var scripts []string
	check(t, filepath.WalkDir(deploy, func(path string, d fs.DirEntry, err error) error {
		if err == nil && !d.IsDir() && strings.HasPrefix(read(t, path), "#!") {
			scripts = append(scripts, path)
		}
		return err
	}))
	silent(t, append([]string{"shellcheck"}, scripts...)...)
}

// The units are installed under a root of their own, and no system manager is asked.
func TestServiceSystemd(t *testing.T) {
	t.Parallel()
	top := t.TempDir()
	units := top + "/etc/systemd/system"
	check(t, os.CopyFS(units, os.DirFS(deploy+"/systemd")))
	check(t, os.CopyFS(units, os.DirFS(deploy+"/enclaves/guest")))
	write(t, units+"/sysinit.target", "[Unit]\nDefaultDependencies=no\n")
	write(t, units+"/sys-kernel-config.mount", "[Unit]\nDefaultDependencies=no\n[Mount]\nWhat=configfs\nWhere=/sys/kernel/config\nType=configfs\n")
	check(t, os.MkdirAll(top+"/usr/local/bin", 0o755))
	for _, program := range []string{"rollcall", "rollcall-guard", "vllm"} {
		check(t, os.WriteFile(top+"/usr/local/bin/"+program, nil, 0o755))
	}
	for _, unit := range files(t, "systemd/*.service", "enclaves/guest/*.service") {
		silent(t, "systemd-analyze", "verify", "--root", top, "--man=no", "--generators=no", filepath.Base(unit))
	}
	for _, unit := range files(t, "systemd/*.service") {
		// The threshold is in tenths. A unit without the shared hardening is exposed by over 9 of 10.
		start(t, "", "systemd-analyze", "security", "--offline=true", "--root", top, "--threshold=20", "--no-pager", filepath.Base(unit)).exits(0)
	}
	start(t, "", "systemd-sysusers", "--root", top, "--dry-run", deploy+"/systemd/sysusers.conf").exits(0, "rollcall-log")
}

// silent fails on a warning too, which leaves the status at 0.
func silent(t *testing.T, args ...string) {
	t.Helper()
	if said := start(t, "", args...).exits(0); said != "" {
		t.Errorf("%v:\n%s", args, said)
	}
}
