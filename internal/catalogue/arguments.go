package catalogue

import (
	"bytes"
	"errors"
	"io"
	"math"
	"strconv"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json/jsontext"
)

// maxArgumentsSize is the most bytes in a call's arguments.
const maxArgumentsSize = 256 << 10

const (
	maxArgumentDepth  = 32
	maxArgumentValues = 8192
	maxNumberBytes    = 40
	// maxExact is the largest integer that no neighbour is rounded to in a parser that has only doubles.
	maxExact = 1<<53 - 1
)

// parseArguments reads a JSON object, and refuses whatever the tool's parser might read in another way.
func parseArguments(data []byte) (map[string]any, Code) {
	if len(data) > maxArgumentsSize {
		return nil, OversizedArguments
	}
	// Clients send these for a tool without arguments.
	if bare := bytes.Trim(data, " \t\r\n"); len(bare) == 0 || string(bare) == "null" {
		return map[string]any{}, Allowed
	}
	// The decoder lets these pass so that they can be told from bad syntax.
	p := argumentParser{in: jsontext.NewDecoder(bytes.NewBuffer(data), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))}
	value, code := p.value()
	if code != Allowed {
		return nil, code
	}
	object, ok := value.(map[string]any)
	if _, err := p.in.ReadToken(); !ok || !errors.Is(err, io.EOF) {
		return nil, MalformedArguments
	}
	return object, Allowed
}

type argumentParser struct {
	in     *jsontext.Decoder
	values int
}

func (p *argumentParser) value() (any, Code) {
	if p.values++; p.values > maxArgumentValues || p.in.StackDepth() > maxArgumentDepth {
		return nil, OversizedArguments
	}
	if p.in.PeekKind() == '"' {
		return p.text()
	}
	token, err := p.in.ReadToken()
	if err != nil {
		return nil, MalformedArguments
	}
	switch token.Kind() {
	case '{':
		return p.object()
	case '[':
		return p.list()
	case '0':
		return parseNumber(token.String())
	case 't', 'f':
		return token.Bool(), Allowed
	case 'n':
		return nil, Allowed
	}
	return nil, MalformedArguments
}

// text refuses bad UTF-8 and lone surrogates, which parsers drop, keep or replace, and NUL, where C stops reading.
func (p *argumentParser) text() (string, Code) {
	quoted, err := p.in.ReadValue()
	if err != nil {
		return "", MalformedArguments
	}
	text, err := jsontext.AppendUnquote(nil, quoted)
	if err != nil || bytes.IndexByte(text, 0) >= 0 {
		return "", AmbiguousArguments
	}
	return string(text), Allowed
}

func (p *argumentParser) object() (any, Code) {
	object, seen := map[string]any{}, map[string]bool{}
	for p.in.PeekKind() == '"' {
		key, code := p.text()
		if code != Allowed {
			return nil, code
		}
		// By way of upper case, to catch letters such as the long s.
		folded := strings.Map(func(c rune) rune { return unicode.ToLower(unicode.ToUpper(c)) }, key)
		if seen[folded] {
			return nil, AmbiguousArguments
		}
		seen[folded] = true
		if object[key], code = p.value(); code != Allowed {
			return nil, code
		}
	}
	return object, p.end()
}

func (p *argumentParser) list() (any, Code) {
	list := []any{}
	for p.in.PeekKind() != ']' {
		item, code := p.value()
		if code != Allowed {
			return nil, code
		}
		list = append(list, item)
	}
	return list, p.end()
}

func (p *argumentParser) end() Code {
	if _, err := p.in.ReadToken(); err != nil {
		return MalformedArguments
	}
	return Allowed
}

// parseNumber takes only a number that is the same as a decimal and as a double's shortest spelling.
func parseNumber(literal string) (any, Code) {
	if len(literal) > maxNumberBytes {
		return nil, AmbiguousArguments
	}
	n, err := strconv.ParseFloat(literal, 64)
	if err != nil || math.Abs(n) > maxExact || digits(literal) != digits(strconv.FormatFloat(n, 'e', -1, 64)) {
		return nil, AmbiguousArguments
	}
	if strings.ContainsAny(literal, ".eE") {
		return n, Allowed
	}
	return int64(n), Allowed
}

// digits returns a number's significant digits.
func digits(literal string) string {
	mantissa, _, _ := strings.Cut(strings.ToLower(literal), "e")
	return strings.Trim(strings.Replace(mantissa, ".", "", 1), "-0")
}
