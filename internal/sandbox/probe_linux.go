package sandbox

import (
	"fmt"
	"runtime"
	"strings"
	"unsafe"

	ll "github.com/landlock-lsm/go-landlock/landlock/syscall"
	"golang.org/x/sys/unix"
)

// signalErratum is the bit of Landlock's fix for signals between the threads of a process.
const signalErratum = 1 << 1

// Probe returns an error that wraps [ErrUnsupported] and names each protection that this kernel lacks. The executor
// needs them all: there is no weaker mode.
func Probe() error {
	k := kernel{processor: runtime.GOARCH}
	action := uint32(unix.SECCOMP_RET_USER_NOTIF)
	_, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_GET_ACTION_AVAIL, 0, uintptr(unsafe.Pointer(&action)))
	k.seccomp = errno == 0
	if abi, err := ll.LandlockGetABIVersion(); err == nil {
		k.landlock = abi
	}
	if errata, err := ll.LandlockGetErrata(); err == nil {
		k.errata = errata
	}
	return k.judge()
}

type kernel struct {
	processor        string
	seccomp          bool
	landlock, errata int
}

func (k kernel) judge() error {
	var lacks []string
	if k.processor != "amd64" && k.processor != "arm64" {
		lacks = append(lacks, fmt.Sprintf("there is no seccomp filter for %s (use amd64 or arm64)", k.processor))
	}
	if !k.seccomp {
		lacks = append(lacks, "the kernel lacks seccomp filters with notification (build it with CONFIG_SECCOMP_FILTER)")
	}
	const upgrade = "the kernel's Landlock, ABI %d, cannot confine %s (use a current Linux 6.12, or 6.15 or later)"
	switch {
	case k.landlock < 1:
		lacks = append(lacks, "the kernel lacks Landlock (build it with CONFIG_SECURITY_LANDLOCK, add landlock to its lsm= list, and let any container make Landlock's system calls)")
	case k.landlock < 3:
		lacks = append(lacks, fmt.Sprintf(upgrade, k.landlock, "truncation, TCP ports or signals"))
	case k.landlock < 4:
		lacks = append(lacks, fmt.Sprintf(upgrade, k.landlock, "TCP ports or signals"))
	case k.landlock < 6 || k.errata&signalErratum == 0:
		lacks = append(lacks, fmt.Sprintf(upgrade, k.landlock, "signals"))
	}
	if lacks == nil {
		return nil
	}
	return fmt.Errorf("%w: %s", ErrUnsupported, strings.Join(lacks, "; "))
}
