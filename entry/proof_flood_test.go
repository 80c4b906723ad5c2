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

func TestTokensOfATaskFileAtTheirLimit(t *testing.T) {
	// Two braces, two brackets, two names and the format make seven.
	for zeros, says := range map[int]string{1<<20 - 7: "unknown", 1<<20 - 6: "over the limit of 1048576"} {
		_, err := entry.ParseTaskFile([]byte(`{"format":"rollcall-task/1","more":[0` + strings.Repeat(",0", zeros-1) + "]}"))
		expectError(t, err, entry.ErrMalformed, says)
	}
}

func TestTokensOfAProofAtTheirLimit(t *testing.T) {
	// Two braces, two brackets, two names and the format make seven.
	for nulls, says := range map[int]string{1024 - 7: "needs a batch", 1025 - 7: "over the limit of 1024"} {
		_, err := entry.ParseProof([]byte(`{"format":"rollcall-proof/1","blobs":[null` + strings.Repeat(",null", nulls-1) + "]}"))
		if err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%d nulls gave %v", nulls, err)
		}
	}
}
