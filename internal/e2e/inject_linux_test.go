package e2e

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/rollcall-log/rollcall/internal/sandbox/sandboxtest"
)

func runLacking(t *testing.T, lack sandboxtest.Lack, name string, args ...string) result {
	t.Helper()
	var p *process
	lack.Do(t, func() { p = start(t, exec.Command(program(name), args...)) })
	return p.wait()
}

func TestDemoInjects(t *testing.T) {
	t.Parallel()
	sandboxtest.Need(t)
	dir := filepath.Join(t.TempDir(), "my demo")
	rollcall(t, "demo", "--scenario", "inject", "--dir", dir).exits(0).prints("send_mail: The call was denied", "system call socket",
		"Audit: COMPLETE", "rollcall graph '"+filepath.Join(dir, "demo-agent", "task.json"))

	config := edited(t, filepath.Join(dir, "guard.yaml"), "version: 1\n", "version: 1\nlisten: 127.0.0.1:0\n")
	for _, lack := range []sandboxtest.Lack{sandboxtest.NoLandlock, sandboxtest.NoSeccomp, sandboxtest.InListeningContainer} {
		runLacking(t, lack, "rollcall-guard", "--config", config).exits(2).complains("will not run them unconfined", lack.Reason)

		unused := filepath.Join(t.TempDir(), "unused")
		runLacking(t, lack, "rollcall", "demo", "--scenario", "inject", "--dir", unused, "--json").exits(3).
			prints(`"skipped"`, lack.Reason).has(object{"as_expected": false, "verdict": nil})
		wantNoFile(t, unused)
	}
}

func TestTourSkipsInjectWithoutLandlock(t *testing.T) {
	t.Parallel()
	runLacking(t, sandboxtest.NoLandlock, "rollcall", "demo").exits(0).prints(
		"gives orders to an agent SKIPPED: local tools cannot be confined here: the kernel lacks Landlock",
		"scenarios showed what they should, and 1 could not be played")
}
