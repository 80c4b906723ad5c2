package mirror

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/rollcall-log/rollcall/internal/logstate"
)

// FuzzState shows that a record is either refused as the destination's fault, or is one that a round writes.
func FuzzState(f *testing.F) {
	l := history(3, 3)
	for _, count := range []string{"0", "3", "4", "03", "-1", ""} {
		f.Add(fmt.Appendf(nil, "%s\n%s", count, l.Checkpoint()))
	}
	f.Add([]byte{})
	head := l.Head()
	f.Fuzz(func(t *testing.T, record []byte) {
		to := newMemory()
		to.files[logstate.Mirror] = record
		job := Job{To: to, Trust: trust}
		has, err := job.readState(t.Context())
		if err != nil {
			if errors.Unwrap(err) != nil || !strings.Contains(err.Error(), logstate.Mirror) {
				t.Fatalf("%v blames the log, or names no file", err)
			}
			return
		}
		if has.target.Head != head || has.done > head.Size {
			t.Fatalf("%d entries of %v are taken for copied", has.done, has.target.Head)
		}
		if err := job.record(t.Context(), has.target, has.done); err != nil || !bytes.Equal(to.files[logstate.Mirror], record) {
			t.Fatalf("%q is written again as %q, with %v", record, to.files[logstate.Mirror], err)
		}
	})
}
