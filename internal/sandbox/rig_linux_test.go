package sandbox_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rollcall-log/rollcall/internal/sandbox"
	"github.com/rollcall-log/rollcall/internal/sandbox/sandboxtest"
)

// everyCall is the most that any grant can name.
var everyCall = []string{"@write", "@spawn", "@network"}

func newExecutor(t testing.TB, p sandbox.Protected) *sandbox.Executor {
	t.Helper()
	sandboxtest.Need(t)
	e := must(sandbox.New(p))
	t.Cleanup(e.Close)
	return e
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func tool(g sandbox.Grant, deed ...any) sandbox.Command {
	c := sandbox.Command{Program: must(os.Executable()), Args: []string{"tool"}, Grant: g}
	for _, word := range deed {
		c.Args = append(c.Args, fmt.Sprint(word))
	}
	return c
}

// outcome is what the tool printed, or why it was stopped.
func outcome(t testing.TB, e *sandbox.Executor, c sandbox.Command) string {
	t.Helper()
	r, err := e.Run(t.Context(), c, nil)
	switch {
	case err != nil:
		t.Fatalf("%v: %v", c.Args, err)
	case r.Stop != "":
		return strings.TrimSpace(fmt.Sprint("stopped: ", r.Stop, " ", r.Syscall))
	case r.Err() != nil:
		t.Fatalf("%v: %v\n%s", c.Args, r.Err(), r.Stderr)
	}
	return string(r.Stdout)
}

func expect(t *testing.T, e *sandbox.Executor, want string, c sandbox.Command) {
	t.Helper()
	if got := outcome(t, e, c); got != want {
		t.Errorf("%v with %+v: got %q, want %q", c.Args, c.Grant, got, want)
	}
}

func expectError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got error %v, want one with %q", err, want)
	}
}

// tree makes a directory with these files, each holding "original", and returns a function that gives paths in it.
func tree(t *testing.T, files ...string) func(name string) string {
	root := must(filepath.EvalSymlinks(t.TempDir()))
	at := func(name string) string { return filepath.Join(root, name) }
	for _, name := range files {
		check(os.MkdirAll(filepath.Dir(at(name)), 0o700))
		check(os.WriteFile(at(name), []byte("original"), 0o700))
	}
	return at
}

type listener interface {
	net.Listener
	SetDeadline(time.Time) error
}

func listen(t *testing.T, network, address string) listener {
	l := must(net.Listen(network, address))
	t.Cleanup(func() { l.Close() })
	return l.(listener)
}

func portOf(l listener) uint16 { return uint16(l.Addr().(*net.TCPAddr).Port) }

// reached says whether a connection is waiting. On loopback, one that was made is there at once.
func reached(l listener) bool {
	check(l.SetDeadline(time.Now().Add(100 * time.Millisecond)))
	conn, err := l.Accept()
	if err == nil {
		conn.Close()
	}
	return err == nil
}

// A sleeper is a process that does the deed "wait".
type sleeper struct {
	pid, parent int
	home        string
}

func hearSleeper(r io.Reader) (s sleeper) {
	must(fmt.Sscan(must(bufio.NewReader(r).ReadString('\n')), &s.pid, &s.parent, &s.home))
	return s
}

func exists(pid int) bool { return unix.Kill(pid, 0) == nil }

// watchEnd returns a function that says whether a process has ended, waiting for that a while.
func watchEnd(t *testing.T, pid int) func() bool {
	fd := must(unix.PidfdOpen(pid, 0))
	t.Cleanup(func() { unix.Close(fd) })
	return func() bool {
		for {
			if n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 30_000); err != unix.EINTR { //nolint:errorlint // Not wrapped.
				return n == 1
			}
		}
	}
}

// playGuard runs a tool with a child until it is killed. It prints the child's line, and then the tool's warden.
func playGuard() error {
	e := must(sandbox.New(sandbox.Protected{}))
	p := must(e.Start(context.Background(), tool(sandbox.Grant{Syscalls: everyCall}, "orphan")))
	s := hearSleeper(p.Stdout)
	fmt.Println(s.pid, parentOf(s.parent), s.home)
	return second(p.Wait())
}

func parentOf(pid int) (parent int) {
	_, rest, _ := strings.Cut(string(must(os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)))), "PPid:")
	must(fmt.Sscan(rest, &parent))
	return parent
}
