package chat

import (
	"fmt"
	"math"
	"strings"
	"unicode"
)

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
