// Package logstate names the files that a log keeps beside its tiles and does not serve. They tell a log's writer
// and a mirror of each other, and keep them apart. Paths are slash-separated, under the log's prefix.
package logstate

const (
	// Dir holds them all.
	Dir = ".state"
	// lockFile is held by whoever writes to a folder.
	lockFile = Dir + "/rollcall.lock"
	// Signed is the last checkpoint that the log signed, whether or not anyone cosigned it. Every start leaves one.
	Signed = Dir + "/rollcall-signed.v1"
	// Mirror says what a mirror is copying, and how far it has come.
	Mirror = Dir + "/rollcall-mirror.v1"
	// Moved is the last checkpoint of a folder whose log goes on elsewhere.
	Moved = Dir + "/rollcall-moved.v1"

	// Tree is where Tessera's POSIX driver keeps the size and root from which it goes on.
	Tree = Dir + "/treeState"
	// Version names the layout of that file.
	Version = Dir + "/version"
)
