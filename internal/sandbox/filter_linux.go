package sandbox

import (
	"slices"
	"strings"
	"sync"
	"unsafe"

	seccomp "github.com/elastic/go-seccomp-bpf"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

const (
	allow  = seccomp.ActionAllow
	forbid = seccomp.ActionUserNotify
)

func failWith(errno unix.Errno) seccomp.Action { return seccomp.ActionErrno | seccomp.Action(errno) }

// A condition holds if the low half of an argument is among values, or has any bit of anyBit.
// The kernel ignores the high half of every argument that is tested so.
type condition struct {
	argument uint32
	values   []uint32
	anyBit   uint32
	high     bool // test the high half instead
}

func is(argument uint32, values ...uint32) condition {
	return condition{argument: argument, values: values}
}
func has(argument, anyBit uint32) condition { return condition{argument: argument, anyBit: anyBit} }

// A clause applies if all its conditions hold. The first that applies decides a call, and if none does it is forbidden.
type clause struct {
	action     seccomp.Action
	conditions []condition
}

func when(action seccomp.Action, conditions ...condition) clause { return clause{action, conditions} }

// declinedSyscalls fail without stopping the tool: honest runtimes try them unasked, and carry on without them.
var declinedSyscalls = map[unix.Errno]string{
	// A filter cannot read clone3's arguments, and io_uring would bypass it.
	unix.ENOSYS: `clone3 io_uring_setup pidfd_open pidfd_send_signal memfd_create inotify_init inotify_init1
		sched_getattr mbind set_mempolicy`,
	unix.EOPNOTSUPP: `getxattr lgetxattr fgetxattr listxattr llistxattr flistxattr
		setxattr lsetxattr fsetxattr removexattr lremovexattr fremovexattr`,
	// Landlock does not rule on a file's mode, owner or times.
	unix.EPERM: `chmod fchmod fchmodat fchmodat2 chown fchown lchown fchownat utime utimes futimesat
		sched_setaffinity setpriority mlock mlock2 munlock`,
}

const (
	namespaceFlags = unix.CLONE_NEWNS | unix.CLONE_NEWCGROUP | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC |
		unix.CLONE_NEWUSER | unix.CLONE_NEWPID | unix.CLONE_NEWNET
	// x/sys lacks these requests. They are the same on amd64 and arm64.
	fionbio, fionclex, fioclex = 0x5421, 0x5450, 0x5451
)

// policyFor gives the clauses of each call that is not simply forbidden.
func policyFor(granted []string) map[string][]clause {
	policy := map[string][]clause{}
	for errno, names := range declinedSyscalls {
		for name := range strings.FieldsSeq(names) {
			policy[name] = []clause{when(failWith(errno))}
		}
	}
	for _, name := range slices.Concat(basicSyscalls, granted) {
		policy[name] = []clause{when(allow)}
	}

	policy["clone"] = []clause{when(forbid, has(0, namespaceFlags|unix.CLONE_PARENT)), when(allow, has(0, unix.CLONE_THREAD))}
	if policy["fork"] != nil || policy["vfork"] != nil {
		policy["clone"] = append(policy["clone"], when(allow))
	}
	// Another process of the same user, such as the guard, would accept new limits.
	policy["prlimit64"] = []clause{when(allow, is(0, 0))}
	// Shared anonymous memory is in no process's count.
	policy["mmap"] = []clause{when(failWith(unix.ENOMEM), has(3, unix.MAP_SHARED), has(3, unix.MAP_ANONYMOUS)), when(allow)}
	policy["ioctl"] = []clause{when(allow, is(1, unix.TIOCINQ, fionbio, fioclex, fionclex)), when(failWith(unix.ENOTTY))}
	// A lease would make the guard wait to open a file.
	policy["fcntl"] = []clause{when(failWith(unix.EINVAL), is(1, unix.F_SETLEASE)), when(allow)}
	policy["prctl"] = []clause{
		when(allow, is(0, unix.PR_SET_NAME, unix.PR_GET_NAME, unix.PR_SET_VMA, unix.PR_CAPBSET_READ, unix.PR_GET_NO_NEW_PRIVS)),
		when(failWith(unix.EINVAL)),
	}
	if policy["utimensat"] != nil {
		noPath := []condition{is(1, 0), {argument: 1, values: []uint32{0}, high: true}}
		policy["utimensat"] = []clause{when(allow, noPath...), when(failWith(unix.EPERM))}
	}
	addSocketPolicy(policy)
	return policy
}

// addSocketPolicy leaves only what Landlock rules on, which is connect on plain TCP, and pairs that stay paired.
func addSocketPolicy(policy map[string][]clause) {
	ofType := func(kind uint32) condition {
		return is(1, kind, kind|unix.SOCK_CLOEXEC, kind|unix.SOCK_NONBLOCK, kind|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK)
	}
	unsupported, local, internet := failWith(unix.EAFNOSUPPORT), is(0, unix.AF_UNIX), is(0, unix.AF_INET, unix.AF_INET6)

	// The C library tries a Unix socket for every user name, and netlink and UDP for every host name.
	socket := []clause{when(unsupported, local)}
	if policy["socket"] != nil {
		socket = append(socket,
			when(allow, internet, ofType(unix.SOCK_STREAM), is(2, 0, unix.IPPROTO_TCP)),
			when(unsupported, internet, ofType(unix.SOCK_DGRAM)),
			when(unsupported, internet, is(2, unix.IPPROTO_MPTCP)),
			when(unsupported, is(0, unix.AF_NETLINK)))
		// Go binds to learn whether there is IPv6. Landlock grants no port to bind to.
		policy["bind"] = []clause{when(failWith(unix.EACCES))}
	}
	policy["socket"] = socket
	// One end of a datagram pair could send to any named socket.
	policy["socketpair"] = []clause{when(allow, local, ofType(unix.SOCK_STREAM)), when(allow, local, ofType(unix.SOCK_SEQPACKET))}
	// TCP Fast Open connects without connect.
	for name, flags := range map[string]uint32{"sendto": 3, "sendmsg": 2, "sendmmsg": 3} {
		policy[name] = []clause{when(forbid, has(flags, unix.MSG_FASTOPEN)), when(allow)}
	}
}

// basicFilter is that of a tool that is granted no further calls.
var basicFilter = sync.OnceValues(func() ([]unix.SockFilter, error) { return compileFilter(nil) })

func compileFilter(granted []string) ([]unix.SockFilter, error) {
	program, err := assemble(policyFor(granted))
	if err != nil {
		return nil, err
	}
	raw, err := bpf.Assemble(program)
	filter := make([]unix.SockFilter, len(raw))
	for i, r := range raw {
		filter[i] = unix.SockFilter{Code: r.Op, Jt: r.Jt, Jf: r.Jf, K: r.K}
	}
	return filter, err
}

// filterThread installs the filter on the calling thread, and returns the descriptor that hears of forbidden calls.
func filterThread(granted []string) (listener int, err error) {
	filter, err := basicFilter()
	if slices.ContainsFunc(granted, func(name string) bool { return !slices.Contains(basicSyscalls, name) }) {
		filter, err = compileFilter(granted)
	}
	if err != nil {
		return 0, err
	}
	fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER,
		unix.SECCOMP_FILTER_FLAG_NEW_LISTENER|unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV,
		uintptr(unsafe.Pointer(&unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]})))
	if errno != 0 {
		return 0, errno
	}
	return int(fd), nil
}
