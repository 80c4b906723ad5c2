// Package release says which version of Rollcall a program is.
package release

import (
	"runtime"
	"runtime/debug"
)

// Version is in the source, not in a linker flag, so that the guard's bytes depend on the source alone.
const Version = "1.0.0"

// commit is set by "make dist", except in the guard.
var commit string

// A Build describes the running program.
type Build struct {
	Version string `json:"version"`
	// Commit is empty if it is not known, and ends in "-modified" if the source had uncommitted changes.
	Commit   string `json:"commit,omitempty"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

// This returns the running program's build.
func This() Build {
	b := Build{Version, commit, runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
	if info, ok := debug.ReadBuildInfo(); ok && b.Commit == "" {
		modified := ""
		for _, s := range info.Settings {
			switch {
			case s.Key == "vcs.revision":
				b.Commit = s.Value
			case s.Key == "vcs.modified" && s.Value == "true":
				modified = "-modified"
			}
		}
		b.Commit += modified
	}
	return b
}

func (b Build) String() string {
	details := b.Go + ", " + b.Platform
	if b.Commit != "" {
		details = "commit " + b.Commit + ", " + details
	}
	return b.Version + " (" + details + ")"
}
