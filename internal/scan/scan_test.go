package scan_test

import (
	"bytes"
	"testing"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/approval"
	"github.com/rollcall-log/rollcall/internal/scan"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/log"
)

func TestAnEntryKeepsNoBundle(t *testing.T) {
	l := testkit.NewLog(1)
	nonce := l.Add(l.Nonce(), testkit.Verifier)
	files := l.Files()
	var kept []byte
	_, err := scan.Entries(t.Context(), testkit.Origin, log.NewTree(files, l.Head()), func(e approval.Logged) error {
		kept = e.Leaf
		return nil
	}, entry.TypeNonce)
	// An entry that points into its bundle is wiped with it.
	for _, data := range files {
		clear(data)
	}
	if err != nil || !bytes.Equal(kept, nonce.Leaf) {
		t.Errorf("got %x and %v", kept, err)
	}
}
