package entry_test

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/rollcall-log/rollcall/entry"
)

func TestAProofOfTinyValuesTakesLittleMemory(t *testing.T) {
	const count = 100_000
	var names strings.Builder
	for i := range count {
		fmt.Fprintf(&names, `"%x":"",`, i)
	}
	for name, members := range map[string]string{
		"blobs":   `"blobs":[` + strings.Repeat("null,", count) + "null]",
		"content": `"content":{` + names.String() + `"":""}`,
		"unknown": names.String() + `"":""`,
	} {
		data := []byte(`{"format":"rollcall-proof/1",` + members + "}")
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := entry.ParseProof(data)
		runtime.ReadMemStats(&after)
		if took := after.TotalAlloc - before.TotalAlloc; !errors.Is(err, entry.ErrMalformed) || took > uint64(len(data)) {
			t.Errorf("%s: %d bytes took %d, and gave %v", name, len(data), took, err)
		}
	}
}
