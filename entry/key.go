package entry

import (
	"bytes"
	"crypto/ed25519"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"sync/atomic"

	"filippo.io/edwards25519"
)

const algorithmEd25519 = 1

// A PublicKey is an Ed25519 key that signs entries or receipts. Its text form is hexadecimal.
type PublicKey [ed25519.PublicKeySize]byte

// PublicKeyOf returns the public half of a private key.
func PublicKeyOf(key ed25519.PrivateKey) PublicKey {
	return PublicKey(key.Public().(ed25519.PublicKey))
}

// soundKeys remembers keys that have passed, by their first bytes. A check takes a sixth as long as a signature's,
// and most entries are signed by a key that has signed before.
var soundKeys [1 << 16]atomic.Pointer[PublicKey]

// Check refuses a key that is not the one encoding of a curve point, or that has small order.
// Anyone can sign under a small-order key, so its signatures would prove nothing.
func (k PublicKey) Check() error {
	slot := &soundKeys[binary.BigEndian.Uint16(k[:])]
	if known := slot.Load(); known != nil && *known == k {
		return nil
	}
	point, err := new(edwards25519.Point).SetBytes(k[:])
	if err != nil || !bytes.Equal(point.Bytes(), k[:]) {
		return errors.New("the key is not a canonical Ed25519 point")
	}
	if point.MultByCofactor(point).Equal(edwards25519.NewIdentityPoint()) == 1 {
		return errors.New("the key has small order, so anyone could sign with it")
	}
	slot.Store(new(k))
	return nil
}

func (k PublicKey) verifies(message, signature []byte) bool {
	return ed25519.Verify(k[:], message, signature)
}

func (k PublicKey) String() string { return hex.EncodeToString(k[:]) }

// MarshalText implements [encoding.TextMarshaler].
func (k PublicKey) MarshalText() ([]byte, error) { return Hash(k).MarshalText() }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (k *PublicKey) UnmarshalText(text []byte) error { return (*Hash)(k).UnmarshalText(text) }
