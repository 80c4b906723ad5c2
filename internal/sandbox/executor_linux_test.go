package sandbox_test

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rollcall-log/rollcall/internal/sandbox"
	"github.com/rollcall-log/rollcall/internal/sandbox/sandboxtest"
)

func TestInputOutputAndStatus(t *testing.T) {
	e := newExecutor(t, sandbox.Protected{})
	input := bytes.Repeat([]byte("\x00\xff\r\n"), 100_000)
	if r := must(e.Run(t.Context(), tool(sandbox.Grant{}, "echo"), input)); r.Err() != nil || string(r.Stdout) != string(input)+"ok" {
		t.Errorf("echo gave %d bytes and %v", len(r.Stdout), r.Err())
	}
	r := must(e.Run(t.Context(), tool(sandbox.Grant{}, "exit", 7), input))
	if r.ExitCode != 7 || r.Stop != "" || len(r.Stderr) != 4096 || !bytes.HasSuffix(r.Stderr, []byte("last words")) {
		t.Errorf("exit 7 gave %v and %d bytes of standard error", r.Err(), len(r.Stderr))
	}
	expectError(t, must(e.Run(t.Context(), tool(sandbox.Grant{}, "kill-self"), nil)).Err(), "killed by SIGKILL")
	expect(t, e, "$(a) `b` \xff;ok", tool(sandbox.Grant{}, "print", "$(a) `b` \xff;"))

	at := tree(t, "docs/a")
	c := tool(sandbox.Grant{Read: []string{at("docs")}}, "read", "a")
	c.Dir = at("docs")
	expect(t, e, "ok", c)
	c.Dir = at("missing")
	expectError(t, second(e.Run(t.Context(), c, nil)), "working directory")
}

func TestLimits(t *testing.T) {
	e := newExecutor(t, sandbox.Protected{})
	for _, c := range []struct {
		want   string
		limits sandbox.Limits
		deed   []any
	}{
		{"stopped: time", sandbox.Limits{Time: 100 * time.Millisecond}, []any{"wait"}},
		{"stopped: time", sandbox.Limits{Time: time.Nanosecond}, []any{"wait"}},
		{"stopped: output", sandbox.Limits{}, []any{"flood"}},
		{"123ok", sandbox.Limits{Output: 5}, []any{"print", "123"}},
		{"stopped: output", sandbox.Limits{Output: 5}, []any{"print", "1234"}},
		{"ok", sandbox.Limits{Memory: 96 << 20}, []any{"eat", 40}},
		{"stopped: memory", sandbox.Limits{Memory: 96 << 20}, []any{"eat-and-wait", 100}},
		{"stopped: memory", sandbox.Limits{Memory: 96 << 20}, []any{"children", 3, "eat-and-wait", 40}},
		{"ENOMEM", sandbox.Limits{Memory: 96 << 20}, []any{"eat", 1200}},
		{"ENOMEM", sandbox.Limits{}, []any{"share"}},
		{"ok", sandbox.Limits{Memory: 96 << 20}, []any{"grow-file", 96}},
		{"EFBIG", sandbox.Limits{Memory: 96 << 20}, []any{"grow-file", 97}},
		{"ok", sandbox.Limits{}, []any{"syscall", unix.SYS_DUP3, "0 1023"}},
		{"EBADF", sandbox.Limits{}, []any{"syscall", unix.SYS_DUP3, "0 1024"}},
		{"stopped: threads", sandbox.Limits{Threads: 20}, []any{"threads", 30}},
		{"stopped: threads", sandbox.Limits{Threads: 20}, []any{"children", 20, "wait"}},
	} {
		command := tool(sandbox.Grant{Syscalls: everyCall}, c.deed...)
		command.Limits = c.limits
		expect(t, e, c.want, command)
	}
	alone := tool(sandbox.Grant{}, "eat-and-wait", 100)
	alone.Limits.Memory = 96 << 20
	expect(t, e, "stopped: memory", alone)
}

// The Go runtime starts threads as it likes, so a shell plays the tool here.
func TestLimitsOfAShell(t *testing.T) {
	e := newExecutor(t, sandbox.Protected{})
	shell := func(script string, limits sandbox.Limits) sandbox.Command {
		return sandbox.Command{Program: "/bin/sh", Args: []string{"-c", script}, Limits: limits,
			Grant: sandbox.Grant{Syscalls: everyCall, Execute: []string{"/bin/sleep"}}}
	}
	expect(t, e, "ok", shell("/bin/sleep 0.2 & /bin/sleep 0.2 && wait $! && printf ok", sandbox.Limits{Threads: 3}))
	expect(t, e, "stopped: threads", shell("/bin/sleep 600 & /bin/sleep 600; wait", sandbox.Limits{Threads: 2}))
	expect(t, e, "ok refused", shell("ulimit -s 8192 && printf ok; ulimit -s 8193 || printf ' refused'", sandbox.Limits{}))

	const limit = 200 * time.Millisecond
	began := time.Now()
	if expect(t, e, "stopped: time", shell("/bin/sleep 600", sandbox.Limits{Time: limit})); time.Since(began) < limit {
		t.Errorf("stopped after %v", time.Since(began))
	}
}

func TestAServerOutlivesCallsAndStopsAtAForbiddenOne(t *testing.T) {
	e := newExecutor(t, sandbox.Protected{})
	l := listen(t, "tcp", "127.0.0.1:0")
	c := tool(sandbox.Grant{}, "serve")
	c.Limits = sandbox.Limits{Time: time.Nanosecond, Output: 10}
	p := must(e.Start(t.Context(), c))
	defer p.Stdout.Close()
	replies := bufio.NewReader(p.Stdout)
	for range 100 {
		fmt.Fprintln(p.Stdin, "print 12345")
		if got := must(replies.ReadString('\n')); got != "12345<nil>\n" {
			t.Fatalf("got %q", got)
		}
	}
	fmt.Fprintln(p.Stdin, "dial", portOf(l))
	if rest := must(io.ReadAll(replies)); len(rest) > 0 || reached(l) {
		t.Errorf("the server went on, and said %q", rest)
	}
	<-p.Done()
	expectError(t, must(p.Stop()).Err(), "forbidden system call socket")

	p = must(e.Start(t.Context(), c))
	defer p.Stdout.Close()
	fmt.Fprintln(p.Stdin, "print 1\nprint 123456")
	text, err := io.ReadAll(p.Stdout)
	if expectError(t, err, "output limit"); !strings.HasPrefix(string(text), "1<nil>\n") || strings.Count(string(text), "\n") != 1 {
		t.Errorf("read %q", text)
	}
	expectError(t, must(p.Wait()).Err(), "output limit")
}

func expectGone(t *testing.T, s sleeper) {
	t.Helper()
	if _, err := os.Stat(s.home); exists(s.pid) || !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the child exists: %t; its directory: %v", exists(s.pid), err)
	}
}

func TestNothingIsLeftBehind(t *testing.T) {
	for name, c := range map[string]struct {
		end  func(*sandbox.Executor, *sandbox.Process, context.CancelFunc)
		want sandbox.Stop
	}{
		"exit":   {func(_ *sandbox.Executor, p *sandbox.Process, _ context.CancelFunc) { p.Stdin.Close() }, ""},
		"stop":   {func(_ *sandbox.Executor, p *sandbox.Process, _ context.CancelFunc) { must(p.Stop()) }, sandbox.StopCanceled},
		"cancel": {func(_ *sandbox.Executor, _ *sandbox.Process, cancel context.CancelFunc) { cancel() }, sandbox.StopCanceled},
		"close":  {func(e *sandbox.Executor, _ *sandbox.Process, _ context.CancelFunc) { e.Close() }, sandbox.StopCanceled},
	} {
		t.Run(name, func(t *testing.T) {
			e := newExecutor(t, sandbox.Protected{})
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			p := must(e.Start(ctx, tool(sandbox.Grant{Syscalls: everyCall}, "orphan")))
			defer p.Stdout.Close()
			s := hearSleeper(p.Stdout)
			c.end(e, p, cancel)
			if r := must(p.Wait()); r.Stop != c.want {
				t.Errorf("stop %q, want %q", r.Stop, c.want)
			}
			expectGone(t, s)
		})
	}
}

func TestAKilledGuardLeavesNothingBehind(t *testing.T) {
	sandboxtest.Need(t)
	guard := child([]string{"guard"})
	output := must(guard.StdoutPipe())
	check(guard.Start())
	s := hearSleeper(output)
	wardenEnded := watchEnd(t, s.parent)
	check(guard.Process.Kill())
	if err := guard.Wait(); err == nil || !wardenEnded() {
		t.Fatalf("the guard ended with %v, and its warden may not have", err)
	}
	expectGone(t, s)
}

func TestAKilledWardenTakesItsToolAlong(t *testing.T) {
	e := newExecutor(t, sandbox.Protected{})
	p := must(e.Start(t.Context(), tool(sandbox.Grant{Syscalls: everyCall}, "orphan")))
	defer p.Stdout.Close()
	s := hearSleeper(p.Stdout)
	defer os.Remove(s.home)
	childEnded := watchEnd(t, s.pid)
	check(unix.Kill(parentOf(s.parent), unix.SIGKILL))
	if expectError(t, second(p.Wait()), "without a report"); !childEnded() {
		t.Error("the tool's child lives on")
	}
}

// wardens lists the wardens that this process has started and not reaped.
func wardens() (pids []int) {
	for _, name := range must(filepath.Glob("/proc/[0-9]*/status")) {
		if status, _ := os.ReadFile(name); strings.Contains(string(status), fmt.Sprintf("\nPPid:\t%d\n", os.Getpid())) {
			pids = append(pids, must(strconv.Atoi(filepath.Base(filepath.Dir(name)))))
		}
	}
	return pids
}

func TestADeadSpareIsReplaced(t *testing.T) {
	e := newExecutor(t, sandbox.Protected{})
	spare := e.AwaitSpare()
	ended := watchEnd(t, spare)
	if check(unix.Kill(spare, unix.SIGKILL)); !ended() {
		t.Fatal("the spare lives on")
	}
	expect(t, e, "ok", tool(sandbox.Grant{}, "nothing"))
}

func TestManyAtOnceLeakNothing(t *testing.T) {
	newExecutor(t, sandbox.Protected{}).Close() // The runtime opens some descriptors on first use.
	before := len(must(os.ReadDir("/proc/self/fd")))
	e := newExecutor(t, sandbox.Protected{})
	var all sync.WaitGroup
	for i := range 8 {
		all.Go(func() {
			for j := range 4 {
				expect(t, e, fmt.Sprint(i*10+j, "ok"), tool(sandbox.Grant{}, "print", i*10+j))
				expect(t, e, "stopped: syscall mount", tool(sandbox.Grant{}, "syscall", unix.SYS_MOUNT))
				expectError(t, second(e.Run(t.Context(), sandbox.Command{Program: "/no/such/tool"}, nil)), "no such file")
			}
		})
	}
	all.Wait()
	e.Close()
	if after := len(must(os.ReadDir("/proc/self/fd"))); after > before || wardens() != nil {
		t.Errorf("%d descriptors became %d, and these wardens are left: %v", before, after, wardens())
	}
	expectError(t, second(e.Run(t.Context(), tool(sandbox.Grant{}, "nothing"), nil)), "closed")
}

func TestNothingStartsAfterTheContextEnds(t *testing.T) {
	e := newExecutor(t, sandbox.Protected{})
	ctx, cancel := context.WithDeadline(t.Context(), time.Unix(0, 0))
	defer cancel()
	expectError(t, second(e.Run(ctx, tool(sandbox.Grant{}, "nothing"), nil)), "deadline")
	expectError(t, second(e.Start(ctx, tool(sandbox.Grant{}, "nothing"))), "deadline")
}

func TestAClosedDirectoryIsRemoved(t *testing.T) {
	e := newExecutor(t, sandbox.Protected{})
	home, status, _ := strings.Cut(outcome(t, e, tool(sandbox.Grant{Syscalls: everyCall}, "litter")), "\n")
	if _, err := os.Stat(home); status != "ok" || !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the tool said %q; its directory: %v", status, err)
	}
}

var lacks = []sandboxtest.Lack{sandboxtest.NoLandlock, sandboxtest.NoSeccomp, sandboxtest.InListeningContainer}

func TestAMissingProtectionIsNamed(t *testing.T) {
	for _, lack := range lacks {
		var err error
		lack.Do(t, func() { err = sandbox.Trial() })
		if !errors.Is(err, sandbox.ErrUnsupported) {
			t.Fatalf("%s: got %v", lack.Reason, err)
		}
		for _, other := range lacks {
			if strings.Contains(err.Error(), other.Reason) != (other == lack) {
				t.Errorf("got %q, want only %q", err, lack.Reason)
			}
		}
	}
}

func TestTheseTestsSkipWithoutAProtection(t *testing.T) {
	for _, lack := range lacks {
		var output []byte
		var err error
		lack.Do(t, func() {
			output, err = exec.Command(os.Args[0], "-test.v", "-test.skip=MeansItsPolicy").CombinedOutput()
		})
		if err != nil || !bytes.Contains(output, []byte("--- SKIP: TestFiles")) || !bytes.Contains(output, []byte(lack.Reason)) {
			t.Errorf("%s: %v\n%s", lack.Reason, err, output)
		}
	}
}

// Root and other users are confined by different means, so root runs the tests as both.
func TestAsAnotherUser(t *testing.T) {
	if sandboxtest.Need(t); os.Geteuid() != 0 {
		t.Skip("the other tests already run without root")
	}
	const nobody = 65534
	dir := must(os.MkdirTemp("", "sandbox"))
	defer os.RemoveAll(dir)
	check(os.WriteFile(dir+"/test", must(os.ReadFile(must(os.Executable()))), 0o755))
	if err := os.Chown(dir, nobody, nobody); err != nil {
		t.Skip("there is no other user:", err)
	}
	cmd := exec.Command(dir+"/test", "-test.run=Files|Network|OutOfReach|LeftBehind|ClosedDirectory|Limits")
	cmd.Dir, cmd.Env = dir, []string{"TMPDIR=" + dir}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, output)
	}
}

// BenchmarkStart runs /bin/true to its end: unconfined, confined after a pause as when a model thinks between two
// calls, and confined with no spare warden.
func BenchmarkStart(b *testing.B) {
	e := newExecutor(b, sandbox.Protected{})
	confined := func() { check(must(e.Run(b.Context(), sandbox.Command{Program: "/bin/true"}, nil)).Err()) }
	pause := func() { time.Sleep(50 * time.Millisecond) }
	for _, c := range []struct {
		name        string
		before, run func()
	}{
		{"unconfined", pause, func() { must(exec.Command("/bin/true").Output()) }},
		{"spare", pause, confined},
		{"cold", func() { pause(); e.DismissSpare() }, confined},
	} {
		b.Run(c.name, func(b *testing.B) {
			var times []time.Duration
			for b.Loop() {
				b.StopTimer()
				c.before()
				b.StartTimer()
				start := time.Now()
				c.run()
				times = append(times, time.Since(start))
			}
			slices.Sort(times)
			b.ReportMetric(times[len(times)/2].Seconds()*1000, "median-ms")
			b.ReportMetric(times[len(times)*95/100].Seconds()*1000, "p95-ms")
		})
	}
}
