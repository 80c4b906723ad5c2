package entry

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"golang.org/x/crypto/cryptobyte"
)

var (
	// ErrMalformed means that bytes are not the one valid encoding of anything.
	ErrMalformed = errors.New("bad encoding")
	// ErrSignature means that a signature does not verify under the key that it names.
	ErrSignature = errors.New("bad signature")
	// ErrUnsupported means that bytes may be valid under a later version of these formats.
	ErrUnsupported = errors.New("needs a newer release of Rollcall")
)

func malformed(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrMalformed, fmt.Sprintf(format, args...))
}

func unsupported(format string, args ...any) error {
	return fmt.Errorf("%s %w", fmt.Sprintf(format, args...), ErrUnsupported)
}

// A reader decodes fields in order and remembers the first failure, after which it returns zero values.
type reader struct {
	rest cryptobyte.String
	what string
	err  error
}

func (r *reader) fail(err error) {
	if r.err == nil {
		r.err = err
	}
	r.rest = nil
}

func (r *reader) need(ok bool) {
	if !ok {
		r.fail(malformed("%s is cut short", r.what))
	}
}

// end returns the first failure, or an error if bytes are left over.
func (r *reader) end() error {
	if !r.rest.Empty() {
		r.fail(malformed("%s has %d bytes after its end", r.what, len(r.rest)))
	}
	return r.err
}

func (r *reader) uint8() (v uint8)   { r.need(r.rest.ReadUint8(&v)); return v }
func (r *reader) uint16() (v uint16) { r.need(r.rest.ReadUint16(&v)); return v }
func (r *reader) uint32() (v uint32) { r.need(r.rest.ReadUint32(&v)); return v }
func (r *reader) uint48() (v uint64) { r.need(r.rest.ReadUint48(&v)); return v }
func (r *reader) uint64() (v uint64) { r.need(r.rest.ReadUint64(&v)); return v }
func (r *reader) hash() (h Hash)     { r.need(r.rest.CopyBytes(h[:])); return h }
func (r *reader) head() Head         { return Head{Size: r.uint64(), Root: r.hash()} }
func (r *reader) text8() string      { return string(r.bytes(int(r.uint8()))) }
func (r *reader) bytes16() []byte    { return r.bytes(int(r.uint16())) }

func (r *reader) bytes(n int) (v []byte) {
	if n > 0 {
		r.need(r.rest.ReadBytes(&v, n))
	}
	return v[:len(v):len(v)]
}

func (r *reader) bool() bool {
	v := r.uint8()
	if v > 1 {
		r.fail(malformed("%s has a flag of %d, which must be 0 or 1", r.what, v))
	}
	return v == 1
}

func (r *reader) key() PublicKey {
	algorithm, key := r.uint8(), r.bytes16()
	switch {
	case r.err != nil:
	case algorithm > algorithmEd25519:
		r.fail(unsupported("signature algorithm %d", algorithm))
	case algorithm != algorithmEd25519 || len(key) != len(PublicKey{}):
		r.fail(malformed("%s has a key of algorithm %d and %d bytes", r.what, algorithm, len(key)))
	default:
		if err := PublicKey(key).Check(); err != nil {
			r.fail(malformed("%s: %v", r.what, err))
		}
		return PublicKey(key)
	}
	return PublicKey{}
}

// magic reads a format's letters and version.
func (r *reader) magic(letters string) {
	if string(r.bytes(len(letters))) != letters {
		r.err = nil
		r.fail(malformed("%s does not start with %q", r.what, letters))
	}
	switch v := r.uint8(); {
	case v > formatVersion:
		r.fail(unsupported("%s, in format version %d,", r.what, v))
	case v == 0:
		r.fail(malformed("%s has version 0", r.what))
	}
}

// A writer encodes the fields that a reader decodes.
type writer struct{ cryptobyte.Builder }

func (w *writer) hash(h Hash) { w.AddBytes(h[:]) }
func (w *writer) head(h Head) { w.AddUint64(h.Size); w.hash(h.Root) }

func (w *writer) key(k PublicKey) {
	w.AddUint8(algorithmEd25519)
	w.bytes16(k[:])
}

func (w *writer) magic(letters string) {
	w.AddBytes([]byte(letters))
	w.AddUint8(formatVersion)
}

func (w *writer) bool(v bool) {
	if v {
		w.AddUint8(1)
	} else {
		w.AddUint8(0)
	}
}

func (w *writer) text8(text string) {
	w.AddUint8LengthPrefixed(func(b *cryptobyte.Builder) { b.AddBytes([]byte(text)) })
}

func (w *writer) bytes16(data []byte) {
	w.AddUint16LengthPrefixed(func(b *cryptobyte.Builder) { b.AddBytes(data) })
}

// list writes a count of one byte, and then the items. The caller has limited their number.
func list[T any](w *writer, items []T, write func(T)) {
	w.AddUint8(uint8(len(items)))
	for _, item := range items {
		write(item)
	}
}

func listOf[T any](r *reader, read func() T) (items []T) {
	for n := r.uint8(); n > 0 && r.err == nil; n-- {
		items = append(items, read())
	}
	return items
}

// optional writes whether there is an item, and then the item.
func optional[T any](w *writer, item *T, write func(T)) {
	w.bool(item != nil)
	if item != nil {
		write(*item)
	}
}

func optionalOf[T any](r *reader, read func() T) *T {
	if !r.bool() {
		return nil
	}
	return new(read())
}

// checkNames checks a set of names, which has one encoding only if it is in order.
func checkNames(what string, names []string, limit int) error {
	if len(names) > limit {
		return fmt.Errorf("%s are %d, over the limit of %d", what, len(names), limit)
	}
	for i, name := range names {
		if err := CheckName(name); err != nil {
			return err
		}
		if i > 0 && name <= names[i-1] {
			return fmt.Errorf("%s must be in ascending order, each once", what)
		}
	}
	return nil
}

// CheckName refuses what cannot name a service, model, safeguard or platform: a name is 1 to 255 bytes of UTF-8
// without control characters. The set is fixed here, not taken from Unicode tables, so that it never changes.
func CheckName(name string) error {
	control := func(r rune) bool { return r < 0x20 || (r >= 0x7f && r <= 0x9f) }
	if name == "" || len(name) > 255 || !utf8.ValidString(name) || strings.ContainsFunc(name, control) {
		return fmt.Errorf("the name %.40q must be 1 to 255 bytes of UTF-8 without control characters", name)
	}
	return nil
}
