// Package manifest lists a model's files with their digests, in the format of OpenSSF model signing, and checks
// files against such a list. docs/models.md describes it.
//
// It checks no signature on a manifest: a declaration signs the digests that matter.
package manifest

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"unicode"

	"github.com/rollcall-log/rollcall/entry"
)

const (
	// MaxSize limits a manifest's file, in bytes.
	MaxSize = 2 << 20
	// MaxFiles limits the files that it lists.
	MaxFiles = 4096
	// Itself is the name of the only file of a model that is not a folder.
	Itself = "."

	maxNameSize = 1024
)

// A Manifest lists the files of one model.
type Manifest struct {
	// Name is for people. No digest covers it.
	Name  string
	Files []File
	Options
	// Signed says that it came in a Sigstore bundle.
	Signed bool
}

// A File has a name relative to the model's folder, with slashes.
type File struct {
	Name   string
	Digest entry.Hash
}

// Options say how a folder is read.
type Options struct {
	// Ignore names files and folders that are no part of the model.
	Ignore []string
	// AllowSymlinks lets a link stand for the file that it leads to.
	AllowSymlinks bool
}

// Digest is the model's digest, as model signing defines it. It covers the files' contents and order, and not
// their names.
func (m *Manifest) Digest() entry.Hash {
	h := sha256.New()
	for _, f := range m.Files {
		h.Write(f.Digest[:])
	}
	return entry.Hash(h.Sum(nil))
}

// ListingDigest also covers the names, which decide what a server does with each file.
func (m *Manifest) ListingDigest() entry.Hash {
	h := sha256.New()
	for _, f := range m.Files {
		fmt.Fprintf(h, "%v  %s\n", f.Digest, f.Name)
	}
	return entry.Hash(h.Sum(nil))
}

func (m *Manifest) names() []string {
	names := make([]string, len(m.Files))
	for i, f := range m.Files {
		names[i] = f.Name
	}
	return names
}

// byParts is the order of the reference implementation, in which "a/b" comes before "a.b".
func byParts(a, b string) int { return slices.Compare(strings.Split(a, "/"), strings.Split(b, "/")) }

func checkNames(names []string) error {
	switch {
	case len(names) == 0:
		return errors.New("it has no files")
	case len(names) > MaxFiles:
		return fmt.Errorf("it has %d files, over the limit of %d", len(names), MaxFiles)
	case len(names) == 1 && names[0] == Itself:
		return nil
	}
	seen := map[string]bool{}
	for _, name := range names {
		switch {
		case !fs.ValidPath(name) || name == Itself || len(name) > maxNameSize || strings.ContainsFunc(name, unicode.IsControl):
			return fmt.Errorf("the name %.100q must be a path inside the model's folder, of at most %d bytes of UTF-8 without control characters",
				name, maxNameSize)
		case seen[name]:
			return fmt.Errorf("it lists %.100q twice", name)
		}
		seen[name] = true
	}
	// In any order, two files could trade names and keep the model's digest.
	if !slices.IsSortedFunc(names, byParts) && !slices.IsSorted(names) {
		return errors.New("its files are not in order of name")
	}
	return nil
}
