package limits

import (
	"encoding/base64"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/evidence/nvidia"
	"github.com/rollcall-log/rollcall/evidence/sevsnp"
	"github.com/rollcall-log/rollcall/evidence/tdx"
	"github.com/rollcall-log/rollcall/internal/evidencefile"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/internal/testkit/nvidiatest"
	"github.com/rollcall-log/rollcall/internal/testkit/snptest"
	"github.com/rollcall-log/rollcall/internal/testkit/tdxtest"
)

func TestEvidence(t *testing.T) {
	inStoredFiles(t)
	now := time.Unix(1_800_000_000, 0)
	withZeros := func(document []byte, size int) []byte {
		return slices.Concat(document, make([]byte, size-len(document)))
	}

	quote := testkit.Must(tdxtest.New(nil, now).Attest(entry.Hash{1}))
	holds(t, "TDX quote", 128*kib, "over the limit", func(n int) error { return second(tdx.Parse(withZeros(quote, n))) })

	amd := snptest.New(nil, now)
	amd.Extended = true
	extended := testkit.Must(amd.Attest(entry.Hash{1}))
	holds(t, "SEV-SNP document", 64*kib, "over the limit", func(n int) error { return second(sevsnp.Parse(withZeros(extended, n))) })

	list := string(testkit.Must(nvidiatest.New(nil, now).Attest(entry.Hash{1})))
	gpu := strings.Trim(list, "[] \t\n")
	holds(t, "one GPU", 64*kib, "for one GPU", func(n int) error {
		return parsing(nvidia.Parse)("[" + padded(strings.TrimSuffix(gpu, "}"), n-1) + "}]")
	})
	holds(t, "file of GPUs", mib, "over the limit", func(n int) error { return parsing(nvidia.Parse)(padded(list, n)) })
	holds(t, "GPUs", 32, "over the limit", func(n int) error { return parsing(nvidia.Split)("[" + strings.Repeat(gpu+",", n-1) + gpu + "]") })
	holds(t, "file to explain", 4*mib, "over the limit", func(n int) error {
		return loading(evidencefile.Load)(padded(base64.StdEncoding.EncodeToString(quote), n))
	})
}
