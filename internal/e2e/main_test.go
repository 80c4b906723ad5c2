package e2e

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/rollcall-log/rollcall/internal/sandbox"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

const root = "../.."

var (
	binDir string
	// sourceDirs are the folders of this module that the programs are built from.
	sourceDirs []string
)

func TestMain(m *testing.M) {
	sandbox.Init()
	// The tests mostly wait for grace periods, so more of them fit than there are cores. -parallel overrides this.
	_ = flag.Set("test.parallel", "8")
	binDir = testkit.Must(os.MkdirTemp("", "rollcall-e2e-"))
	status := 1
	if err := build(); err != nil {
		fmt.Fprintln(os.Stderr, err)
	} else {
		status = m.Run()
	}
	os.RemoveAll(binDir)
	os.Exit(status)
}

func build() (err error) {
	if _, err := goTool("build", "-buildvcs=false", "-o", binDir, "./cmd/..."); err != nil {
		return err
	}
	sourceDirs, err = goTool("list", "-buildvcs=false", "-deps", "-f", "{{if and .Module .Module.Main}}{{.Dir}}{{end}}", "./cmd/...")
	return err
}

// goTool runs the go command in the module's root, and returns the lines that it printed.
func goTool(args ...string) ([]string, error) {
	var stderr strings.Builder
	cmd := exec.Command("go", args...)
	cmd.Dir, cmd.Stderr = root, &stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%v: %w\n%s", cmd, err, &stderr)
	}
	return strings.FieldsFunc(string(out), func(r rune) bool { return r == '\n' }), nil
}

// watchSources makes a change to the product invalidate a cached result. The go command notices the files that
// a running test opens, but not those that TestMain or a child process does.
var watchSources = sync.OnceFunc(func() {
	testkit.Must(os.ReadFile(filepath.Join(root, "go.mod")))
	for _, dir := range sourceDirs {
		testkit.Must(os.ReadDir(dir))
	}
})

func program(name string) string {
	watchSources()
	return filepath.Join(binDir, name)
}

func TestNoStorageEngineInVerifierOrGuard(t *testing.T) {
	t.Parallel()
	watchSources()
	// The rollcall command has every engine, which shows that they would be noticed.
	for pkg, want := range map[string]bool{"./verify": false, "./cmd/rollcall-guard": false, "./cmd/rollcall": true} {
		deps, err := goTool("list", "-buildvcs=false", "-deps", pkg)
		if err != nil {
			t.Fatal(err)
		}
		for _, engine := range []string{"cockroachdb/pebble", "tessera/storage", "sigstore/", "go-openapi/", "aws-sdk-go", "go-sql-driver", "jackc/pgx", "google/trillian"} {
			if got := strings.Contains(strings.Join(deps, "\n"), engine); got != want {
				t.Errorf("%s depends on %s: %v, want %v", pkg, engine, got, want)
			}
		}
		// The guard obtains evidence, and leaves judging it to others.
		for _, verifier := range []string{"go-cose", "go-sev-guest", "go-tdx-guest"} {
			if got := strings.Contains(strings.Join(deps, "\n"), verifier); got != (pkg != "./cmd/rollcall-guard") {
				t.Errorf("%s depends on %s: %v", pkg, verifier, got)
			}
		}
	}
}
