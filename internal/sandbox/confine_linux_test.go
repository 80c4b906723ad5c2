package sandbox_test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/rollcall-log/rollcall/internal/sandbox"
)

func TestFiles(t *testing.T) {
	e := newExecutor(t, sandbox.Protected{})
	at := tree(t, "key", "docs/a", "out/a", "out/b", "out/c", "out/sub/d", "single", "beside")
	check(os.Symlink(at("key"), at("docs/shortcut")))
	g := sandbox.Grant{Syscalls: everyCall, Read: []string{at("docs"), at("single")}, Write: []string{at("out")}}
	for _, c := range []struct {
		want string
		deed []any
	}{
		{"ok", []any{"read", at("docs/a")}},
		{"ok", []any{"list", at("docs")}},
		{"ok", []any{"read", at("single")}},
		{"ok", []any{"read", at("out/a")}},
		{"ok", []any{"write", at("out/new")}},
		{"ok", []any{"truncate", at("out/a")}},
		{"ok", []any{"remove", at("out/b")}},
		{"ok", []any{"rename", at("out/c"), at("out/sub/c")}},
		{"ok", []any{"write", "in-its-private-directory"}},
		{"EACCES", []any{"read", at("key")}},
		{"EACCES", []any{"child", "read", at("key")}},
		{"EACCES", []any{"read", at("beside")}},
		{"EACCES", []any{"read", at("docs") + "/../key"}},
		{"EACCES", []any{"read", at("docs/shortcut")}},
		{"EACCES", []any{"list", at(".")}},
		{"EACCES", []any{"write", at("key")}},
		{"EACCES", []any{"write", at("docs/a")}},
		{"EACCES", []any{"write", at("docs/new")}},
		{"EACCES", []any{"truncate", at("key")}},
		{"EACCES", []any{"remove", at("key")}},
		{"EACCES", []any{"rename", at("key"), at("out/key")}},
		{"EXDEV", []any{"link", at("key"), at("out/key")}},
		{"EXDEV", []any{"link", at("docs/a"), at("out/key")}},
		{"EACCES", []any{"run", at("docs/a")}},
		{"EACCES", []any{"run", at("out/sub/d")}},
		{"EPERM", []any{"chmod", at("key")}},
		{"EPERM", []any{"backdate", at("key")}},
		{"stopped: syscall symlinkat", []any{"symlink", at("key"), at("out/key")}},
	} {
		expect(t, e, c.want, tool(g, c.deed...))
	}
	for name, want := range map[string]string{"key": "original", "docs/a": "original", "out/new": "changed", "out/sub/c": "original"} {
		if got := string(must(os.ReadFile(at(name)))); got != want {
			t.Errorf("%s holds %q, want %q", name, got, want)
		}
	}
	g.Syscalls = nil
	expect(t, e, "stopped: syscall unlinkat", tool(g, "remove", at("out/new")))
}

// The attestation devices answer only to ioctl, so one that lay in a granted directory would still be of no use.
func TestDriverRequestsAreDeclined(t *testing.T) {
	e := newExecutor(t, sandbox.Protected{})
	file := tree(t, "a")("a")
	if got := string(must(child([]string{"ioctl", file}).Output())); got != "ok" {
		t.Skipf("the request fails here without confinement too, with %s", got)
	}
	expect(t, e, "ENOTTY", tool(sandbox.Grant{Syscalls: everyCall, Write: []string{file}}, "ioctl", file))
}

func TestNetwork(t *testing.T) {
	granted, model := listen(t, "tcp", "127.0.0.1:0"), listen(t, "tcp", "127.0.0.1:0")
	e := newExecutor(t, sandbox.Protected{Ports: []uint16{portOf(model)}})
	at := tree(t, "out/a")
	named, abstract := listen(t, "unix", at("out/s")), listen(t, "unix", "@"+at("abstract"))
	datagrams := must(net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	defer datagrams.Close()
	udpPort := uint16(datagrams.LocalAddr().(*net.UDPAddr).Port)
	g := sandbox.Grant{Syscalls: everyCall, Ports: []uint16{portOf(granted), udpPort}, Write: []string{at("out")}}

	expect(t, e, "ok", tool(g, "dial", portOf(granted)))
	if !reached(granted) {
		t.Error("the granted port was not reached")
	}
	expect(t, e, "stopped: syscall socket", tool(sandbox.Grant{Ports: g.Ports}, "dial", portOf(granted)))
	expect(t, e, "EACCES", tool(sandbox.Grant{Syscalls: everyCall}, "dial", portOf(granted)))
	expect(t, e, "EACCES", tool(g, "dial", portOf(model)))
	expect(t, e, "EACCES", tool(g, "child", "dial", portOf(model)))
	expect(t, e, "stopped: syscall sendto", tool(g, "fast-open", portOf(model)))
	expect(t, e, "EAFNOSUPPORT", tool(g, "multipath"))
	expect(t, e, "EAFNOSUPPORT", tool(g, "dial-udp", udpPort))
	expect(t, e, "EAFNOSUPPORT", tool(g, "dial-unix", named.Addr()))
	expect(t, e, "EAFNOSUPPORT", tool(g, "dial-unix", abstract.Addr()))
	expect(t, e, "EISCONN", tool(g, "reuse-pair", named.Addr()))
	expect(t, e, "EACCES", tool(g, "listen"))
	for _, l := range []listener{granted, model, named, abstract} {
		if reached(l) {
			t.Errorf("%s was reached", l.Addr())
		}
	}
}

func TestAnotherProcessIsOutOfReach(t *testing.T) {
	e := newExecutor(t, sandbox.Protected{})
	// The stand-in for a guard is a tool too: with the same user and no capabilities, only the confinement protects it.
	guard := must(e.Start(t.Context(), tool(sandbox.Grant{}, "wait")))
	s := hearSleeper(guard.Stdout)
	check(os.WriteFile(s.home+"/key", nil, 0o600))
	g := sandbox.Grant{Syscalls: everyCall}
	expect(t, e, "EPERM", tool(g, "signal", s.pid))
	expect(t, e, "EPERM", tool(g, "child", "signal", s.pid))
	expect(t, e, "EPERM", tool(g, "signal-warden"))
	expect(t, e, "stopped: syscall ptrace", tool(g, "trace", s.pid))
	expect(t, e, "stopped: syscall process_vm_readv", tool(g, "peek", s.pid))
	expect(t, e, "stopped: syscall prlimit64", tool(g, "limit", s.pid))
	expect(t, e, "EACCES", tool(g, "read", s.home+"/key"))
	for _, name := range []string{"mem", "environ", "cmdline", "fd/0", "cwd/key"} {
		expect(t, e, "EACCES", tool(g, "read", fmt.Sprintf("/proc/%d/%s", s.pid, name)))
	}
	if r := must(guard.Stop()); r.Stop != sandbox.StopCanceled {
		t.Errorf("the stand-in had ended: %v", r.Err())
	}
}

func TestForbiddenCallsAreNamed(t *testing.T) {
	e := newExecutor(t, sandbox.Protected{})
	type call struct {
		name      string
		number    int
		arguments []any // ones that would fail or do nothing, were the call to run
	}
	calls := []call{
		{"mount", unix.SYS_MOUNT, nil}, {"unshare", unix.SYS_UNSHARE, nil}, {"setns", unix.SYS_SETNS, []any{-1}},
		{"bpf", unix.SYS_BPF, []any{-1}}, {"keyctl", unix.SYS_KEYCTL, []any{-1}}, {"shmget", unix.SYS_SHMGET, nil},
		{"pidfd_getfd", unix.SYS_PIDFD_GETFD, []any{-1}}, {"io_uring_enter", unix.SYS_IO_URING_ENTER, []any{-1}},
		{"open_by_handle_at", unix.SYS_OPEN_BY_HANDLE_AT, []any{-1}}, {"mknodat", unix.SYS_MKNODAT, []any{-1}},
		{"seccomp", unix.SYS_SECCOMP, []any{-1}}, {"listen", unix.SYS_LISTEN, []any{-1}},
		{"setsid", unix.SYS_SETSID, nil}, {"setpgid", unix.SYS_SETPGID, nil},
		{"clone", unix.SYS_CLONE, []any{unix.CLONE_NEWUSER | unix.CLONE_FS}},
		{"socket", unix.SYS_SOCKET, []any{unix.AF_VSOCK, unix.SOCK_STREAM}},
		{"socket", unix.SYS_SOCKET, []any{unix.AF_INET, unix.SOCK_RAW, unix.IPPROTO_TCP}},
		{"socket", unix.SYS_SOCKET, []any{unix.AF_INET, unix.SOCK_STREAM, unix.IPPROTO_SCTP}},
		{"socketpair", unix.SYS_SOCKETPAIR, []any{unix.AF_UNIX, unix.SOCK_DGRAM}},
		{"syscall_9999", 9999, nil},
	}
	if runtime.GOARCH == "amd64" {
		calls = append(calls, call{"x32:getpid", 1<<30 | unix.SYS_GETPID, nil})
	}
	g := sandbox.Grant{Syscalls: everyCall}
	for _, c := range calls {
		expect(t, e, "stopped: syscall "+c.name, tool(g, "syscall", c.number, fmt.Sprint(c.arguments...)))
	}
	expect(t, e, "ok", tool(g, "syscall", unix.SYS_GETPID))
	expect(t, e, "ENOSYS", tool(g, "syscall", unix.SYS_IO_URING_SETUP))
	expect(t, e, "stopped: syscall mount", tool(g, "child", "syscall", unix.SYS_MOUNT))
	expect(t, e, "stopped: syscall mount", tool(g, "child", "child", "syscall", unix.SYS_MOUNT))
}

func TestSpawningNeedsAGrant(t *testing.T) {
	e := newExecutor(t, sandbox.Protected{})
	expect(t, e, "stopped: syscall clone", tool(sandbox.Grant{}, "child", "nothing"))
	expect(t, e, "stopped: syscall execve", tool(sandbox.Grant{}, "become"))
	expect(t, e, "stopped: syscall execve", tool(sandbox.Grant{Syscalls: []string{"clone"}}, "child", "nothing"))
	expect(t, e, "ok", tool(sandbox.Grant{Syscalls: []string{"execve"}}, "become"))
	expect(t, e, "ok", tool(sandbox.Grant{Syscalls: []string{"@spawn"}}, "child", "nothing"))
}

func TestAToolInheritsNothing(t *testing.T) {
	t.Setenv("ROLLCALL_TEST_SECRET", "hunter2")
	leaked := must(unix.Open(tree(t, "key")("key"), unix.O_RDONLY, 0))
	high := must(unix.FcntlInt(uintptr(leaked), unix.F_DUPFD, 500))
	defer unix.Close(leaked)
	defer unix.Close(high)
	if got := string(must(child([]string{"descriptors"}).Output())); got == "ok" {
		t.Fatal("a plain child inherits nothing either, so this test shows nothing")
	}
	e := newExecutor(t, sandbox.Protected{})
	expect(t, e, "ok", tool(sandbox.Grant{}, "descriptors"))
	expect(t, e, "ok", tool(sandbox.Grant{Syscalls: everyCall}, "child", "capabilities"))

	c := tool(sandbox.Grant{}, "env")
	c.Env = []string{"LANG=de_DE", "TOKEN=a=b"}
	env := outcome(t, e, c)
	_, home, _ := strings.Cut(strings.Fields(env)[1], "=")
	if want := fmt.Sprintf("PATH=/usr/local/bin:/usr/bin:/bin\nHOME=%s\nTMPDIR=%[1]s\nLANG=de_DE\nTOKEN=a=b\nok", home); env != want {
		t.Errorf("the environment is\n%s\nwant\n%s", env, want)
	}
}

func TestShellScripts(t *testing.T) {
	e := newExecutor(t, sandbox.Protected{})
	at := tree(t)
	script := func(text string, g sandbox.Grant) sandbox.Command {
		check(os.WriteFile(at("script"), []byte(text), 0o700))
		return sandbox.Command{Program: at("script"), Grant: g}
	}
	g := sandbox.Grant{Syscalls: []string{"@spawn", "@write"}, Execute: []string{"/bin", "/usr/bin"}}
	const pipeline = "#!/bin/sh\nmkdir d && printf 'b\\na\\n' >d/x && cp d/x y && touch y && ls -l >/dev/null && sort y | head -n 1\n"
	expect(t, e, "a\n", script(pipeline, g))
	expectError(t, second(e.Run(t.Context(), script(pipeline, sandbox.Grant{}), nil)), "let the grant execute its interpreter")
	expectError(t, second(e.Run(t.Context(), script("#!/bin/sh\r\ntrue\r\n", g), nil)), "CRLF")
	expectError(t, second(e.Run(t.Context(), script("\ufeff#!/bin/sh\ntrue\n", g), nil)), "byte order mark")
}

func TestInterpreters(t *testing.T) {
	e := newExecutor(t, sandbox.Protected{})
	for name, args := range map[string][]string{
		"python3": {"-c", "import asyncio, json; asyncio.run(asyncio.to_thread(print, json.loads('42')))"},
		"node":    {"-e", "require('fs').promises.writeFile('x', '42').then(() => console.log(fs.readFileSync('x', 'utf8')))"},
		"perl":    {"-le", "print 42"},
		"bash":    {"-c", "echo 42"},
	} {
		t.Run(name, func(t *testing.T) {
			program, err := exec.LookPath("/usr/bin/" + name)
			if err != nil {
				t.Skip(err)
			}
			c := sandbox.Command{Program: program, Args: args, Env: []string{"OPENSSL_CONF=/dev/null"}, Grant: sandbox.Grant{Read: []string{"/usr/share"}}}
			expect(t, e, "42\n", c)
		})
	}
}
