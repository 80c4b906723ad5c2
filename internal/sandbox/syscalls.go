package sandbox

import (
	"fmt"
	"slices"
	"strings"

	"github.com/elastic/go-seccomp-bpf/arch"
)

// The names cover amd64 and arm64. One that a processor lacks means nothing there.

// basicSyscalls touch only the tool's own process, its descriptors, and paths that Landlock rules on.
var basicSyscalls = strings.Fields(`
	read readv pread64 preadv preadv2 write writev pwrite64 pwritev pwritev2 lseek sendfile splice tee copy_file_range
	open openat openat2 close close_range dup dup2 dup3 fcntl ioctl pipe pipe2 fadvise64 readahead fsync fdatasync
	stat lstat fstat newfstatat statx statfs fstatfs access faccessat faccessat2 readlink readlinkat getdents getdents64
	getcwd chdir fchdir umask
	socketpair sendto sendmsg sendmmsg recvfrom recvmsg recvmmsg shutdown getsockname getpeername getsockopt setsockopt
	poll ppoll select pselect6 epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait epoll_pwait2 eventfd eventfd2
	brk mmap munmap mremap mprotect madvise mincore msync membarrier mseal map_shadow_stack
	pkey_alloc pkey_free pkey_mprotect get_mempolicy
	clone futex futex_waitv set_robust_list set_tid_address rseq arch_prctl prctl exit exit_group wait4 waitid
	sched_yield sched_getaffinity sched_getparam sched_getscheduler sched_get_priority_min sched_get_priority_max getcpu
	rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending rt_sigsuspend rt_sigtimedwait sigaltstack signalfd signalfd4
	kill tkill tgkill pause restart_syscall
	clock_gettime clock_getres clock_nanosleep nanosleep gettimeofday time times alarm getitimer setitimer
	timer_create timer_settime timer_gettime timer_getoverrun timer_delete timerfd_create timerfd_settime timerfd_gettime
	getpid gettid getppid getpgrp getpgid getsid getuid geteuid getresuid getgid getegid getresgid getgroups capget
	getrlimit setrlimit prlimit64 getrusage getpriority getrandom uname sysinfo`)

// syscallSets hold every call that can be granted.
var syscallSets = map[string][]string{
	"@write": strings.Fields(`creat mkdir mkdirat rmdir unlink unlinkat rename renameat renameat2 link linkat
		truncate ftruncate fallocate flock utimensat`),
	"@spawn":   {"fork", "vfork", "execve", "execveat"},
	"@network": {"socket", "connect"},
}

// expandSyscalls returns the calls that names add to the basic ones, sorted. It refuses a call that is unknown, or
// that no tool may have.
func expandSyscalls(names []string) ([]string, error) {
	var calls []string
	for _, name := range names {
		switch {
		case syscallSets[name] != nil:
			calls = append(calls, syscallSets[name]...)
		case name == "clone" || name == "clone3":
			calls = append(calls, "fork") // Threads are basic, so a process is all that these could add.
		case isGrantable(name):
			calls = append(calls, name)
		case slices.Contains(basicSyscalls, name):
		case isSyscall(name):
			return nil, fmt.Errorf("the system call %s cannot be granted: only those of @write, @spawn and @network are known to keep a tool from the guard", name)
		default:
			return nil, fmt.Errorf("%q is not a system call; give its Linux name in lower case, or @write, @spawn or @network", name)
		}
	}
	slices.Sort(calls)
	return slices.Compact(calls), nil
}

func isGrantable(name string) bool {
	for _, set := range syscallSets {
		if slices.Contains(set, name) {
			return true
		}
	}
	return false
}

func isSyscall(name string) bool {
	_, onAMD64 := arch.X86_64.SyscallNames[name]
	_, onARM64 := arch.AARCH64.SyscallNames[name]
	return onAMD64 || onARM64
}
