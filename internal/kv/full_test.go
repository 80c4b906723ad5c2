package kv

import (
	"errors"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
)

func TestAFullDiskIsAnErrorAtEveryStep(t *testing.T) {
	values := map[string][]byte{"key": make([]byte, 100<<10)}
	for room := range int64(80) {
		var steps atomic.Int64
		s, err := open(t.TempDir(), errorfs.Wrap(vfs.NewMem(), errorfs.InjectorFunc(func(op errorfs.Op) error {
			if (op.Kind == errorfs.OpFileWrite || op.Kind == errorfs.OpCreate) && steps.Add(1) > room {
				return syscall.ENOSPC
			}
			return nil
		})))
		errs := []error{err}
		if err == nil {
			for n := 0; err == nil; n++ {
				if n%3 == 0 {
					err = s.Commit(values)
				} else {
					err = s.Write(values)
				}
			}
			if _, err := s.Get("key"); err != nil {
				t.Errorf("after %d steps, reading gave %v", room, err)
			}
			errs = []error{err, s.Write(values), s.Close()}
		}
		for _, err := range errs {
			if !errors.Is(err, syscall.ENOSPC) {
				t.Errorf("after %d steps: got %v", room, err)
			}
		}
	}
}
