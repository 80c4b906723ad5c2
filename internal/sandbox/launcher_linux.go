package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	maxDescriptors = 1024
	maxStack       = 8 << 20
	// dataSlack is for what runtimes map and never touch, such as their threads' stacks.
	dataSlack = 1 << 30
)

// runLauncher sends the warden one byte with the filter's listener, and then hangs up by becoming the tool.
// If it cannot, it sends the reason.
func runLauncher() {
	// When memory runs out, the kernel should pick the tool and not the guard. The limits hold without this.
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("1000"), 0)
	warden := os.NewFile(ordersFD, "warden")
	rehearse()
	p, err := receivePlan(warden)
	if err != nil {
		return
	}
	if err := launch(p); err != nil {
		_, _ = warden.WriteString(err.Error()) // If the warden has gone, nobody is left to tell.
	}
}

// rehearse does once, while the launcher is a spare, what a new process does slowly. It changes nothing.
func rehearse() {
	places, _ := boundary{TempDir: "/"}.open(Command{})
	if ruleset, _, err := newRuleset(places, nil); err == nil {
		unix.Close(ruleset)
	}
	places.close()
	_ = environment(plan{})
	_, _ = basicFilter()
	runtime.GC() // The tool's turn then reuses this memory.
}

func launch(p plan) error {
	c := p.Command
	granted, err := expandSyscalls(c.Grant.Syscalls)
	if err != nil {
		return err
	}
	places, err := p.Boundary.open(c)
	if err != nil {
		return err
	}
	home, _, err := openPlace(p.Home, writeRights)
	if err != nil {
		return err
	}
	places = append(places, home)
	defer places.close()
	if err := os.Chdir(cmp.Or(c.Dir, p.Home)); err != nil {
		return fmt.Errorf("the tool's working directory: %w", err)
	}
	if err := dropPrivileges(); err != nil {
		return fmt.Errorf("drop privileges: %w", err)
	}
	if err := restrictThread(places, c.Grant.Ports); err != nil {
		return fmt.Errorf("apply Landlock: %w", err)
	}
	listener, err := filterThread(granted)
	if errors.Is(err, unix.EBUSY) {
		return fmt.Errorf("%w: the guard's container already listens for system calls with seccomp; run it in one that does not", ErrUnsupported)
	} else if err != nil {
		return fmt.Errorf("apply seccomp: %w", err)
	}
	if err := unix.Sendmsg(ordersFD, []byte{0}, unix.UnixRights(listener), nil, 0); err != nil {
		return err
	}
	if err := setLimits(c.Limits); err != nil {
		return fmt.Errorf("set limits: %w", err)
	}
	if err := unix.CloseRange(ordersFD, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC); err != nil {
		return fmt.Errorf("close descriptors: %w", err)
	}
	if c.Program == "" {
		return nil
	}
	return explainExec(c.Program, syscall.Exec(c.Program, append([]string{c.Program}, c.Args...), environment(p)))
}

// dropPrivileges leaves even root with no capability, and no way to regain one by running a program.
func dropPrivileges() error {
	var none [2]unix.CapUserData
	return errors.Join(
		unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0),
		unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0]),
		unix.Prctl(unix.PR_SET_PDEATHSIG, uintptr(unix.SIGKILL), 0, 0, 0))
}

// setLimits bounds what one process can take between two of the warden's counts.
func setLimits(l Limits) error {
	for resource, limit := range map[int]int64{
		unix.RLIMIT_DATA: l.Memory + dataSlack, unix.RLIMIT_STACK: maxStack, unix.RLIMIT_FSIZE: l.Memory,
		unix.RLIMIT_NOFILE: maxDescriptors, unix.RLIMIT_CORE: 0, unix.RLIMIT_MEMLOCK: 0, unix.RLIMIT_SIGPENDING: 1024,
	} {
		var current unix.Rlimit
		if err := unix.Prlimit(0, resource, nil, &current); err != nil {
			return err
		}
		bound := min(uint64(limit), current.Max)
		if err := unix.Prlimit(0, resource, &unix.Rlimit{Cur: bound, Max: bound}, nil); err != nil {
			return err
		}
	}
	return nil
}

// environment lets the command's variables replace the defaults.
func environment(p plan) []string {
	defaults := []string{"PATH=/usr/local/bin:/usr/bin:/bin", "LANG=C.UTF-8", "HOME=" + p.Home, "TMPDIR=" + p.Home}
	return (&exec.Cmd{Env: append(defaults, p.Command.Env...)}).Environ()
}

func explainExec(program string, err error) error {
	hint := ""
	switch {
	case errors.Is(err, unix.EACCES):
		hint = "; make it executable, and if it is a script, let the grant execute its interpreter"
	case errors.Is(err, unix.ENOENT):
		hint = "; its interpreter is missing, or it is a script with CRLF line ends"
	case errors.Is(err, unix.ENOEXEC):
		hint = "; it must be built for this machine, or start with #! and no byte order mark"
	}
	return fmt.Errorf("run %q: %w%s", program, err, hint)
}
