package sandboxtest

import (
	"runtime"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A Lack is one way for a system to fall short.
type Lack struct {
	// Reason is part of the error that names it.
	Reason string

	missingCall uint32
	flags       uintptr
}

// The lacks. InListeningContainer has a supervisor that takes the one seccomp listener that a process may have.
var (
	NoLandlock           = Lack{"lacks Landlock", unix.SYS_LANDLOCK_CREATE_RULESET, 0}
	NoSeccomp            = Lack{"lacks seccomp", unix.SYS_SECCOMP, 0}
	InListeningContainer = Lack{"already listens", ^uint32(0), unix.SECCOMP_FILTER_FLAG_NEW_LISTENER}
)

// Do calls f on a thread that has the lack, as do the processes that f starts.
func (l Lack) Do(t testing.TB, f func()) {
	t.Helper()
	Need(t)
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		func() {
			var err error
			defer func() { done <- err }()
			if err = l.impose(); err == nil {
				f()
			}
		}()
		select {} // The thread's end would send a death signal to whatever other tests have started from it.
	}()
	if err := <-done; err != nil {
		t.Fatal(err)
	}
}

func (l Lack) impose() error {
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: l.missingCall, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	program := &unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, l.flags, uintptr(unsafe.Pointer(program))); errno != 0 {
		return errno
	}
	return nil
}
