package chat

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

const twoEvents = "data: {\ndata: }\n\ndata: {}\n\ndata: [DONE]\n\n"

var spellings = []string{
	twoEvents,
	"\ufeff" + twoEvents,
	strings.ReplaceAll(twoEvents, "\n", "\r\n"),
	strings.ReplaceAll(twoEvents, "\n", "\r"),
	strings.ReplaceAll(twoEvents, ": ", ":"),
	strings.TrimSpace(twoEvents),
	twoEvents + "data: 3\n\n",
	": hello\n\n\nid: 1\nevent: chunk\nretry: 5\ndata: {\r: inside\r\ndata: }\n\rdata:\n\nData: 9\ndata: {}\r\r\ndata: [DONE] and more\n",
}

func readAll(a *API, r io.Reader) (*Stream, error) {
	s := a.NewStream(r, 0)
	for !s.Done() {
		if err := s.Next(); err != nil {
			return nil, err
		}
	}
	return s, nil
}

func respell(r io.Reader) ([]byte, error) {
	s, err := readAll(Completions, r)
	if err != nil {
		return nil, err
	}
	return s.Bytes(), nil
}

func TestReadStream(t *testing.T) {
	for _, stream := range spellings {
		if got, err := respell(iotest.OneByteReader(strings.NewReader(stream))); string(got) != twoEvents {
			t.Errorf("%q: got %q, %v", stream, got, err)
		}
	}
}

func TestStreamCutAnywhereIsRefused(t *testing.T) {
	for n := range len(strings.TrimSpace(twoEvents)) {
		if got, err := respell(strings.NewReader(twoEvents[:n])); !errors.Is(err, errCutShort) {
			t.Errorf("%q: got %q, %v", twoEvents[:n], got, err)
		}
	}
}

func TestStreamThatReportsAnError(t *testing.T) {
	for _, event := range []string{"event: error\ndata: {}\n\n", "error: {}\n\n"} {
		if got, err := respell(strings.NewReader(event + twoEvents)); !errors.Is(err, errReported) {
			t.Errorf("%q: got %q, %v", event, got, err)
		}
	}
}

func FuzzReadStream(f *testing.F) {
	for _, stream := range spellings {
		f.Add(stream)
	}
	f.Fuzz(func(t *testing.T, stream string) {
		clean, err := respell(strings.NewReader(stream))
		if err != nil {
			return
		}
		for line := range strings.Lines(string(clean)) {
			if strings.Contains(line, "\r") || (line != "\n" && !strings.HasPrefix(line, "data: ")) {
				t.Fatalf("the line %q was released", line)
			}
		}
		if again, err := respell(bytes.NewReader(clean)); !bytes.Equal(again, clean) {
			t.Fatalf("%q became %q, %v", clean, again, err)
		}
	})
}
