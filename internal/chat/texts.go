package chat

import (
	"encoding/hex"
	"errors"
	"io"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/go-json-experiment/json/jsontext"
)

// maxEmbedding is how many layers of JSON inside a string are decoded. Each can cost a scan of the whole body.
const maxEmbedding = 4

// A textSet collects texts, each once, since keys and labels repeat in every message and chunk.
type textSet struct {
	list []string
	// opened holds every text in list, with how many layers inside it have been decoded.
	opened map[string]int
}

// addValue adds every key and string in a decoded value, which is that of the member named key.
func (s *textSet) addValue(key string, v any) {
	switch v := v.(type) {
	case string:
		s.add(key, v)
	case []any:
		for _, item := range v {
			s.addValue("", item)
		}
	case object:
		for name, value := range v {
			s.add("", name)
			s.addValue(name, value)
		}
	}
}

// addJoined adds the parts of a message's content in both of the ways that servers join them.
func (s *textSet) addJoined(parts []string) {
	s.add("", strings.Join(parts, ""))
	s.add("", strings.Join(parts, "\n"))
}

// add adds the value of the member named key. Tool arguments, tool results and structured replies are JSON
// that their reader will decode, so what is inside them is added too.
func (s *textSet) add(key, text string) {
	s.addLayers(text, key == "arguments" || key == "partial_json", maxEmbedding)
}

func (s *textSet) addLayers(text string, isJSON bool, layers int) {
	if !isJSON && !looksLikeJSON(text) {
		layers = 0
	}
	done, seen := s.opened[text]
	if text == "" || (seen && done >= layers) {
		return
	}
	if s.opened == nil {
		s.opened = map[string]int{}
	}
	s.opened[text] = layers
	if !seen {
		s.list = append(s.list, text)
	}
	if layers == 0 {
		return
	}
	// A model's JSON is often flawed, and its readers forgiving, so it is read as far as can be and not refused.
	decoder := jsontext.NewDecoder(strings.NewReader(text), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	for {
		token, err := decoder.ReadToken()
		if err != nil {
			if !errors.Is(err, io.EOF) {
				s.addLayers(unescape(text), false, 0)
				// A string that a stream has yet to close must be seen before any of it leaves.
				if open, ok := strings.CutPrefix(strings.TrimLeft(text[decoder.InputOffset():], " \t\r\n:,"), `"`); ok {
					s.addLayers(unescape(open), false, layers-1)
				}
			}
			return
		}
		if token.Kind() == '"' {
			s.addLayers(token.String(), false, layers-1)
		}
	}
}

func looksLikeJSON(text string) bool {
	text = strings.TrimLeft(text, " \t\r\n\ufeff")
	return text != "" && (text[0] == '{' || text[0] == '[')
}

// unescape undoes JSON's escapes wherever they stand, and leaves all else.
func unescape(text string) string {
	const escapes, meanings = `"\/bfnrt`, "\"\\/\b\f\n\r\t"
	var out strings.Builder
	for {
		at := strings.IndexByte(text, '\\')
		if at < 0 || at == len(text)-1 {
			return out.String() + text
		}
		out.WriteString(text[:at])
		text = text[at:]
		if i := strings.IndexByte(escapes, text[1]); i >= 0 {
			out.WriteByte(meanings[i])
			text = text[2:]
		} else if c, rest, ok := cutCodeUnit(text); ok {
			if low, after, ok := cutCodeUnit(rest); ok && utf16.DecodeRune(c, low) != unicode.ReplacementChar {
				c, rest = utf16.DecodeRune(c, low), after
			}
			out.WriteRune(c)
			text = rest
		} else {
			out.WriteByte('\\')
			text = text[1:]
		}
	}
}

func cutCodeUnit(text string) (unit rune, rest string, ok bool) {
	if len(text) < len(`\u0000`) || !strings.HasPrefix(text, `\u`) {
		return 0, text, false
	}
	b, err := hex.DecodeString(text[2:6])
	if err != nil {
		return 0, text, false
	}
	return rune(b[0])<<8 | rune(b[1]), text[6:], true
}
