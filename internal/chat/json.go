package chat

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"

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
