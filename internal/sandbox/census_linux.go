package sandbox

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

const censusInterval = 50 * time.Millisecond

// A census counts a tool's memory and threads. Cgroups would do that exactly, but a guard cannot count on having one.
type census struct {
	leader   int
	mayFork  bool
	limits   Limits
	pageSize int64
}

func newCensus(leader int, c Command) *census {
	granted, _ := expandSyscalls(c.Grant.Syscalls) // The launcher has accepted them.
	return &census{leader, slices.Contains(granted, "fork") || slices.Contains(granted, "vfork"), c.Limits, int64(os.Getpagesize())}
}

// take returns the limit that the tool is over, if any. It also reaps the orphans that have ended.
func (c *census) take() (Stop, error) {
	members, err := c.members()
	if err != nil {
		return "", fmt.Errorf("count the tool's processes: %w", err)
	}
	var memory int64
	var threads int
	for _, pid := range members {
		if pid != c.leader {
			if reaped, _ := unix.Wait4(pid, nil, unix.WNOHANG|unix.WALL, nil); reaped == pid {
				continue
			}
		}
		tasks := fmt.Sprintf("/proc/%d/task/", pid)
		ids, _ := numberedEntries(tasks) // It may have ended since.
		if threads += len(ids); threads > c.limits.Threads {
			return StopThreads, nil
		}
		if memory += anonymousPages(tasks, ids) * c.pageSize; memory > c.limits.Memory {
			return StopMemory, nil
		}
	}
	return "", nil
}

func (c *census) members() ([]int, error) {
	if !c.mayFork {
		return []int{c.leader}, nil
	}
	all, err := numberedEntries("/proc")
	return slices.DeleteFunc(all, func(pid int) bool {
		group, err := unix.Getpgid(pid)
		return err != nil || group != c.leader
	}), err
}

// anonymousPages asks each thread in turn, since a first thread that has exited shows no memory.
func anonymousPages(tasks string, ids []int) int64 {
	for _, id := range ids {
		var size, resident, fileBacked int64
		text, _ := os.ReadFile(tasks + strconv.Itoa(id) + "/statm")
		if _, err := fmt.Sscan(string(text), &size, &resident, &fileBacked); err == nil && size > 0 {
			return resident - fileBacked
		}
	}
	return 0
}

func numberedEntries(dir string) (numbers []int, err error) {
	f, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	names, err := f.Readdirnames(0)
	for _, name := range names {
		if n, err := strconv.Atoi(name); err == nil {
			numbers = append(numbers, n)
		}
	}
	return numbers, err
}
