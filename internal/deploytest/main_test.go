//go:build linux

package deploytest

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/rollcall-log/rollcall/internal/testkit"
)

// patience bounds every wait. Only a failing test comes near it.
const patience = 2 * time.Minute

var (
	root   = testkit.Must(filepath.Abs("../.."))
	deploy = filepath.Join(root, "deploy")
	binDir string
)

func TestMain(m *testing.M) {
	binDir = testkit.Must(os.MkdirTemp("", "rollcall-deploy-"))
	build := exec.Command("go", "build", "-buildvcs=false", "-o", binDir, "./cmd/...")
	build.Dir = root
	status := 1
	if out, err := build.CombinedOutput(); err != nil {
		fmt.Fprintf(os.Stderr, "%v: %v\n%s", build, err, out)
	} else {
		os.Setenv("PATH", binDir+":"+os.Getenv("PATH"))
		status = m.Run()
	}
	os.RemoveAll(binDir)
	os.Exit(status)
}

// sourceDirs are the folders of this module that the programs are built from. Reading them makes a change to the
// product invalidate a cached result.
var sourceDirs = sync.OnceValue(func() []string {
	list := exec.Command("go", "list", "-buildvcs=false", "-deps", "-f", "{{if and .Module .Module.Main}}{{.Dir}}{{end}}", "./cmd/...")
	list.Dir = root
	dirs := strings.FieldsFunc(string(testkit.Must(list.Output())), func(r rune) bool { return r == '\n' })
	for _, dir := range dirs {
		testkit.Must(os.ReadDir(dir))
	}
	return dirs
})

// A process runs until it is stopped, or its test ends.
type process struct {
	t      *testing.T
	cmd    *exec.Cmd
	output string
	done   chan struct{}
}

func start(t *testing.T, dir string, args ...string) *process {
	t.Helper()
	sourceDirs()
	out := testkit.Must(os.CreateTemp(binDir, "output-"))
	defer out.Close()
	ctx, kill := context.WithCancel(context.Background())
	p := &process{t, exec.CommandContext(ctx, args[0], args[1:]...), out.Name(), make(chan struct{})}
	p.cmd.Dir, p.cmd.Stdout, p.cmd.Stderr = dir, out, out
	t.Cleanup(kill)
	check(t, p.cmd.Start())
	go func() {
		defer close(p.done)
		_ = p.cmd.Wait() // The status is in ProcessState.
	}()
	t.Cleanup(func() {
		kill()
		<-p.done
		if t.Failed() && !p.cmd.ProcessState.Success() {
			t.Logf("%v\nhad said:\n%s", p.cmd, p.said())
		}
	})
	return p
}

func (p *process) said() string { return read(p.t, p.output) }

// exits waits for the process, and ends the test unless it has this status and has said each phrase.
func (p *process) exits(status int, phrases ...string) string {
	p.t.Helper()
	select {
	case <-p.done:
	case <-time.After(patience):
		p.t.Fatalf("%v\ndid not end within %v", p.cmd, patience)
	}
	said := p.said()
	if got := p.cmd.ProcessState.ExitCode(); got != status {
		p.t.Fatalf("%v\nexited with %d, want %d:\n%s", p.cmd, got, status, said)
	}
	for _, phrase := range phrases {
		if !strings.Contains(said, phrase) {
			p.t.Fatalf("%v\ndid not say %q:\n%s", p.cmd, phrase, said)
		}
	}
	return said
}

func (p *process) stop() {
	p.t.Helper()
	check(p.t, p.cmd.Process.Signal(syscall.SIGTERM))
	p.exits(0)
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited %v in vain until %s", patience, what)
		}
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, path ...string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	check(t, err)
	return string(data)
}

func readYAML[T any](t *testing.T, path ...string) (value T) {
	t.Helper()
	check(t, yaml.Unmarshal([]byte(read(t, path...)), &value))
	return value
}

func write(t *testing.T, path, text string) {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	check(t, os.WriteFile(path, []byte(text), 0o644))
}

func edit(t *testing.T, path, from, to string) {
	t.Helper()
	text := read(t, path)
	if !strings.Contains(text, from) {
		t.Fatalf("%s does not hold %q", path, from)
	}
	write(t, path, strings.ReplaceAll(text, from, to))
}

// files returns those under deploy/ that match the patterns, each of which must match some.
func files(t *testing.T, patterns ...string) (paths []string) {
	t.Helper()
	for _, pattern := range patterns {
		found := testkit.Must(filepath.Glob(filepath.Join(deploy, pattern)))
		if len(found) == 0 {
			t.Fatalf("nothing in deploy/ matches %s", pattern)
		}
		paths = append(paths, found...)
	}
	return paths
}
