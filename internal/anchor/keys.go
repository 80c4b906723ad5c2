package anchor

import (
	"bytes"
	"crypto"
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"fmt"
	"regexp"

	"github.com/sigstore/sigstore/pkg/signature"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/userfile"
)

const maxKeysSize = 64 << 10

// Keys are the Rekor keys that the user trusts, by ID. An instance has several once it has changed its key.
type Keys map[entry.Hash]signature.Verifier

// LoadKeys reads a file of PEM public keys.
func LoadKeys(path string) (Keys, error) {
	text, err := userfile.ReadText(path, maxKeysSize)
	if err != nil {
		return nil, err
	}
	keys, err := ParseKeys(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return keys, nil
}

// encoding/pem skips a damaged or indented block without a word, which would drop a key.
var keyBlock = regexp.MustCompile(`-----BEGIN PUBLIC KEY-----([^-]*)-----END PUBLIC KEY-----`)

// ParseKeys decodes one or more PEM public keys. Text between them is ignored.
func ParseKeys(text []byte) (Keys, error) {
	blocks := keyBlock.FindAllSubmatch(text, -1)
	switch {
	case bytes.Contains(text, []byte("PRIVATE")):
		return nil, errors.New("it holds a private key; give Rekor's public key")
	case len(blocks) == 0:
		return nil, errors.New(`it holds no Rekor key; give the PEM text from "-----BEGIN PUBLIC KEY-----" to "-----END PUBLIC KEY-----"`)
	case bytes.Count(text, []byte("--BEGIN")) != len(blocks) || bytes.Count(text, []byte("--END")) != len(blocks):
		return nil, errors.New("one of its PEM blocks is cut short or is not a PUBLIC KEY; keep only Rekor's public keys")
	}
	keys := Keys{}
	for i, block := range blocks {
		if err := keys.add(string(block[1])); err != nil {
			return nil, fmt.Errorf("key %d cannot be used; copy it again from Rekor's operator: %w", i+1, err)
		}
	}
	return keys, nil
}

func (keys Keys) add(encoded string) error {
	der, err := userfile.Base64(encoded)
	if err != nil {
		return err
	}
	public, err := x509.ParsePKIXPublicKey(der)
	if err != nil {
		return errors.New("it is not a PKIX public key")
	}
	keys[sha256.Sum256(der)], err = signature.LoadVerifier(public, crypto.SHA256)
	return err
}
