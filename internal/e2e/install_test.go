//go:build services

package e2e

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/rollcall-log/rollcall/internal/release"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

// buildStep runs a command without the usual patience, since a cold build takes minutes.
func buildStep(t *testing.T, dir string, command ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v: %v\n%s%s", cmd, err, out, &stderr)
	}
	return strings.TrimSpace(string(out))
}

// runInstalled runs a program in an empty folder, with nothing on its PATH.
func runInstalled(t *testing.T, path string, args ...string) result {
	t.Helper()
	cmd := exec.Command(path, args...)
	cmd.Dir, cmd.Env = t.TempDir(), []string{"TMPDIR=" + t.TempDir(), "PATH=" + t.TempDir()}
	return start(t, cmd).wait()
}

// These two are not parallel: a tour needs the cores to keep within its grace.

func TestServiceArchive(t *testing.T) {
	dist, unpacked := t.TempDir(), t.TempDir()
	buildStep(t, root, "make", "dist", "dist="+dist, "platforms="+runtime.GOOS+"/"+runtime.GOARCH)
	name := fmt.Sprintf("rollcall-%s-%s-%s", release.Version, runtime.GOOS, runtime.GOARCH)
	archive := filepath.Join(dist, name+".tar.gz")
	if got, want := string(read(t, filepath.Join(dist, "SHA256SUMS"))), fmt.Sprintf("%x  %s.tar.gz\n", sha256.Sum256(read(t, archive)), name); got != want {
		t.Errorf("SHA256SUMS is %q, want %q", got, want)
	}
	buildStep(t, unpacked, "tar", "-xzf", archive)
	path := func(file string) string { return filepath.Join(unpacked, name, file) }

	runInstalled(t, path("bin/rollcall"), "demo").exits(0).prints("scenarios showed what they should")
	runInstalled(t, path("bin/rollcall"), "--version").exits(0).prints("rollcall "+release.Version, buildStep(t, root, "git", "rev-parse", "HEAD"))
	for _, file := range []string{"LICENSE", "docs/commands.md", "completions/_rollcall", "completions/rollcall.fish"} {
		if len(read(t, path(file))) == 0 {
			t.Errorf("%s is empty", file)
		}
	}
	if hook := buildStep(t, unpacked, "bash", "-c", `. "$0" && complete -p rollcall`, path("completions/rollcall.bash")); !strings.Contains(hook, "-F") {
		t.Errorf("bash completes rollcall with %q", hook)
	}
	runInstalled(t, path("bin/rollcall"), "__complete", "demo", "--scenario", "").exits(0).prints("drop-batch")

	if runtime.GOOS == "linux" {
		bin := t.TempDir()
		buildStep(t, root, "make", "build", "bin="+bin, "programs=./cmd/rollcall-guard")
		if sha256.Sum256(read(t, path("bin/rollcall-guard"))) != sha256.Sum256(read(t, filepath.Join(bin, "rollcall-guard"))) {
			t.Error(`the guard in the archive is not the one that "make build" gives`)
		}
		runInstalled(t, path("bin/rollcall-guard"), "--version").exits(0).prints("rollcall-guard " + release.Version)
	}
}

func TestServiceGoInstall(t *testing.T) {
	// The clone takes the files as they are now, committed or not.
	clone, bin := filepath.Join(t.TempDir(), "clone"), t.TempDir()
	for file := range strings.SplitSeq(buildStep(t, root, "git", "ls-files", "--cached", "--others", "--exclude-standard"), "\n") {
		if data, err := os.ReadFile(filepath.Join(root, file)); err == nil {
			check(t, os.MkdirAll(filepath.Dir(filepath.Join(clone, file)), 0o755))
			check(t, os.WriteFile(filepath.Join(clone, file), data, 0o644))
		}
	}
	buildStep(t, clone, "env", "GOBIN="+bin, "go", "install", "./cmd/...")
	check(t, os.RemoveAll(clone))

	if installed := testkit.Must(os.ReadDir(bin)); len(installed) != 2 {
		t.Errorf("go install gave %v, want the two programs", installed)
	}
	runInstalled(t, filepath.Join(bin, "rollcall"), "demo").exits(0).prints("scenarios showed what they should")
}
