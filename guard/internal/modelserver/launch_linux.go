package modelserver

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const confinedPath = "/usr/local/bin:/usr/bin:/bin"

func launch(c Config, at place, files []sealedFile) (*process, error) {
	p := &process{done: make(chan struct{})}
	cmd := exec.Command(c.Launcher, at.model, at.socket, c.Name)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = at.home, &p.output, &p.output, time.Second
	for _, f := range files {
		cmd.ExtraFiles = append(cmd.ExtraFiles, f.File)
	}
	// In a group of its own, the server outlives a Ctrl-C while the guard drains.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	path := os.Getenv("PATH")
	if c.User != 0 {
		path = confinedPath
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: uint32(c.User), Gid: uint32(c.User)}
		if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
			return nil, fmt.Errorf("close the guard's memory to other processes: %w", err)
		}
	}
	cmd.Env = []string{"PATH=" + path, "HOME=" + at.home, "TMPDIR=" + at.home}
	p.kill = func() { _ = cmd.Process.Kill() } // It fails only if the process has ended.

	started := make(chan error)
	go func() {
		// The death signal and the ban on new privileges both belong to the thread. It is never unlocked, so it
		// lasts as long as the server and runs nothing else.
		runtime.LockOSThread()
		err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
		if err == nil {
			err = cmd.Start()
		}
		if started <- err; err == nil {
			p.state = reap(cmd)
			close(p.done)
		}
	}()
	if err := <-started; err != nil {
		return nil, fmt.Errorf("%w; install the launcher there as a program that anyone may run, with LF line ends if it is a script", err)
	}
	return p, nil
}

// reap waits for the launcher, and kills what it left behind while its id cannot yet be reused.
func reap(cmd *exec.Cmd) (state string) {
	for errors.Is(unix.Waitid(unix.P_PID, cmd.Process.Pid, new(unix.Siginfo), unix.WEXITED|unix.WNOWAIT, nil), unix.EINTR) {
		continue
	}
	_ = unix.Kill(-cmd.Process.Pid, unix.SIGKILL)
	_ = cmd.Wait() // Its state says the same.
	return cmd.ProcessState.String()
}
