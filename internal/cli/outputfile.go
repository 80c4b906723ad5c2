package cli

import (
	"bytes"
	"errors"
	"fmt"
	"os"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/userfile"
)

// An outputKind is a kind of file that a command writes. Each such file holds the mark.
type outputKind struct{ name, mark string }

var proofOutput = outputKind{"a proof", `"rollcall-proof/`}

// check lets a file replace only an empty one or an earlier one of its kind, and none of the command's inputs.
func (k outputKind) check(path string, inputs ...string) error {
	existing, err := os.Stat(path)
	switch {
	case path == "-":
		return fmt.Errorf("%s is written to a file, not to standard output; name one", k.name)
	case errors.Is(err, os.ErrNotExist):
		return nil
	case err != nil:
		return err
	case !existing.Mode().IsRegular():
		return fmt.Errorf("%s is not a regular file; name a file to write", path)
	}
	for _, input := range inputs {
		if info, err := os.Stat(input); err == nil && os.SameFile(existing, info) {
			return fmt.Errorf("%s is one of the inputs, and would be lost; write to another file", path)
		}
	}
	if existing.Size() == 0 {
		return nil
	}
	if text, err := userfile.ReadText(path, entry.MaxProofSize); err != nil || !bytes.Contains(text, []byte(k.mark)) {
		return fmt.Errorf("%s is there already and is not %s, so it would be lost; write to another file", path, k.name)
	}
	return nil
}
