//go:build !linux

package sandbox

import (
	"fmt"
	"runtime"
)

// Init does nothing on this system.
func Init() {}

// Probe refuses this system.
func Probe() error {
	return fmt.Errorf("%w: %s has neither seccomp nor Landlock; run the guard on Linux 6.12 or later, or use only remote tools", ErrUnsupported, runtime.GOOS)
}

func newBoundary(Protected) (boundary, error) { return boundary{}, Probe() }

func (boundary) check([]Command) error { return Probe() }

func startWarden() (*warden, error) { return nil, Probe() }

func killGroup(int) {}
