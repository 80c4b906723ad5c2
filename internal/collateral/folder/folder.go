// Package folder is the layout of a collateral folder, which "rollcall collateral" writes and a guard reads.
//
// It holds the vendors' files, whose names end in .der, .pem, .crl or .json, and the file "valid-until" with the
// time, in RFC 3339, at which the first of them expires.
package folder

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/collateral/unwrap"
	"github.com/rollcall-log/rollcall/internal/durable"
	"github.com/rollcall-log/rollcall/internal/userfile"
)

const (
	// Warning is how long before its expiry a provider is warned of collateral.
	Warning = 7 * 24 * time.Hour

	maxFiles    = entry.MaxBlobs / 2
	expiryFile  = "valid-until"
	maxTimeSize = 128
)

var extensions = []string{".der", ".pem", ".crl", ".json"}

// list returns, in order, the names of the files that a guard would publish.
func list(dir string) (names []string, err error) {
	entries, err := os.ReadDir(dir)
	for _, e := range entries {
		if e.Type().IsRegular() && !strings.HasPrefix(e.Name(), ".") && slices.Contains(extensions, strings.ToLower(filepath.Ext(e.Name()))) {
			names = append(names, e.Name())
		}
	}
	return names, err
}

func tooMany(dir string, n int) error {
	return fmt.Errorf("%d files of collateral in %s are over the limit of %d; remove old ones, or keep a folder for each group of machines", n, dir, maxFiles)
}

// Read returns the vendors' files in order of name, and their expiry, which is zero if the folder does not say.
//
// A guard publishes what this returns, and its host names the folder. So it follows no link, and refuses what
// looks like a private key.
func Read(dir string) (files [][]byte, expiry time.Time, err error) {
	names, err := list(dir)
	if err != nil {
		return nil, time.Time{}, err
	}
	if len(names) > maxFiles {
		return nil, time.Time{}, tooMany(dir, len(names))
	}
	for _, name := range names {
		path := filepath.Join(dir, name)
		data, err := userfile.Read(path, unwrap.MaxFileSize)
		switch {
		case err != nil:
			return nil, time.Time{}, err
		case bytes.Contains(data, []byte("PRIVATE")):
			return nil, time.Time{}, fmt.Errorf("%s seems to hold a private key, and collateral is published; move it out of the folder", path)
		case len(data) > 0:
			files = append(files, data)
		}
	}
	if expiry, err = Expiry(dir); err != nil {
		return nil, time.Time{}, err
	}
	return files, expiry, nil
}

// Expiry is the expiry that [Read] returns.
func Expiry(dir string) (time.Time, error) {
	path := filepath.Join(dir, expiryFile)
	text, err := userfile.ReadText(path, maxTimeSize)
	if errors.Is(err, fs.ErrNotExist) {
		return time.Time{}, nil
	} else if err != nil {
		return time.Time{}, err
	}
	expiry, err := time.Parse(time.RFC3339, string(bytes.TrimSpace(text)))
	if err != nil {
		return time.Time{}, fmt.Errorf(`%s does not hold a time; run "rollcall collateral" again`, path)
	}
	return expiry, nil
}

// Write replaces the named files, and then the expiry, so that a reader never sees a later one than is true. It
// writes nothing if the folder would then be too large to read. Other files stay, since a running machine may
// need them.
func Write(dir string, files map[string][]byte, expiry time.Time) error {
	if err := durable.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	others, err := Others(dir, files)
	if err != nil {
		return err
	}
	if n := len(others) + len(files); n > maxFiles {
		return tooMany(dir, n)
	}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if err := durable.WriteFile(filepath.Join(dir, name), files[name], 0o644); err != nil {
			return err
		}
	}
	return durable.WriteFile(filepath.Join(dir, expiryFile), []byte(expiry.UTC().Format(time.RFC3339)+"\n"), 0o644)
}

// Others returns the names of the files that a guard would publish besides these.
func Others(dir string, files map[string][]byte) ([]string, error) {
	names, err := list(dir)
	return slices.DeleteFunc(names, func(name string) bool { return files[name] != nil }), err
}
