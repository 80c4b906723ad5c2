package durable

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// Remove removes those of the named files that dir holds. When it returns nil, no power cut brings them back.
func Remove(dir string, names ...string) error {
	for _, name := range names {
		if err := os.Remove(filepath.Join(dir, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return syncDir(dir)
}
