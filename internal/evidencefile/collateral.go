package evidencefile

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/rollcall-log/rollcall/internal/collateral/unwrap"
	"github.com/rollcall-log/rollcall/internal/userfile"
)

// Useless says why a file that was named as collateral cannot serve as such, if that is plain to see. Verification
// skips it in silence. A folder gets nil, and so does a pipe, which can be read only once.
func Useless(path string) error {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return err
	}
	saved, err := userfile.Read(path, unwrap.MaxFileSize)
	if err != nil {
		return err
	}
	if len(bytes.TrimSpace(saved)) == 0 {
		return errEmpty
	}
	if _, err := decode(saved); err == nil {
		return errors.New("it is evidence too, and was NOT judged; give one file of evidence at a time")
	}
	if text, err := userfile.Text(saved); err == nil && brokenJSON(text, "tcbInfo", "enclaveIdentity", "tcb_info") {
		return errBrokenJSON
	}
	return nil
}

// Collateral reads files, and the files in folders at any depth. In a folder it skips hidden and oversized ones.
func Collateral(paths ...string) (files [][]byte, err error) {
	add := func(path string) error {
		if len(files) == unwrap.MaxFiles {
			return fmt.Errorf("there are over %d files of collateral; name only those for this evidence", unwrap.MaxFiles)
		}
		data, err := userfile.Read(path, unwrap.MaxFileSize)
		files = append(files, data)
		return err
	}
	for _, root := range paths {
		info, err := os.Stat(root)
		if err == nil && !info.IsDir() {
			err = add(root)
		} else if err == nil {
			err = walk(root, add)
		}
		if err != nil {
			return nil, err
		}
	}
	return files, nil
}

func walk(root string, add func(path string) error) error {
	return fs.WalkDir(os.DirFS(root), ".", func(name string, d fs.DirEntry, err error) error {
		hidden := name != "." && err == nil && strings.HasPrefix(d.Name(), ".")
		switch {
		case err != nil:
			return fmt.Errorf("in %s: %w", root, err)
		case hidden && d.IsDir():
			return fs.SkipDir
		}
		path := filepath.Join(root, name)
		if info, err := os.Stat(path); err == nil && !hidden && info.Mode().IsRegular() && info.Size() <= unwrap.MaxFileSize {
			return add(path)
		}
		return nil
	})
}
