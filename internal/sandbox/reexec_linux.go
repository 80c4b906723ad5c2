package sandbox

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	// self stays this very program even if its file is replaced.
	self         = "/proc/self/exe"
	wardenName   = "rollcall-warden"
	launcherName = "rollcall-launcher"
)

// The descriptors of a warden. A launcher has the tool's streams as its own, and the first of these.
const (
	ordersFD = iota + 3
	reportsFD
	stdinFD
	stdoutFD
	stderrFD
)

var initCalled bool

// Init must be the first call of main, or of TestMain, in a program that makes an [Executor]. In the processes that
// the executor starts, it does their work and never returns.
func Init() {
	initCalled = true
	if len(os.Args) != 1 {
		return
	}
	if role := map[string]func(){wardenName: runWarden, launcherName: runLauncher}[os.Args[0]]; role != nil {
		runtime.LockOSThread() // Confinement and the death signal belong to a thread.
		role()
		syscall.Exit(0) // Not os.Exit, which may write coverage data or wait for the race detector.
	}
}

func startWarden() (*warden, error) {
	if !initCalled {
		return nil, errors.New("this program does not call sandbox.Init at its start")
	}
	var ours, theirs []*os.File
	defer func() { closeAll(theirs...) }()
	for fd := ordersFD; fd <= stderrFD; fd++ {
		our, their, err := os.Pipe()
		if err != nil {
			closeAll(ours...)
			return nil, fmt.Errorf("start a tool's warden: %w", err)
		}
		if fd == ordersFD || fd == stdinFD {
			our, their = their, our
		}
		ours, theirs = append(ours, our), append(theirs, their)
	}
	// In a session of its own, a tool has no terminal, and outlives a Ctrl-C while the guard drains.
	cmd := &exec.Cmd{Path: self, Args: []string{wardenName}, Env: []string{"GOMAXPROCS=1"}, Dir: "/", ExtraFiles: theirs,
		SysProcAttr: &syscall.SysProcAttr{Setsid: true}}
	if err := cmd.Start(); err != nil {
		closeAll(ours...)
		return nil, fmt.Errorf("start a tool's warden: %w", err)
	}
	return &warden{cmd, ours[0], planSender(ours[0]), ours[1], ours[2], ours[3], ours[4]}, nil
}

// killGroup kills a tool and all its children, none of which can leave the group.
func killGroup(group int) {
	if group > 1 {
		_ = unix.Kill(-group, unix.SIGKILL) // It fails only if none is left.
	}
}

// retry repeats a system call that a signal interrupts.
func retry(call func() error) error {
	for {
		if err := call(); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}
