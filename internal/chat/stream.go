package chat

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
)

// A Stream reads a model's event stream, one event at a time, and spells it anew as [WriteEvents] does.
type Stream struct {
	api      *API
	events   *eventReader
	gatherer gatherer
	out      []byte
	done     bool

	inspection
	// root leads to the places in which strings of different events are joined.
	root place
	hold holdBack
}

// NewStream reads from r, which the caller limits. For the hold-back, see [Stream.Settled].
func (a *API) NewStream(r io.Reader, holdBackChars int) *Stream {
	return &Stream{api: a, events: newEventReader(r), gatherer: a.dialect.newGatherer(), hold: holdBack{chars: holdBackChars}}
}

// NewSkimmer returns a stream that only tells events apart, and keeps nothing but their bytes. It has no content.
func (a *API) NewSkimmer(r io.Reader) *Stream {
	return &Stream{api: a, events: newEventReader(r), gatherer: skimmer{}}
}

type skimmer struct{}

func (skimmer) gather(*reader, object)   {}
func (skimmer) choices(*reader) []choice { return nil }
func (skimmer) inspect(*Stream, object)  {}

// Next takes in one more event, or returns [io.EOF] if the last one is in. It refuses an event that another parser
// could read differently.
func (s *Stream) Next() error {
	s.hold.event = len(s.out)
	event, err := s.read()
	if event != nil {
		s.gatherer.inspect(s, event)
		return s.err
	}
	return err
}

// eventName has no room for a line break, or for what a client might trim.
var eventName = regexp.MustCompile(`^[a-z0-9_.]{1,128}$`)

// read gathers one event, and returns it decoded unless it is the terminator.
func (s *Stream) read() (object, error) {
	if s.done {
		return nil, io.EOF
	}
	e, err := s.events.next()
	named := s.api.lastEvents != nil
	switch {
	case err != nil:
		return nil, err
	case e.Name == errorEvent:
		return nil, errReported
	case e.isDone() && named:
		return nil, errCutShort
	case e.isDone():
		s.out, s.done = e.appendTo(s.out), true
		return nil, nil
	}
	event, err := decodeSuccess(e.Data)
	if err != nil {
		return nil, err
	}
	var name string
	if named {
		// Some clients go by the name and others by the type.
		if name, _ = event["type"].(string); !eventName.MatchString(name) || (e.Name != "" && e.Name != name) {
			return nil, errors.New(`an event's "type" is missing, malformed, or not the event's name`)
		}
	}
	if s.gatherer.gather(&s.reader, event); s.err != nil {
		return nil, s.err
	}
	if _, padded := event[paddingKey].(string); padded {
		blankPadding(e.Data)
		event[paddingKey] = nil
	}
	s.out, s.done = Event{name, e.Data}.appendTo(s.out), slices.Contains(s.api.lastEvents, name)
	return event, nil
}

// paddingKey has random letters by which OpenAI hides the length of a token. Rules would match them by chance.
const paddingKey = "obfuscation"

// blankPadding overwrites them in an event that is known to be valid, and keeps its length.
func blankPadding(data []byte) {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(data))
	_, _ = decoder.ReadToken()
	for decoder.PeekKind() == '"' {
		key, _ := decoder.ReadToken()
		isPadding := key.String() == paddingKey
		if value, _ := decoder.ReadValue(); isPadding {
			end := int(decoder.InputOffset())
			for i := end - len(value) + 1; i < end-1; i++ {
				data[i] = '_'
			}
			return
		}
	}
}

// Done reports whether the last event is in.
func (s *Stream) Done() bool { return s.done }

// Bytes returns the events so far. Later events change none of it.
func (s *Stream) Bytes() []byte { return slices.Clip(s.out) }

// Length returns about how many characters of running text are in.
func (s *Stream) Length() int { return s.hold.total }

// Settled returns how much of an unfinished stream's [Stream.Bytes] may be released once its [Stream.Content] has
// passed: the events whose strings are each followed by the hold-back, in the place where they are joined. So a
// phrase no longer than the hold-back is seen whole before any of it leaves. A place that lay still while running
// text grew by the hold-back holds nothing up, as when an answer follows reasoning.
func (s *Stream) Settled() int { return s.hold.settled(len(s.out)) }

// Content returns what there is to check so far.
func (s *Stream) Content() (Content, error) {
	var open textSet
	joined := &open
	if s.done {
		joined = &s.texts
	}
	for _, p := range s.hold.places {
		joined.add(p.key, p.text.String())
	}
	content, err := s.content(addChoices(joined, s.gatherer.choices(&s.reader)))
	content.Open = open.list
	return content, err
}

// Reply is [API.Reply] for a stream that is done.
func (s *Stream) Reply() ([]byte, error) {
	choices := s.gatherer.choices(&s.reader)
	if len(choices) == 0 {
		s.fail(`it has no "choices"`)
	}
	if s.err != nil {
		return nil, s.err
	}
	return canonical(choices)
}
