package sandbox

import (
	"errors"
	"fmt"
	"unsafe"

	"github.com/elastic/go-seccomp-bpf/arch"
	"golang.org/x/sys/unix"
)

// A heldCall is a system call that the kernel has suspended: its struct seccomp_notif.
type heldCall struct {
	id     uint64
	_, _   uint32 // pid, flags
	number int32
	arch   uint32
	_      [7]uint64 // instruction pointer, arguments
}

// receiveCall reports heard as false if a signal has withdrawn the call, which then did not run.
func receiveCall(listener int) (call heldCall, heard bool, err error) {
	err = ioctl(listener, unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&call))
	if errors.Is(err, unix.ENOENT) {
		return call, false, nil
	}
	return call, err == nil, err
}

func (c heldCall) permit(listener int) error {
	response := struct { // struct seccomp_notif_resp
		id    uint64
		_     int64
		_     int32
		flags uint32
	}{id: c.id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}
	return ioctl(listener, unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&response))
}

// name marks a call through another ABI, as in i386:socket, and gives an unknown one by its number.
func (c heldCall) name() string {
	native, _ := arch.GetInfo("")
	number := int(c.number)
	for _, abi := range []*arch.Info{arch.X86_64, arch.X32, arch.I386, arch.AARCH64, arch.ARM} {
		name, known := abi.SyscallNumbers[number^abi.SeccompMask]
		switch {
		case !known || uint32(abi.ID) != c.arch:
		case abi == native:
			return name
		default:
			return abi.Name + ":" + name
		}
	}
	return fmt.Sprintf("syscall_%d", uint32(c.number))
}

func ioctl(fd int, request uintptr, argument unsafe.Pointer) error {
	return retry(func() error {
		if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), request, uintptr(argument)); errno != 0 {
			return errno
		}
		return nil
	})
}
