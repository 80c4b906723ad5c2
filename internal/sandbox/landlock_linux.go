package sandbox

import (
	"github.com/landlock-lsm/go-landlock/landlock"
	ll "github.com/landlock-lsm/go-landlock/landlock/syscall"
	"golang.org/x/sys/unix"
)

type rights = landlock.AccessFSSet

const (
	readRights    rights = ll.AccessFSReadFile | ll.AccessFSReadDir
	executeRights        = readRights | ll.AccessFSExecute
	// No symbolic links: one could lead another tool past the limits on its arguments.
	writeRights = readRights | ll.AccessFSWriteFile | ll.AccessFSTruncate | ll.AccessFSMakeReg | ll.AccessFSMakeDir |
		ll.AccessFSRemoveFile | ll.AccessFSRemoveDir | ll.AccessFSRefer
	sinkRights = readRights | ll.AccessFSWriteFile | ll.AccessFSTruncate
	// fileRights are those that Landlock takes for anything but a directory.
	fileRights rights = ll.AccessFSReadFile | ll.AccessFSExecute | ll.AccessFSWriteFile | ll.AccessFSTruncate
)

// commonPaths are open to every tool, where they exist. The loader, among the libraries, has to be executed.
var commonPaths = []struct {
	name   string
	rights rights
}{
	{"/lib", executeRights}, {"/lib64", executeRights}, {"/usr/lib", executeRights}, {"/usr/lib64", executeRights},
	{"/etc/ld.so.cache", readRights},
	{"/dev/null", sinkRights}, {"/dev/zero", readRights}, {"/dev/random", readRights}, {"/dev/urandom", readRights},
}

// restrictThread confines the calling thread to places and ports, and its signals to itself and its children.
func restrictThread(places openings, ports []uint16) error {
	ruleset, flags, err := newRuleset(places, ports)
	if err != nil {
		return err
	}
	defer unix.Close(ruleset)
	return ll.LandlockRestrictSelf(ruleset, flags)
}

func newRuleset(places openings, ports []uint16) (ruleset int, flags uint32, err error) {
	var rules []landlock.Rule
	for _, o := range places {
		if !o.isDir {
			o.rights &= fileRights
		}
		rules = append(rules, landlock.PathAccess(o.rights, o.pinnedPath()))
	}
	for _, port := range ports {
		rules = append(rules, landlock.ConnectTCP(port))
	}
	// One ABI on every kernel. The filter covers what later ones add: Unix sockets and UDP.
	return landlock.V6.NewRulesetFD(rules...)
}
