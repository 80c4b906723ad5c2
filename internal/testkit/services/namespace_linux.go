package services

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

const isolatedVariable = "ROLLCALL_TEST_ISOLATED"

// Isolated runs the body of a top-level test in a process of its own, whose network namespace has only loopback.
func Isolated(t *testing.T, body func(*testing.T)) {
	t.Helper()
	if enter(t) {
		body(t)
		return
	}
	output := runAgain(t, "-test.v", "-test.run="+only(t))
	if !strings.Contains(output, "--- PASS: "+t.Name()+" ") {
		t.Fatalf("in its namespace, the test did not pass:\n%s", output)
	}
	t.Logf("in its namespace:\n%s", output)
}

// IsolatedFigure is like [Isolated] for one round of a top-level benchmark, and returns what was measured.
func IsolatedFigure(b *testing.B, measure func() float64) (figure float64) {
	b.Helper()
	const label = "measured in the namespace:"
	if enter(b) {
		figure = measure()
		fmt.Println(label, figure)
		return figure
	}
	output := runAgain(b, "-test.run=^$", "-test.bench="+only(b), "-test.benchtime=1x")
	_, number, _ := strings.Cut(output, label)
	if _, err := fmt.Sscan(number, &figure); err != nil {
		b.Fatalf("in its namespace, the benchmark gave no figure:\n%s", output)
	}
	return figure
}

func only(t testing.TB) string { return "^" + regexp.QuoteMeta(t.Name()) + "$" }

// enter reports whether this is the process that runAgain started, and if so makes its network usable.
func enter(t testing.TB) bool {
	t.Helper()
	if os.Getenv(isolatedVariable) != t.Name() {
		return false
	}
	needOnlyLoopback(t)
	raiseLoopback(t)
	return true
}

// runAgain runs this program in a new namespace, and returns its output if it succeeds.
func runAgain(t testing.TB, flags ...string) string {
	t.Helper()
	self, err := os.Executable()
	check(t, err)
	cmd := exec.Command(self, flags...)
	cmd.Env = append(os.Environ(), isolatedVariable+"="+t.Name())
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	if uid, gid := os.Geteuid(), os.Getegid(); uid != 0 {
		// The user stays who they are, since PostgreSQL refuses root.
		cmd.SysProcAttr = &syscall.SysProcAttr{
			Cloneflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWUSER, AmbientCaps: []uintptr{unix.CAP_NET_ADMIN},
			UidMappings: []syscall.SysProcIDMap{{ContainerID: uid, HostID: uid, Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{ContainerID: gid, HostID: gid, Size: 1}},
		}
	}
	endWithParent(cmd, syscall.SIGKILL)
	output, err := cmd.CombinedOutput()
	switch {
	case cmd.ProcessState == nil:
		t.Fatalf("this test needs a network namespace, and the machine refuses one: %v", err)
	case err != nil:
		t.Fatalf("in its namespace, the test did not pass: %v\n%s", err, output)
	}
	return string(output)
}

func raiseLoopback(t testing.TB) {
	t.Helper()
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	check(t, err)
	defer unix.Close(socket)
	request, err := unix.NewIfreq("lo")
	check(t, err)
	request.SetUint16(unix.IFF_UP)
	check(t, unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request))
}
