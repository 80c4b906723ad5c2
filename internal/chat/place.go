package chat

import (
	"strings"
	"unicode/utf8"
)

// A place gathers the strings that a stream's events put in one spot, whether or not we know that spot.
// Elements of a list share a place if they have the same index, or none.
type place struct {
	key   string
	text  strings.Builder
	inner map[any]*place

	// length never counts more characters than text has once its JSON escapes are undone.
	length, inEscape int
	// held has the pieces that less than the hold-back follows, oldest first.
	held []piece
}

// A piece ends at a length of its place, and came in the event that starts at a byte of the stream.
type piece struct{ end, event int }

// at returns the place at the end of a path of keys and indexes.
func (p *place) at(path ...any) *place {
	for _, step := range path {
		if p.inner == nil {
			p.inner = map[any]*place{}
		}
		if p.inner[step] == nil {
			key, _ := step.(string)
			p.inner[step] = &place{key: key}
		}
		p = p.inner[step]
	}
	return p
}

// join appends the strings in v to their places under p. The shape leads to running text, which is read only once
// joined: a piece of it, checked on its own, would give the middle of a word the look of a word.
func (s *Stream) join(p *place, running shape, v any) {
	switch v := v.(type) {
	case string:
		s.hold.extend(p, v, running != nil)
		if running == nil {
			s.texts.add(p.key, v)
		}
	case []any:
		for _, item := range v {
			element, _ := item.(object)
			index, _ := element["index"].(float64)
			s.join(p.at(index), running, item)
		}
	case object:
		for key, value := range v {
			s.texts.add("", key)
			switch _, isList := value.([]any); {
			case key == "top_logprobs" && isList: // alternatives, which do not follow one another
				s.texts.addValue(key, value)
				s.addAlternatives(v)
			case key == "bytes" && isList:
				s.hold.extend(p.at(key), s.bytesOf(v), false)
			default:
				s.join(p.at(key), running[key], value)
			}
		}
	}
}

// joinExcept is join for an event whose labels are stated anew each time, so that nobody joins them.
func (s *Stream) joinExcept(p *place, running shape, event object, labels shape) {
	rest := make(object, len(event))
	for key, value := range event {
		if _, isLabel := labels[key]; isLabel {
			s.texts.add("", key)
			s.texts.addValue(key, value)
		} else {
			rest[key] = value
		}
	}
	s.join(p, running, rest)
}

// A holdBack tracks which events are followed by enough text. See [Stream.Settled].
type holdBack struct {
	chars int
	// event is where the newest event starts.
	event int
	// places are those that have text.
	places []*place
	total  int
	// stillBefore is an event's end since which some running text has grown by chars.
	stillBefore int
}

func (h *holdBack) extend(p *place, text string, running bool) {
	if text == "" {
		return
	}
	if p.text.Len() == 0 {
		h.places = append(h.places, p)
	}
	p.text.WriteString(text)
	if h.chars == 0 {
		return
	}
	before := p.length
	for i := range len(text) {
		switch c := text[i]; {
		case c == '\\':
			p.inEscape = len("u0000")
		case p.inEscape > 0:
			p.inEscape--
		case utf8.RuneStart(c):
			p.length++
		}
	}
	p.held = append(p.held, piece{p.length, h.event})
	for ; p.length-p.held[0].end > h.chars; p.held = p.held[1:] {
		if running {
			h.stillBefore = max(h.stillBefore, p.held[0].event+1)
		}
	}
	if running {
		h.total += p.length - before
	}
}

func (h *holdBack) settled(size int) int {
	for _, p := range h.places {
		if p.held == nil {
			return 0
		}
		if p.held[len(p.held)-1].event >= h.stillBefore {
			size = min(size, p.held[0].event)
		}
	}
	return size
}
