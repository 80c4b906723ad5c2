//go:build services && linux

package soak

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"
)

const (
	insideVariable = "ROLLCALL_SOAK_NAMESPACE"
	// diskSize is a limit. Only what is written takes memory.
	diskSize = 2 << 30
	noSpace  = "no space left on device"
)

// enterNamespace runs the test again in a user and mount namespace of its own, and then reports that it is done.
// Otherwise the caller goes on, and may mount unless there is a refusal.
func enterNamespace(t *testing.T) (done bool, refusal error) {
	if os.Getenv(insideVariable) != "" {
		dir := t.TempDir()
		return false, errors.Join(syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=4096"), syscall.Unmount(dir, 0))
	}
	self, err := os.Executable()
	check(t, err)
	cmd := exec.Command(self, "-test.v", "-test.run=^"+t.Name()+"$", fmt.Sprint("-kills=", *kills), fmt.Sprint("-seed=", *seed))
	cmd.Env = append(os.Environ(), insideVariable+"=1")
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS, Pdeathsig: syscall.SIGKILL,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}},
	}
	var said output
	cmd.Stdout, cmd.Stderr = &said, &said
	if err := cmd.Start(); err != nil {
		return false, err
	}
	if err := cmd.Wait(); err != nil || !strings.Contains(said.String(), "--- PASS: "+t.Name()+" ") {
		t.Errorf("in its namespace, the test did not pass: %v", err)
	}
	t.Logf("in its namespace:\n%s", &said)
	return true, nil
}

// newDisk returns a folder, which is a file system of its own if the test may mount.
func (s *site) newDisk() string {
	dir := s.TempDir()
	if s.mayMount {
		check(s.T, syscall.Mount("tmpfs", dir, "tmpfs", 0, fmt.Sprint("size=", diskSize)))
		s.Cleanup(func() { check(s.T, syscall.Unmount(dir, syscall.MNT_DETACH)) })
	}
	return dir
}

func resize(dir string, size int64) error {
	return syscall.Mount("", dir, "", syscall.MS_REMOUNT, fmt.Sprint("size=", size))
}

// fill shrinks a party's disk until only some bytes are free, and lets the party fill the rest. It gives the room
// back once the party has complained and has had time to start again without any.
func (s *site) fill(p *party, free int64) {
	s.until(p.name+" serves", func() bool { return p.address() != "" })
	complaints := func() (n int) {
		for _, l := range p.lives {
			n += strings.Count(l.stderr.String(), noSpace)
		}
		return n
	}
	before := complaints()
	p.full, p.life.Load().starved = true, true
	shrink := func() bool {
		var disk syscall.Statfs_t
		check(s.T, syscall.Statfs(p.disk, &disk))
		// This fails if more has been written meanwhile. A size of 0 would be no limit.
		return resize(p.disk, max(1, int64(disk.Blocks-disk.Bfree)*disk.Bsize+free)) == nil
	}
	s.until("the disk of "+p.name+" shrinks", shrink)
	// A monitor writes into room that it has reserved, and may not notice until it starts again.
	last := time.Now()
	s.until(p.name+" runs out of room", func() bool {
		if time.Since(last) > time.Second && p.address() != "" {
			p.kill(0)
			free, last = 0, time.Now()
			shrink()
		}
		return complaints() > before
	})
	p.shortages++
	s.pause(500 * time.Millisecond)
	check(s.T, resize(p.disk, diskSize))
	p.full = false
}
