package sandbox

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
)

const (
	maxListLength  = 256
	maxPathLength  = 4095
	maxCommandSize = 64 << 10
	minMemory      = 1 << 20
	maxMemory      = 1 << 40
	maxOutput      = 1 << 30
)

var (
	// kernelTrees hold the guard's memory and the attestation devices.
	kernelTrees = []string{"/proc", "/sys", "/dev"}
	// systemTrees hold what the guard, the model's server and the tools run, or trust.
	systemTrees = []string{"/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc", "/boot"}
	// harmlessDevices are open to every tool.
	harmlessDevices = []string{"/dev/null", "/dev/zero", "/dev/random", "/dev/urandom"}
)

// Validate refuses a grant that is malformed, or unsafe on every machine. It reads no files and works on any system.
func (g Grant) Validate() error {
	if max(len(g.Syscalls), len(g.Read), len(g.Write), len(g.Execute), len(g.Ports)) > maxListLength {
		return fmt.Errorf("a list in a grant has more than %d items; name whole directories and sets", maxListLength)
	}
	if _, err := expandSyscalls(g.Syscalls); err != nil {
		return err
	}
	for _, name := range slices.Concat(g.Read, g.Write, g.Execute) {
		if err := validatePath(name); err != nil {
			return err
		}
		if tree, found := overlapping(kernelTrees, name); found && !slices.Contains(harmlessDevices, name) {
			return fmt.Errorf("%q would open %s, which leads to the guard's memory or devices; grant only the tool's own files", name, tree)
		}
	}
	for _, name := range g.Write {
		if tree, found := overlapping(systemTrees, name); found {
			return fmt.Errorf("writing to %q could change the programs and settings in %s; keep the tool's data elsewhere, as in /srv", name, tree)
		}
	}
	if slices.Contains(g.Ports, 0) {
		return errors.New("port 0 cannot be granted; name each port, from 1 to 65535")
	}
	return nil
}

// Validate refuses limits that are out of range.
func (l Limits) Validate() error {
	switch l = l.orDefault(); {
	case l.Time < 0 || l.Threads < 0:
		return errors.New("a limit is negative; leave it out for the default")
	case l.Memory < minMemory || l.Memory > maxMemory:
		return fmt.Errorf("the memory limit is %d bytes; give between 1 MiB and 1 TiB", l.Memory)
	case l.Output < 0 || l.Output > maxOutput:
		return fmt.Errorf("the output limit is %d bytes; give between 1 byte and 1 GiB", l.Output)
	}
	return nil
}

// Validate is the part of [Executor.Check] that holds on every machine.
func (c Command) Validate() error {
	if err := validatePath(c.Program); err != nil {
		return fmt.Errorf("the program: %w", err)
	}
	if c.Dir != "" {
		if err := validatePath(c.Dir); err != nil {
			return fmt.Errorf("the working directory: %w", err)
		}
	}
	size := 0
	for _, text := range slices.Concat(c.Args, c.Env) {
		if size += len(text) + 1; size > maxCommandSize {
			return fmt.Errorf("the arguments and environment exceed %d KiB; pass the rest on standard input", maxCommandSize>>10)
		}
		if strings.ContainsRune(text, 0) {
			return errors.New("an argument or variable holds a NUL byte, which no program can be given; pass it on standard input")
		}
	}
	for i, variable := range c.Env {
		if strings.IndexByte(variable, '=') < 1 {
			return fmt.Errorf("variable %d of the environment must read NAME=value", i+1)
		}
	}
	return errors.Join(c.Grant.Validate(), c.Limits.Validate())
}

func validatePath(name string) error {
	switch {
	case len(name) > maxPathLength:
		return fmt.Errorf("a path is longer than %d bytes", maxPathLength)
	case !path.IsAbs(name) || strings.ContainsRune(name, 0):
		return fmt.Errorf("%q is not an absolute path; write it in full, from /", name)
	case path.Clean(name) != strings.TrimSuffix(name, "/") && name != "/":
		return fmt.Errorf("%q is not in its shortest form; write %q", name, path.Clean(name))
	}
	return nil
}

// within says whether name is dir or lies below it.
func within(name, dir string) bool {
	return strings.HasPrefix(name+"/", strings.TrimSuffix(dir, "/")+"/")
}

func overlapping(trees []string, name string) (tree string, found bool) {
	for _, tree := range trees {
		if within(name, tree) || within(tree, name) {
			return tree, true
		}
	}
	return "", false
}
