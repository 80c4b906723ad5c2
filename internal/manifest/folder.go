package manifest

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rollcall-log/rollcall/entry"
)

// usuallyIgnored is what model signing leaves out by default. Its early manifests do not say so.
var usuallyIgnored = []string{".git", ".gitattributes", ".github", ".gitignore", "model.sig"}

// Make hashes the folder or single file at root.
func Make(ctx context.Context, root string, options Options) (*Manifest, error) {
	absolute, err := filepath.Abs(root)
	if err != nil {
		return nil, err
	}
	m := &Manifest{Name: strings.ToValidUTF8(filepath.Base(absolute), "?"), Options: options}
	m.Ignore = slices.Compact(slices.Sorted(slices.Values(slices.Concat(usuallyIgnored, options.Ignore))))
	names, err := m.find(root)
	if err != nil {
		return nil, err
	}
	if err := checkNames(names); err != nil {
		return nil, fmt.Errorf("%s cannot be a model: %w", root, err)
	}
	for _, name := range names {
		digest, err := hashFile(ctx, root, name, nil)
		if err != nil {
			return nil, err
		}
		m.Files = append(m.Files, File{name, digest})
	}
	return m, nil
}

// find returns the names of the files under root that m lists or does not ignore, in order.
func (m *Manifest) find(root string) (names []string, err error) {
	info, err := os.Stat(root)
	if err != nil {
		return nil, err
	} else if !info.IsDir() {
		return []string{Itself}, regular(root, info)
	}
	listed := m.names()
	err = fs.WalkDir(os.DirFS(root), ".", func(name string, d fs.DirEntry, err error) error {
		path := filepath.Join(root, name)
		inside := func(file string) bool { return within(file, name) }
		switch {
		case err != nil:
			return fmt.Errorf("in %s: %w", root, err)
		case name != "." && m.ignores(name) && !slices.ContainsFunc(listed, inside):
			if d.IsDir() {
				return fs.SkipDir
			}
			return nil
		case d.IsDir():
			return nil
		case len(names) == 2*MaxFiles:
			return fmt.Errorf("%s has far more than the limit of %d files; check that it is the model's own folder", root, MaxFiles)
		case d.Type() == fs.ModeSymlink && !m.AllowSymlinks:
			return fmt.Errorf("%q is a symbolic link; put the file in its place, or make the manifest with --allow-symlinks", path)
		}
		names = append(names, name)
		info, err := os.Stat(path)
		if err != nil {
			return err
		}
		return regular(path, info)
	})
	return names, err
}

func (m *Manifest) ignores(name string) bool {
	covers := func(ignored string) bool { return within(name, ignored) }
	return slices.ContainsFunc(m.Ignore, covers) || slices.ContainsFunc(usuallyIgnored, covers)
}

func within(name, folder string) bool {
	rest, ok := strings.CutPrefix(name, folder)
	return ok && (rest == "" || rest[0] == '/')
}

// regular keeps devices and pipes from being opened, which may block or have effects.
func regular(path string, info fs.FileInfo) error {
	if !info.Mode().IsRegular() {
		return fmt.Errorf("%q is neither a regular file nor a link to one; move it out of the model", path)
	}
	return nil
}

// A Copier returns where to write a file's bytes as they are hashed.
type Copier func(name string, size int64) (io.Writer, error)

func hashFile(ctx context.Context, root, name string, copier Copier) (digest entry.Hash, err error) {
	f, err := os.Open(filepath.Join(root, name))
	if err != nil {
		return digest, err
	}
	defer f.Close()
	// Closing it ends the reading of a large file.
	defer context.AfterFunc(ctx, func() { f.Close() })()
	info, err := f.Stat()
	if err != nil {
		return digest, errors.Join(ctx.Err(), err)
	}
	h := sha256.New()
	to := io.Writer(h)
	if copier != nil {
		duplicate, err := copier(name, info.Size())
		if err != nil {
			return digest, err
		}
		to = io.MultiWriter(h, duplicate)
	}
	_, err = io.CopyBuffer(to, io.LimitReader(f, info.Size()), make([]byte, 256<<10))
	if ctx.Err() != nil {
		return digest, ctx.Err()
	}
	return entry.Hash(h.Sum(nil)), err
}
