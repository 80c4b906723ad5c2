package sandbox

import (
	"errors"
	"slices"
	"strings"
	"testing"
)

func TestKernels(t *testing.T) {
	for k, want := range map[kernel]string{
		{"amd64", true, 6, signalErratum}:   "",
		{"arm64", true, 11, 7}:              "",
		{"amd64", true, 6, 1}:               "ABI 6, cannot confine signals",
		{"amd64", true, 5, 7}:               "ABI 5, cannot confine signals",
		{"amd64", true, 3, 0}:               "cannot confine TCP ports or signals",
		{"amd64", true, 2, 0}:               "cannot confine truncation, TCP ports or signals",
		{"amd64", false, 0, 0}:              "CONFIG_SECCOMP_FILTER); the kernel lacks Landlock",
		{"riscv64", true, 6, signalErratum}: "no seccomp filter for riscv64",
	} {
		if err := k.judge(); errors.Is(err, ErrUnsupported) == (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", k, err, want)
		}
	}
}

func TestKernelMounts(t *testing.T) {
	got := kernelMounts(`/dev/vda / ext4 rw 0 0
proc /proc proc rw 0 0
cgroup2 /sys/fs/cgroup cgroup2 rw 0 0
proc /srv/old\040root/proc proc rw 0 0
udev /host/dev devtmpfs rw 0 0
tmpfs /run tmpfs rw 0 0
`)
	if want := []string{"/srv/old root/proc", "/host/dev"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
