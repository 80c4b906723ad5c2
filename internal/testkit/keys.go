package testkit

import (
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	fnote "github.com/transparency-dev/formats/note"
	"golang.org/x/mod/sumdb/note"

	"github.com/rollcall-log/rollcall/entry"
)

// A Key is derived from its name, so that tests and vectors repeat. It is no secret.
type Key struct {
	Name    string
	Private ed25519.PrivateKey
	Public  entry.PublicKey
	// VerifierKey and WitnessKey are the public key as policies write it.
	VerifierKey, WitnessKey string
}

// NewKey returns the key whose seed is the SHA-256 of name.
func NewKey(name string) Key {
	seed := sha256.Sum256([]byte(name))
	k := Key{Name: name, Private: ed25519.NewKeyFromSeed(seed[:])}
	k.Public = entry.PublicKeyOf(k.Private)
	k.VerifierKey = Must(note.NewEd25519VerifierKey(name, k.Public[:]))
	k.WitnessKey = Must(fnote.VKeyToCosignatureV1(k.VerifierKey))
	return k
}

// Save writes the key as "rollcall keygen" would, and returns the file's path.
func (k Key) Save(t testing.TB) string {
	t.Helper()
	seed := base64.StdEncoding.EncodeToString(append([]byte{1}, k.Private.Seed()...))
	path := filepath.Join(t.TempDir(), "private.key")
	if err := os.WriteFile(path, fmt.Appendf(nil, "PRIVATE+KEY+%s+%s+%s\n", k.Name, strings.Split(k.VerifierKey, "+")[1], seed), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// SignCheckpoint returns a checkpoint for head, signed by the key as a log.
func (k Key) SignCheckpoint(head entry.Head) []byte {
	text := fmt.Sprintf("%s\n%d\n%s\n", k.Name, head.Size, base64.StdEncoding.EncodeToString(head.Root[:]))
	return []byte(text + "\n" + k.signatureLine(k.VerifierKey, ed25519.Sign(k.Private, []byte(text))))
}

// Cosign adds the key's cosignature to a checkpoint. Unlike a real witness, it takes any tree and any time.
func (k Key) Cosign(checkpoint []byte, at time.Time) []byte {
	text, _, _ := strings.Cut(string(checkpoint), "\n\n")
	signature := ed25519.Sign(k.Private, fmt.Appendf(nil, "cosignature/v1\ntime %d\n%s\n", at.Unix(), text))
	payload := append(binary.BigEndian.AppendUint64(nil, uint64(at.Unix())), signature...)
	return []byte(string(checkpoint) + k.signatureLine(k.WitnessKey, payload))
}

func (k Key) signatureLine(vkey string, payload []byte) string {
	id := binary.BigEndian.AppendUint32(nil, Must(fnote.NewVerifier(vkey)).KeyHash())
	return fmt.Sprintf("— %s %s\n", k.Name, base64.StdEncoding.EncodeToString(append(id, payload...)))
}
