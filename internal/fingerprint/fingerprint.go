// Package fingerprint makes the short values that two people read to each other to confirm a key or a policy.
package fingerprint

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"slices"
	"strings"
	"unicode"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/userfile"
)

// A Fingerprint is the first 160 bits of a SHA-256. Its text form is ten groups of four hexadecimal digits.
type Fingerprint [20]byte

// OfKey returns the fingerprint of a public key's bytes. No name goes into it, since entries carry none.
func OfKey(public []byte) Fingerprint {
	return OfDigest(sha256.Sum256(slices.Concat([]byte("rollcall/fingerprint/v1\n"), public)))
}

// OfVerifierKey is like [OfKey], for a key that a policy or a key file has accepted. It is zero for other text.
func OfVerifierKey(text string) Fingerprint {
	fields := strings.SplitN(text, "+", 3)
	raw, err := base64.StdEncoding.DecodeString(fields[len(fields)-1])
	if err != nil || len(raw) < 2 {
		return Fingerprint{}
	}
	return OfKey(raw[1:])
}

// OfDigest returns the fingerprint of a policy with this digest.
func OfDigest(digest entry.Hash) Fingerprint { return Fingerprint(digest[:len(Fingerprint{})]) }

// Parse reads a fingerprint as a person would type it.
func Parse(text string) (Fingerprint, error) {
	raw, err := userfile.Hex(strings.Join(strings.FieldsFunc(text, func(r rune) bool { return unicode.Is(unicode.Dash, r) }), ""))
	if err != nil || len(raw) != len(Fingerprint{}) {
		return Fingerprint{}, errors.New("a fingerprint has 40 hexadecimal digits, in ten groups of four; give all of them, in quotes if there are spaces")
	}
	return Fingerprint(raw), nil
}

func (f Fingerprint) String() string {
	var groups []string
	for pair := range slices.Chunk(f[:], 2) {
		groups = append(groups, hex.EncodeToString(pair))
	}
	return strings.Join(groups, "-")
}

// MarshalText implements [encoding.TextMarshaler].
func (f Fingerprint) MarshalText() ([]byte, error) { return []byte(f.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (f *Fingerprint) UnmarshalText(text []byte) (err error) {
	*f, err = Parse(string(text))
	return err
}
