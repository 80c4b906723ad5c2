package sandbox_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rollcall-log/rollcall/internal/sandbox"
)

// The test program is also the tool. It does one deed, and prints "ok" or the error number that it met.
func TestMain(m *testing.M) {
	sandbox.Init()
	if len(os.Args) < 3 || os.Args[1] != "tool" {
		m.Run()
		return
	}
	err := do(os.Args[2], append(os.Args[3:], "", ""))
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		fmt.Print(unix.ErrnoName(errno))
	} else if err != nil {
		fmt.Print(err)
	} else {
		fmt.Print("ok")
	}
	syscall.Exit(0)
}

func do(deed string, args []string) error {
	name, other := args[0], args[1]
	n, _ := strconv.Atoi(name)
	loopback := &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: n}
	switch deed {
	case "nothing":
	case "echo":
		return second(io.Copy(os.Stdout, os.Stdin))
	case "env":
		fmt.Println(strings.Join(os.Environ(), "\n"))
	case "print":
		fmt.Print(name)
	case "exit":
		fmt.Fprint(os.Stderr, strings.Repeat("x", 1<<20), "last words")
		syscall.Exit(n)
	case "kill-self":
		return unix.Kill(os.Getpid(), unix.SIGKILL)
	case "wait":
		fmt.Println(os.Getpid(), os.Getppid(), os.Getenv("HOME"))
		time.Sleep(time.Hour)
	case "descriptors":
		for fd := 3; fd < 1024; fd++ {
			// The runtime's own are closed on exec, and an inherited one is not.
			if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err == nil && flags&unix.FD_CLOEXEC == 0 {
				return fmt.Errorf("inherited %d", fd)
			}
		}
	case "capabilities":
		var sets [2]unix.CapUserData
		if err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0]); err != nil || sets != [2]unix.CapUserData{} {
			return fmt.Errorf("has %v: %w", sets, err)
		}

	case "read":
		return second(os.ReadFile(name))
	case "list":
		return second(os.ReadDir(name))
	case "write":
		return os.WriteFile(name, []byte("changed"), 0o600)
	case "truncate":
		return os.Truncate(name, 0)
	case "remove":
		return os.Remove(name)
	case "rename":
		return os.Rename(name, other)
	case "link":
		return os.Link(name, other)
	case "symlink":
		return os.Symlink(name, other)
	case "chmod":
		return os.Chmod(name, 0o777)
	case "backdate":
		return os.Chtimes(name, time.Unix(1, 0), time.Unix(1, 0))
	case "ioctl":
		fd, _ := unix.Open(name, unix.O_RDONLY, 0)
		const blockSizeRequest = 2 // FIGETBSZ, which Landlock leaves alone
		return second(unix.IoctlGetInt(fd, blockSizeRequest))
	case "litter":
		fmt.Println(os.Getenv("HOME"))
		return errors.Join(os.Mkdir("closed", 0o300), os.WriteFile("closed/file", nil, 0))

	case "dial":
		return second(net.Dial("tcp", "127.0.0.1:"+name))
	case "dial-udp":
		return second(net.Dial("udp", "127.0.0.1:"+name))
	case "dial-unix":
		return second(net.Dial("unix", name))
	case "listen":
		return second(net.Listen("tcp", "127.0.0.1:0"))
	case "multipath":
		return second(unix.Socket(unix.AF_INET, unix.SOCK_STREAM, unix.IPPROTO_MPTCP))
	case "fast-open":
		fd, _ := unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0)
		return unix.Sendto(fd, []byte("hello"), unix.MSG_FASTOPEN, loopback)
	case "reuse-pair":
		pair, _ := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
		unix.Close(pair[1])
		return unix.Connect(pair[0], &unix.SockaddrUnix{Name: name})

	case "signal":
		return unix.Kill(n, unix.SIGTERM)
	case "signal-warden":
		return unix.Kill(os.Getppid(), unix.SIGKILL)
	case "trace":
		return unix.PtraceSeize(n)
	case "peek":
		return second(unix.ProcessVMReadv(n, nil, nil, 0))
	case "limit":
		return unix.Prlimit(n, unix.RLIMIT_NOFILE, &unix.Rlimit{}, nil)
	case "syscall":
		var a [4]uintptr
		for i, text := range strings.Fields(other) {
			value, _ := strconv.Atoi(text)
			a[i] = uintptr(value)
		}
		if _, _, errno := unix.Syscall6(uintptr(n), a[0], a[1], a[2], a[3], 0, 0); errno != 0 {
			return errno
		}

	case "eat", "eat-and-wait":
		block, err := unix.Mmap(-1, 0, n<<20, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
		for i := 0; i < len(block); i += 4096 {
			block[i] = 1
		}
		if err == nil && deed == "eat-and-wait" {
			time.Sleep(time.Hour)
		}
		return err
	case "share":
		return second(unix.Mmap(-1, 0, 4096, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_ANONYMOUS))
	case "grow-file":
		return errors.Join(os.WriteFile("big", nil, 0o600), os.Truncate("big", int64(n)<<20))
	case "threads":
		for range n {
			go func() { runtime.LockOSThread(); time.Sleep(time.Hour) }()
		}
		time.Sleep(time.Hour)
	case "flood":
		for {
			fmt.Print(strings.Repeat("x", 1000))
		}
	case "serve":
		for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
			words := append(strings.Fields(lines.Text()), "", "")
			fmt.Println(do(words[0], words[1:]))
		}

	case "run":
		return exec.Command(name).Run()
	case "become":
		return syscall.Exec(os.Args[0], []string{os.Args[0], "tool", "nothing"}, nil)
	case "child":
		c := child(args)
		c.Stdout = os.Stdout
		_ = c.Run() // A parent that hides its child's fate.
		syscall.Exit(0)
	case "children":
		for range n {
			if err := child(args[1:]).Start(); err != nil {
				return err
			}
		}
		time.Sleep(time.Hour)
	case "orphan":
		c := child([]string{"wait"})
		c.Stdout = os.Stdout
		if err := c.Start(); err != nil {
			return err
		}
		return second(io.Copy(io.Discard, os.Stdin))

	case "guard":
		return playGuard()
	default:
		return errors.New("no such deed")
	}
	return nil
}

func second[T any](_ T, err error) error { return err }

func child(args []string) *exec.Cmd {
	return exec.Command(os.Args[0], append([]string{"tool"}, args...)...)
}
