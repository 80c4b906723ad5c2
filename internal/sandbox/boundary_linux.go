package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// kernelFilesystems are as dangerous under a chroot or a container's root as in their usual places.
var kernelFilesystems = strings.Fields("proc sysfs devtmpfs devpts configfs securityfs debugfs tracefs cgroup cgroup2 bpf efivarfs")

func newBoundary(p Protected) (b boundary, err error) {
	b.Ports = slices.Clone(p.Ports)
	mounts, err := os.ReadFile("/proc/self/mounts")
	if err != nil {
		return b, fmt.Errorf("%w: %w; mount /proc", ErrUnsupported, err)
	}
	for _, name := range slices.Concat(p.Paths, kernelMounts(string(mounts))) {
		if name == "" {
			continue
		}
		if name, err = filepath.Abs(name); err != nil {
			return b, err
		}
		b.Paths = append(b.Paths, name)
	}
	if b.Program, err = os.Executable(); err != nil {
		return b, err
	}
	b.TempDir, err = filepath.Abs(os.TempDir())
	return b, err
}

// kernelMounts lists the kernel's file systems outside kernelTrees.
func kernelMounts(table string) (points []string) {
	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)
	for line := range strings.Lines(table) {
		if f := strings.Split(line, " "); len(f) > 2 && slices.Contains(kernelFilesystems, f[2]) {
			if _, usual := overlapping(kernelTrees, f[1]); !usual {
				points = append(points, unescape.Replace(f[1]))
			}
		}
	}
	return points
}

// An inode is what Landlock ties a rule to, whichever link or mount leads there.
type inode struct{ device, number uint64 }

func inodeOf(st *unix.Stat_t) inode { return inode{uint64(st.Dev), st.Ino} } //nolint:unconvert // Dev's type varies.

// A place is a path with its links followed.
type place struct {
	name    string
	exists  bool
	lineage []inode // its own if it exists, then those of the directories above it
}

func locate(name string) place {
	p := place{name: name, exists: true}
	resolved, err := filepath.EvalSymlinks(name)
	for links := 0; err != nil && name != "/"; resolved, err = filepath.EvalSymlinks(name) {
		p.exists = false
		// What is missing will appear in its nearest directory, or where its dangling link points.
		dir, dirErr := filepath.EvalSymlinks(filepath.Dir(name))
		if target, err := os.Readlink(name); err != nil || dirErr != nil || links > 40 {
			name = filepath.Dir(name)
		} else if links++; filepath.IsAbs(target) {
			name = target
		} else {
			name = filepath.Join(dir, target)
		}
	}
	p.lineage = lineage(resolved)
	return p
}

// route is a path as written: the directories that hold its links, and not those that the links lead to.
func route(name string) place { return place{name: name, lineage: lineage(name)} }

func lineage(name string) (inodes []inode) {
	for ; ; name = filepath.Dir(name) {
		var st unix.Stat_t
		if unix.Stat(name, &st) == nil {
			inodes = append(inodes, inodeOf(&st))
		}
		if name == filepath.Dir(name) {
			return inodes
		}
	}
}

func (p place) contains(other place) bool {
	return p.exists && len(p.lineage) > 0 && slices.Contains(other.lineage, p.lineage[0])
}

// An opening is a place that a tool will get. It is held open, so that what was checked is what is granted.
type opening struct {
	place
	file   *os.File
	isDir  bool
	rights rights
}

func (o opening) pinnedPath() string { return "/proc/self/fd/" + strconv.Itoa(int(o.file.Fd())) }

type openings []opening

func (list openings) close() {
	for _, o := range list {
		o.file.Close()
	}
}

func openPlace(name string, r rights) (o opening, resolved string, err error) {
	f, err := os.OpenFile(name, unix.O_PATH, 0)
	if err != nil {
		return o, "", err
	}
	o = opening{file: f, rights: r}
	var st unix.Stat_t
	if err = unix.Fstat(int(f.Fd()), &st); err == nil {
		resolved, err = os.Readlink(o.pinnedPath())
	}
	kind := st.Mode & unix.S_IFMT
	if err == nil && kind != unix.S_IFDIR && kind != unix.S_IFREG && !slices.Contains(harmlessDevices, resolved) {
		err = fmt.Errorf("%q is a device, socket or pipe; only files and directories can be granted", name)
	}
	if err != nil {
		f.Close()
		return o, "", err
	}
	o.isDir = kind == unix.S_IFDIR
	o.place = place{name, true, append([]inode{inodeOf(&st)}, lineage(filepath.Dir(resolved))...)}
	return o, resolved, nil
}

// openCommand opens all that a command gets but its private directory.
func openCommand(c Command) (list openings, err error) {
	add := func(name string, r rights, followLinks bool) error {
		o, resolved, err := openPlace(name, r)
		if err != nil {
			return err
		}
		list = append(list, o)
		// A link that a tool could replace would move the grant. No tool can write in a system tree.
		if _, trusted := overlapping(systemTrees, name); !trusted && !followLinks && resolved != filepath.Clean(name) {
			return fmt.Errorf("%q leads through a symbolic link; grant %q instead", name, resolved)
		}
		if tree, found := overlapping(kernelTrees, resolved); found && !slices.Contains(harmlessDevices, resolved) {
			return fmt.Errorf("%q leads to %s, which no tool may open", name, tree)
		}
		return nil
	}
	for _, common := range commonPaths {
		if err := add(common.name, common.rights, true); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return list, err
		}
	}
	if c.Program != "" {
		if err := add(c.Program, executeRights, true); err != nil {
			return list, fmt.Errorf("the tool's program: %w", err)
		}
		if list[len(list)-1].isDir {
			return list, fmt.Errorf("the tool's program %q is a directory", c.Program)
		}
	}
	for r, names := range map[rights][]string{readRights: c.Grant.Read, writeRights: c.Grant.Write, executeRights: c.Grant.Execute} {
		for _, name := range names {
			if err := add(name, r, false); errors.Is(err, fs.ErrNotExist) {
				return list, fmt.Errorf("the granted path %q does not exist; create it, or remove it from the grant", name)
			} else if err != nil {
				return list, err
			}
		}
	}
	return list, nil
}

// open returns what the commands get, if that is safe. The caller closes the list even after an error.
func (b boundary) open(commands ...Command) (all openings, err error) {
	for _, c := range commands {
		for _, port := range c.Grant.Ports {
			if slices.Contains(b.Ports, port) {
				return all, fmt.Errorf("port %d cannot be granted: the model or the guard uses it, and Landlock cannot tell hosts apart; move one of them to another port", port)
			}
		}
		list, err := openCommand(c)
		if all = append(all, list...); err != nil {
			return all, err
		}
	}
	for _, name := range b.Paths {
		protected := locate(name)
		for _, o := range all {
			// Whoever can write beside a link to it can replace the link.
			if o.contains(protected) || protected.contains(o.place) || o.rights == writeRights && o.contains(route(name)) {
				return all, fmt.Errorf("a tool that gets %q could reach %q, which is the guard's; keep them apart", o.name, name)
			}
		}
	}
	tempDir := locate(b.TempDir)
	for _, o := range all {
		if o.contains(tempDir) {
			return all, fmt.Errorf("a tool that gets %q could reach other processes' private files in %q; grant a directory of its own", o.name, b.TempDir)
		}
	}
	return all, b.checkWrites(all, commands)
}

// checkWrites keeps every program as it was measured.
func (b boundary) checkWrites(all openings, commands []Command) error {
	writable := slices.DeleteFunc(slices.Clone(all), func(o opening) bool { return o.rights != writeRights })
	if len(writable) == 0 {
		return nil
	}
	programs := []place{locate(b.Program)}
	for _, c := range commands {
		programs = append(programs, route(c.Program))
	}
	for _, o := range all {
		if o.rights == executeRights {
			programs = append(programs, o.place)
		}
	}
	for _, w := range writable {
		for _, p := range programs {
			if w.contains(p) || p.contains(w.place) {
				return fmt.Errorf("a tool that writes to %q could change the program %q; keep programs and data apart", w.name, p.name)
			}
		}
	}
	return nil
}

func (b boundary) check(commands []Command) error {
	all, err := b.open(commands...)
	all.close()
	return err
}
