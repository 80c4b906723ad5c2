// Package spool keeps signed batches in a folder, from which they can reach the log after their guard is gone.
//
// A file is the line "rollcall-spool/1" and then the batch's leaf. Its name is the leaf's SHA-256 and ".batch", so
// whoever hands in a batch chooses no path, and guards can share a folder.
package spool

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/durable"
	"github.com/rollcall-log/rollcall/internal/userfile"
)

const (
	format    = "rollcall-spool/1"
	header    = format + "\n"
	extension = ".batch"
)

// A Folder is the path of a spool. It is made when it is first written to.
type Folder string

func (f Folder) path(leaf []byte) string {
	return filepath.Join(string(f), fmt.Sprintf("%x%s", sha256.Sum256(leaf), extension))
}

// Put stores a batch durably.
func (f Folder) Put(leaf []byte) error {
	if kind, err := entry.TypeOf(leaf); err != nil || kind != entry.TypeBatch {
		return errors.New("a spool takes only batches")
	}
	if err := durable.MkdirAll(string(f), 0o750); err != nil {
		return err
	}
	return durable.WriteFile(f.path(leaf), append([]byte(header), leaf...), 0o640)
}

// Remove deletes a batch, if it is there.
func (f Folder) Remove(leaf []byte) error {
	if err := os.Remove(f.path(leaf)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// List returns the paths that are named as batches, and how many other names there are. Hidden files, as a write
// that was cut short leaves, count as neither.
func (f Folder) List() (paths []string, others int, err error) {
	files, err := os.ReadDir(string(f))
	for _, file := range files {
		switch name := file.Name(); {
		case strings.HasPrefix(name, "."):
		case strings.EqualFold(filepath.Ext(name), extension):
			paths = append(paths, filepath.Join(string(f), name))
		default:
			others++
		}
	}
	return paths, others, err
}

// Read returns the batch in a file, if its signature holds for the log named origin. Its errors name the file.
func Read(path, origin string) (*entry.Entry, error) {
	// Opening a pipe would wait for ever.
	if info, err := os.Lstat(path); err != nil {
		return nil, err
	} else if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a plain file", path)
	}
	data, err := userfile.Read(path, len(header)+entry.MaxSize)
	if err != nil {
		return nil, err
	}
	return parse(path, data, origin)
}

func parse(path string, data []byte, origin string) (*entry.Entry, error) {
	leaf, ok := bytes.CutPrefix(data, []byte(header))
	if !ok {
		return nil, fmt.Errorf("%s does not start as a %s file does; if it is a copy, copy it again as binary", path, format)
	}
	e, err := entry.Parse(origin, leaf)
	if err != nil {
		return nil, fmt.Errorf("%s is damaged, or is not for the log %s: %w", path, origin, err)
	}
	if e.Body.Type() != entry.TypeBatch {
		return nil, fmt.Errorf("%s holds an entry of type %v, not a batch", path, e.Body.Type())
	}
	return e, nil
}
