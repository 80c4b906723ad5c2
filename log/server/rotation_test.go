package server

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rollcall-log/rollcall/internal/keyfile"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

func TestSecondKeySignsToo(t *testing.T) {
	w := newWorld(t)
	next := testkit.Must(keyfile.Generate(testkit.Origin))
	w.cfg.SecondSigner = next.Signer
	_, err := Open(w.ctx, w.cfg)
	w.wantError(err, "does not list the key "+next.VerifierKey[:len(testkit.Origin+"+12345678")])

	// The witnesses know only the first key.
	w.cfg.Policy = parsePolicy("log " + next.VerifierKey + "\n" + w.policy)
	l := w.open()
	w.add(l, "entry", 1)
	w.await(l, 1, 3)
	signed := testkit.Must(os.ReadFile(filepath.Join(w.cfg.Dir, "checkpoint")))
	for _, key := range []*keyfile.Key{w.key, next} {
		_, err := parsePolicy(strings.Replace(w.policy, w.key.VerifierKey, key.VerifierKey, 1)).Open(signed)
		w.check(err)
	}
}
