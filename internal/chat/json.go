package chat

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

type object = map[string]any

const (
	// maxDepth bounds the work of the canonical form, which moves a value once for each object around it.
	maxDepth = 128
	// maxRequestValues bounds memory: two bytes of JSON can decode to hundreds.
	maxRequestValues = 200_000
)

// longDigits is the length from which a whole number may not fit a double.
const longDigits = 16

// measure returns the depth of JSON, about how many values it has, and its longest run of digits. It builds nothing.
func measure(data []byte) (depth, values, digits int) {
	level, run, inString := 0, 0, false
	for i := 0; i < len(data); i++ {
		if run++; inString || data[i] < '0' || data[i] > '9' {
			run = 0
		}
		digits = max(digits, run)
		switch c := data[i]; {
		case c == '"':
			inString = !inString
		case inString && c == '\\':
			i++
		case inString:
		case c == '{' || c == '[':
			level, values = level+1, values+1
			depth = max(depth, level)
		case c == '}' || c == ']':
			level--
		case c == ',':
			values++
		}
	}
	return depth, values, digits
}

// keepLongIntegers leaves them as they are written. Tools take such ids exactly, so two must not pass for one.
var keepLongIntegers = json.WithUnmarshalers(json.UnmarshalFromFunc(func(decoder *jsontext.Decoder, v *any) error {
	if decoder.PeekKind() != '0' {
		return errors.ErrUnsupported
	}
	number, err := decoder.ReadValue()
	if err != nil {
		return err
	}
	if *v, err = strconv.ParseFloat(string(number), 64); len(number) >= longDigits && !bytes.ContainsAny(number, ".eE") {
		*v = number.Clone()
	}
	return err
}))

// decode reads I-JSON (RFC 7493), on which parsers agree. The library's errors quote keys, so none is passed on.
func decode(data []byte) (any, error) {
	depth, _, digits := measure(data)
	if depth > maxDepth {
		return nil, fmt.Errorf("the JSON is nested more than %d deep", maxDepth)
	}
	var v any
	var options []json.Options
	if digits >= longDigits { // the slower way
		options = append(options, keepLongIntegers)
	}
	err := json.Unmarshal(data, &v, options...)
	if err == nil {
		return v, nil
	}
	syntax, ok := errors.AsType[*jsontext.SyntacticError](err)
	switch {
	case bytes.HasPrefix(data, []byte("\ufeff")):
		return nil, errors.New("the JSON starts with a byte-order mark, which must be left out")
	case !ok:
		return nil, errors.New("the JSON holds a number that is out of range")
	case errors.Is(err, jsontext.ErrDuplicateName):
		return nil, fmt.Errorf("the JSON repeats a key at byte %d", syntax.ByteOffset)
	default:
		return nil, fmt.Errorf("the JSON is malformed, cut short or not UTF-8 at byte %d", syntax.ByteOffset)
	}
}

func decodeObject(data []byte) (object, error) {
	v, err := decode(data)
	if err != nil {
		return nil, err
	}
	o, ok := v.(object)
	if !ok {
		return nil, errors.New("the JSON is not an object")
	}
	return o, nil
}

// decodeHistory reads a canonical prompt.
func decodeHistory(prompt []byte) (history []object, ok bool) {
	v, err := decode(prompt)
	var r reader
	history = r.objects(object{"": v}, "")
	return history, err == nil && r.err == nil
}

// canonical follows RFC 8785, but keeps the digits of long whole numbers.
func canonical(v any) ([]byte, error) {
	data, err := json.Marshal(v)
	if err == nil {
		err = (*jsontext.Value)(&data).Canonicalize(jsontext.CanonicalizeRawInts(false))
	}
	if err != nil {
		return nil, errors.New("the content has no canonical form")
	}
	return data, nil
}

// A reader takes typed members out of objects and keeps the first mismatch. Null reads as an absent member.
type reader struct{ err error }

func (r *reader) fail(format string, args ...any) {
	if r.err == nil {
		r.err = fmt.Errorf(format, args...)
	}
}

func member[T any](r *reader, o object, key, kind string) T {
	v, ok := o[key].(T)
	if !ok && o[key] != nil {
		r.fail("%q must be %s", key, kind)
	}
	return v
}

func (r *reader) string(o object, key string) string { return member[string](r, o, key, "a string") }
func (r *reader) object(o object, key string) object { return member[object](r, o, key, "an object") }

func (r *reader) objects(o object, key string) []object {
	var list []object
	for _, item := range member[[]any](r, o, key, "a list") {
		element, ok := item.(object)
		if !ok {
			r.fail("%q must be a list of objects", key)
		}
		list = append(list, element)
	}
	return list
}

// index refuses what clients would round, wrap or convert in different ways.
func (r *reader) index(o object, key string) int {
	n := member[float64](r, o, key, "a number")
	if n < 0 || n > math.MaxUint16 || n != math.Trunc(n) {
		r.fail("%q must be a whole number from 0 to %d", key, math.MaxUint16)
		return 0
	}
	return int(n)
}

// A shape lists the keys that matter in one of the API's own objects, or in a list of them. A key's shape is
// nil if its value is not the API's own: a tool's schema may well have both "id" and "ID".
type shape map[string]shape

// check refuses keys that a parser which ignores case, such as Go's, would read otherwise than we do.
func (s shape) check(r *reader, v any) {
	switch v := v.(type) {
	case []any:
		for _, item := range v {
			s.check(r, item)
		}
	case object:
		variants := map[string]bool{}
		for key, value := range v {
			if inner := s[key]; inner != nil {
				inner.check(r, value)
			}
			folded := strings.Map(foldCase, key)
			if folded == key {
				continue
			}
			if _, known := s[folded]; known {
				r.fail("the key %q must be written in lower case", folded)
			} else if _, twin := v[folded]; twin || variants[folded] {
				r.fail("two keys of one object differ only in case")
			}
			variants[folded] = true
		}
	}
}

// foldCase goes by way of upper case to catch letters such as the long s.
func foldCase(c rune) rune { return unicode.ToLower(unicode.ToUpper(c)) }
