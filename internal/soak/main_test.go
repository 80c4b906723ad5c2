//go:build services && linux

package soak

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/rollcall-log/rollcall/internal/testkit"
)

const (
	// patience bounds every wait. Only a failing test comes near it.
	patience = 2 * time.Minute
	// programsVariable names the folder of the built programs, so that a test in a namespace finds them too.
	programsVariable = "ROLLCALL_SOAK_PROGRAMS"
)

func TestMain(m *testing.M) {
	if os.Getenv(programsVariable) == "" {
		dir := testkit.Must(os.MkdirTemp("", "rollcall-soak-"))
		defer os.RemoveAll(dir)
		if said, err := exec.Command("go", "build", "-buildvcs=false", "-o", dir, "../../cmd/...").CombinedOutput(); err != nil {
			panic(fmt.Sprintf("the programs do not build: %v\n%s", err, said))
		}
		os.Setenv(programsVariable, dir)
	}
	m.Run()
}

func program(name string) string { return filepath.Join(os.Getenv(programsVariable), name) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
