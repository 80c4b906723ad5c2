// Package sandbox runs an agent's local tools under seccomp and Landlock.
//
// Each tool takes two more runs of this program, which [Init] recognises:
//
//	guard ── warden ── launcher, which confines itself and becomes the tool ── the tool's children
//
// The warden is not confined. The kernel suspends a forbidden system call and tells the warden, which kills the tool
// and reports the call. It also counts memory and threads, and cleans up when the tool ends or the guard dies.
package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"time"
)

// A Command is a tool and all that it may do.
type Command struct {
	Program string // an absolute path
	Args    []string
	Env     []string // NAME=value; besides these it gets only PATH, LANG, HOME and TMPDIR
	Dir     string   // the working directory; by default a private one, which is also HOME and TMPDIR
	Grant   Grant
	Limits  Limits
}

// A Grant is what a tool gets besides its own program, the shared libraries, its private directory, and the system
// calls that it takes to compute and to read. A path is absolute, and names a file or a whole directory.
type Grant struct {
	Syscalls []string // names, or the sets @write, @spawn and @network
	Read     []string
	Write    []string // may be read too
	Execute  []string // may be read too
	Ports    []uint16 // TCP ports that it may connect to, on any host
}

// Limits bound a tool and its children together. Zero means the default.
type Limits struct {
	Time    time.Duration // for [Executor.Run]; whoever uses [Executor.Start] times each call
	Memory  int64         // bytes resident; also the size of the largest file
	Output  int64         // bytes of standard output: in all for Run, in one line for Start
	Threads int           // in all its processes
}

// The limits of a tool that states none.
const (
	defaultTime    = 30 * time.Second
	defaultMemory  = 512 << 20
	defaultOutput  = 1 << 20
	defaultThreads = 256
)

// orDefault fills in the limits that are zero.
func (l Limits) orDefault() Limits {
	return Limits{cmp.Or(l.Time, defaultTime), cmp.Or(l.Memory, defaultMemory), cmp.Or(l.Output, defaultOutput), cmp.Or(l.Threads, defaultThreads)}
}

// Protected is what no grant may reach, besides /proc, /sys, devices, Unix sockets and vsock, which none ever does.
type Protected struct {
	Paths []string // keys, configuration, weights, the spool; they need not exist yet
	Ports []uint16 // of the model, and of any listener that is not for the public
}

// A Stop is the executor's reason for killing a tool.
type Stop string

// The reasons.
const (
	StopSyscall  Stop = "syscall"
	StopTime     Stop = "time"
	StopMemory   Stop = "memory"
	StopOutput   Stop = "output"
	StopThreads  Stop = "threads"
	StopCanceled Stop = "canceled"
)

// A Result is how a tool ended.
type Result struct {
	Stop     Stop   // empty if it ended by itself
	Syscall  string // with StopSyscall: the forbidden call, which never ran
	ExitCode int    // -1 if a signal ended it
	Signal   string // as in SIGSEGV
	Stdout   []byte // from Run only
	Stderr   []byte // its last 4 KiB; it may quote the tool's input, so keep it out of diagnostics
}

// Err returns nil if the tool ended by itself with status 0, and else says how it ended. It quotes no output.
func (r Result) Err() error {
	switch {
	case r.Stop == StopSyscall:
		return fmt.Errorf("the kernel stopped the tool at the forbidden system call %s", r.Syscall)
	case r.Stop == StopCanceled:
		return errors.New("the tool was told to stop")
	case r.Stop != "":
		return fmt.Errorf("the tool was stopped at its %s limit", r.Stop)
	case r.Signal != "":
		return fmt.Errorf("the tool was killed by %s", r.Signal)
	case r.ExitCode != 0:
		return fmt.Errorf("the tool exited with status %d", r.ExitCode)
	}
	return nil
}

// ErrUnsupported is wrapped by the error of a system that lacks a protection.
var ErrUnsupported = errors.New("local tools cannot be confined here")
