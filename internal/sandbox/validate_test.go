package sandbox

import (
	"slices"
	"strings"
	"testing"
)

func TestValidate(t *testing.T) {
	granting := func(g Grant) Command { return Command{Program: "/bin/tool", Grant: g} }
	read := func(name string) Command { return granting(Grant{Read: []string{name}}) }
	write := func(name string) Command { return granting(Grant{Write: []string{name}}) }
	call := func(name string) Command { return granting(Grant{Syscalls: []string{name}}) }
	for _, c := range []struct {
		command Command
		want    string // empty if it is valid
	}{
		{read("/srv/docs/"), ""}, {read("/etc/ssl"), ""}, {read("/devices"), ""}, {write("/dev/null"), ""}, {write("/usrdata"), ""},
		{call("@network"), ""}, {call("openat"), ""}, {call("unlink"), ""},
		{read("/"), "would open /proc"},
		{read("/proc/self"), "would open /proc"},
		{read("/dev/nsm"), "would open /dev"},
		{write("/sys/kernel/config/tsm"), "would open /sys"},
		{read("/srv/../proc"), `write "/proc"`},
		{read("//proc"), `write "/proc"`},
		{read("~/docs"), "absolute"},
		{read("/" + strings.Repeat("a", 4094)), ""},
		{read("/" + strings.Repeat("a", 4095)), "longer"},
		{write("/usr/local/share"), "could change"},
		{write("/etc"), "could change"},
		{call("ptrace"), "cannot be granted"},
		{call("io_uring_setup"), "cannot be granted"},
		{call("Socket"), "lower case"},
		{call("network"), "@network"},
		{granting(Grant{Ports: []uint16{0}}), "port 0"},
		{granting(Grant{Read: slices.Repeat([]string{"/srv"}, 257)}), "more than 256"},
		{Command{}, "absolute"},
		{Command{Program: "/bin/tool", Dir: "docs"}, "working directory"},
		{Command{Program: "/bin/tool", Args: []string{"a\x00b"}}, "NUL"},
		{Command{Program: "/bin/tool", Args: []string{strings.Repeat("a", 64<<10-1)}}, ""},
		{Command{Program: "/bin/tool", Args: []string{strings.Repeat("a", 64<<10)}}, "64 KiB"},
		{Command{Program: "/bin/tool", Env: []string{"TOKEN"}}, "NAME=value"},
		{Command{Program: "/bin/tool", Limits: Limits{Time: -1}}, "negative"},
		{Command{Program: "/bin/tool", Limits: Limits{Memory: 512}}, "512 bytes"},
		{Command{Program: "/bin/tool", Limits: Limits{Output: 1 << 40}}, "output limit"},
	} {
		if err := c.command.Validate(); (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.200v: got %v, want %q", c.command, err, c.want)
		}
	}
}

func TestExpandSyscalls(t *testing.T) {
	got, err := expandSyscalls([]string{"socket", "read", "@network", "clone3"})
	if want := []string{"connect", "fork", "socket"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
}
