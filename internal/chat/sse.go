package chat

import (
	"bufio"
	"bytes"
	"errors"
	"io"
)

const (
	terminator = "[DONE]"
	errorEvent = "error"
)

var errCutShort = errors.New("the stream ends before its last event")

// An Event is a server-sent event.
type Event struct {
	Name string
	Data []byte
}

// Done is the last event of a chat completion's stream.
var Done = Event{Data: []byte(terminator)}

func (e Event) isDone() bool { return string(e.Data) == terminator }

// WriteEvents writes events in the one spelling that all clients read alike: event and data lines only, each
// ended by LF.
func WriteEvents(events ...Event) []byte {
	var out []byte
	for _, e := range events {
		out = e.appendTo(out)
	}
	return out
}

func (e Event) appendTo(out []byte) []byte {
	if e.Name != "" {
		out = append(append(append(out, "event: "...), e.Name...), '\n')
	}
	for line := range bytes.SplitSeq(e.Data, []byte("\n")) {
		out = append(append(append(out, "data: "...), line...), '\n')
	}
	return append(out, '\n')
}

type eventReader struct {
	lines   lineReader
	started bool
}

func newEventReader(r io.Reader) *eventReader {
	return &eventReader{lines: lineReader{in: bufio.NewReader(r)}}
}

// next returns the next event that has data or reports an error. Like the SDKs, it takes the terminator by its
// first bytes, and waits for no blank line after it.
func (r *eventReader) next() (Event, error) {
	var e Event
	for {
		line, err := r.lines.next()
		if err != nil && !errors.Is(err, io.EOF) {
			return Event{}, err
		}
		if !r.started {
			line, r.started = bytes.TrimPrefix(line, []byte("\ufeff")), true
		}
		name, value, _ := bytes.Cut(line, []byte(":"))
		value = bytes.TrimPrefix(value, []byte(" "))
		switch {
		case string(name) == "data" && len(e.Data) == 0 && bytes.HasPrefix(value, []byte(terminator)):
			return Done, nil
		case err != nil:
			return Event{}, errCutShort
		case string(name) == "data":
			e.Data = append(append(e.Data, value...), '\n')
		case string(name) == "event":
			e.Name = string(value)
		case string(name) == "error": // llama.cpp's own spelling
			return Event{}, errReported
		case len(line) == 0:
			if len(bytes.TrimSpace(e.Data)) > 0 || e.Name == errorEvent {
				e.Data = bytes.TrimSuffix(e.Data, []byte("\n"))
				return e, nil
			}
			e = Event{}
		}
	}
}

// A lineReader ends lines at LF, CRLF or CR, without waiting to see what follows a CR.
type lineReader struct {
	in      *bufio.Reader
	line    []byte
	afterCR bool
}

// next returns a line that is valid until the next call. With an error, it returns what there was of the line.
func (l *lineReader) next() ([]byte, error) {
	l.line = l.line[:0]
	for {
		c, err := l.in.ReadByte()
		if err != nil {
			return l.line, err
		}
		endsCRLF := l.afterCR && c == '\n'
		l.afterCR = c == '\r'
		switch {
		case endsCRLF:
		case c == '\n' || c == '\r':
			return l.line, nil
		default:
			l.line = append(l.line, c)
		}
	}
}
