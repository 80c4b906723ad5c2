package manifest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// ErrMismatch is what every [Mismatch] wraps.
var ErrMismatch = errors.New("the model's files differ from its manifest")

// A Mismatch names the files that differ. It holds no digest of what was found, since a guard's host chooses the
// path and reads the error.
type Mismatch struct {
	Root                    string
	Changed, Missing, Extra []string
}

func (*Mismatch) Unwrap() error { return ErrMismatch }

func (e *Mismatch) Error() string {
	const shown = 5
	var parts []string
	for _, kind := range []struct {
		names []string
		what  string
	}{{e.Changed, "has changed"}, {e.Missing, "is missing"}, {e.Extra, "is not in the manifest"}} {
		for _, name := range kind.names[:min(len(kind.names), shown)] {
			if name == Itself {
				name = e.Root
			}
			parts = append(parts, fmt.Sprintf("%q %s", name, kind.what))
		}
		if more := len(kind.names) - shown; more > 0 {
			parts[len(parts)-1] += fmt.Sprintf(" (and %d more)", more)
		}
	}
	if slices.Contains(e.Changed, Itself) {
		return fmt.Sprintf("%v: %s", ErrMismatch, parts[0])
	}
	return fmt.Sprintf("%v: in %s, %s", ErrMismatch, e.Root, strings.Join(parts, ", "))
}

// Check returns a [Mismatch] unless root holds exactly the manifest's files. Copier may be nil. It gets the very
// bytes that are checked, so that its copies are the manifest's if Check returns nil, whatever happens to root.
func (m *Manifest) Check(ctx context.Context, root string, copier Copier) error {
	found, err := m.find(root)
	if err != nil {
		return err
	}
	switch isFile, wantFile := slices.Contains(found, Itself), m.Files[0].Name == Itself; {
	case isFile && !wantFile:
		return fmt.Errorf("%w: %s is a single file, and the manifest is of a folder that holds %q", ErrMismatch, root, m.Files[0].Name)
	case wantFile && !isFile:
		return fmt.Errorf("%w: %s is a folder, and the manifest is of a single file", ErrMismatch, root)
	}
	mismatch, listed := &Mismatch{Root: root}, m.names()
	for _, name := range found {
		if !slices.Contains(listed, name) {
			mismatch.Extra = append(mismatch.Extra, name)
		}
	}
	for _, f := range m.Files {
		if !slices.Contains(found, f.Name) {
			mismatch.Missing = append(mismatch.Missing, f.Name)
		} else if digest, err := hashFile(ctx, root, f.Name, copier); err != nil {
			return err
		} else if digest != f.Digest {
			mismatch.Changed = append(mismatch.Changed, f.Name)
		}
	}
	if len(mismatch.Changed)+len(mismatch.Missing)+len(mismatch.Extra) > 0 {
		return mismatch
	}
	return nil
}
