package catalogue

import (
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/rollcall-log/rollcall/internal/yamlfile"
)

// A Grant is what a local tool's process gets. Its lists are sorted.
type Grant struct {
	// Syscalls names system calls, or sets such as @network, beyond those that every tool gets. The executor
	// expands and vets them, so that a manifest does not depend on a release's tables.
	Syscalls []string `json:"syscalls,omitempty"`
	// Read, Write and Execute list absolute paths, each with all that is beneath it. All may be read.
	Read    []string `json:"read,omitempty"`
	Write   []string `json:"write,omitempty"`
	Execute []string `json:"execute,omitempty"`
	// Connect lists TCP ports.
	Connect   []uint16 `json:"connect,omitempty"`
	TimeMS    int      `json:"time_ms"`
	MemoryMiB int      `json:"memory_mib"`
}

const (
	defaultTime      = 30 * time.Second
	defaultMemoryMiB = 512
)

var grantKeys = []string{"syscalls", "read", "write", "execute", "connect", "time", "memory_mib"}

func readGrant(v yamlfile.Value) Grant {
	v.Keys(grantKeys...)
	g := Grant{
		Read: readPaths(v.Get("read")), Write: readPaths(v.Get("write")), Execute: readPaths(v.Get("execute")),
		TimeMS:    int(v.Get("time").WholeDuration(time.Millisecond, defaultTime, time.Millisecond, time.Hour).Milliseconds()),
		MemoryMiB: int(v.Get("memory_mib").Uint(defaultMemoryMiB, 1, 1<<20)),
	}
	for _, item := range limited(v, v.Get("syscalls").List()) {
		g.Syscalls = append(g.Syscalls, strings.Fields(strings.ToLower(strings.ReplaceAll(item.Text(), ",", " ")))...)
	}
	for _, item := range limited(v, v.Get("connect").List()) {
		g.Connect = append(g.Connect, uint16(item.Uint(0, 1, 65535)))
	}
	g.Syscalls, g.Connect = sortedSet(g.Syscalls), sortedSet(g.Connect)
	return g
}

func readPaths(v yamlfile.Value) (paths []string) {
	for _, item := range limited(v, v.List()) {
		clean, err := cleanPath(item.Text())
		if err != nil || !strings.HasPrefix(clean, "/") || strings.ContainsAny(clean, "*?,") {
			item.Fail(`is %+q; write one absolute path without ".." or wildcards, such as /srv/data, and several as a list`, item.Text())
		}
		paths = append(paths, clean)
	}
	return sortedSet(paths)
}

// A confinement is a ceiling on some parts of a grant.
type confinement struct {
	ceiling Grant
	keys    []string
}

func readConfinement(v yamlfile.Value) *confinement {
	if !v.Present() {
		return nil
	}
	c := &confinement{readGrant(v), sortedSet(v.Names())}
	for _, key := range c.keys {
		if !v.Get(key).Present() {
			v.Get(key).Fail("is empty; give it a value, or [] for none")
		}
	}
	return c
}

// Confinements yields the id of each rule that confines the tool, and what that rule alone leaves of its grant.
// Together they have every path that a manifest could put in the place of the grant's own.
func (c *Catalogue) Confinements(tool *Tool) iter.Seq2[string, Grant] {
	var rules []*Rule
	for _, r := range c.Regulations {
		rules = append(rules, r.Rules...)
	}
	for _, t := range c.Tasks {
		rules = append(rules, t.Rules...)
	}
	return func(yield func(string, Grant) bool) {
		for _, rule := range rules {
			if rule.confine != nil && slices.Contains(rule.Tools, tool.Name) && !yield(rule.ID, rule.confine.apply(tool.Grant)) {
				return
			}
		}
	}
}

// apply returns what both g and the ceiling allow.
func (c *confinement) apply(g Grant) Grant {
	for _, key := range c.keys {
		switch key {
		case "syscalls":
			g.Syscalls = common(g.Syscalls, c.ceiling.Syscalls)
		case "read":
			// What may be written or executed may be read.
			readable := slices.Concat(c.ceiling.Read, c.ceiling.Write, c.ceiling.Execute)
			g.Read, g.Write, g.Execute = commonPaths(g.Read, readable), commonPaths(g.Write, readable), commonPaths(g.Execute, readable)
		case "write":
			g.Write = commonPaths(g.Write, c.ceiling.Write)
		case "execute":
			g.Execute = commonPaths(g.Execute, c.ceiling.Execute)
		case "connect":
			g.Connect = common(g.Connect, c.ceiling.Connect)
		case "time":
			g.TimeMS = min(g.TimeMS, c.ceiling.TimeMS)
		case "memory_mib":
			g.MemoryMiB = min(g.MemoryMiB, c.ceiling.MemoryMiB)
		}
	}
	return g
}

func common[T comparable](a, b []T) []T {
	return slices.DeleteFunc(slices.Clone(a), func(item T) bool { return !slices.Contains(b, item) })
}

// commonPaths returns what is beneath both one of a and one of b.
func commonPaths(a, b []string) (both []string) {
	for _, x := range a {
		for _, y := range b {
			if beneath(x, y) {
				both = append(both, x)
			} else if beneath(y, x) {
				both = append(both, y)
			}
		}
	}
	return sortedSet(both)
}
