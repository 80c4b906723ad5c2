package verify

import (
	"bytes"
	"fmt"
	"io"
	"net/http"

	"github.com/rollcall-log/rollcall/internal/chat"
)

// maxEarlyEvent is the most that is decoded at once before any receipt is checked. A longer event is held.
const maxEarlyEvent = 256 << 10

func (x *exchange) passesSpans(resp *http.Response) bool {
	if x.options.HoldStreams || x.options.WaitForLog || resp.StatusCode != http.StatusOK || !isStream(resp.Header) || resp.Header.Get(streamHeader) != "spans" {
		return false
	}
	// An SDK that asked for no stream would return it as a text, error events and all.
	req, err := x.api.ParseRequest(x.body)
	return err == nil && req.Stream()
}

func (x *exchange) inSpans(resp *http.Response) *http.Response {
	s := &spans{exchange: x, header: resp.Header.Clone(), body: resp.Body}
	s.source = io.TeeReader(io.LimitReader(resp.Body, MaxBodySize+1), &s.received)
	s.early.R = s.source
	s.events = x.api.NewSkimmer(&s.early)
	resp.Body, resp.ContentLength = s, -1
	resp.Header.Del("Content-Length")
	setType(resp.Header, typeStream)
	resp.Header.Set(CheckHeader, "at-end")
	return resp
}

// spans passes a stream's events on as they come, and its end only once the receipt is checked.
//
// An event passes only if the guard's own reader takes it and spells it alike, so no SDK can take it for the end.
// The first that does not is held with all that follows.
type spans struct {
	*exchange
	header http.Header
	body   io.Closer
	source io.Reader
	early  io.LimitedReader
	events *chat.Stream

	received bytes.Buffer
	passed   int // how much of received
	unread   []byte
	ended    bool
}

func (s *spans) Close() error { return s.body.Close() }

func (s *spans) Read(p []byte) (int, error) {
	if len(s.unread) == 0 {
		if s.ended {
			return 0, io.EOF
		}
		if s.unread = s.nextEvent(); s.unread == nil {
			var err error
			if s.unread, err = s.end(); err != nil {
				return 0, err
			}
			s.ended = true
		}
	}
	n := copy(p, s.unread)
	s.unread = s.unread[n:]
	return n, nil
}

func (s *spans) nextEvent() []byte {
	s.early.N = maxEarlyEvent
	if s.events.Next() != nil || s.events.Done() {
		return nil
	}
	event := s.events.Bytes()[s.passed:]
	// The reader may have read ahead, and so beyond the limit.
	if len(event) > maxEarlyEvent || !bytes.HasPrefix(s.received.Bytes()[s.passed:], event) {
		return nil
	}
	s.passed += len(event)
	return event
}

// end returns the rest of the stream, or error events in its place.
func (s *spans) end() ([]byte, error) {
	var r *refusal
	if _, err := io.Copy(io.Discard, s.source); err == nil {
		_, r = s.accept(http.StatusOK, s.header, s.received.Bytes())
	} else if s.req.Context().Err() != nil {
		return nil, err
	} else {
		r = refuse(http.StatusBadGateway, "receipt_missing", fmt.Errorf("the stream broke off before its receipt could be checked: %w", err))
	}
	if r != nil {
		return s.api.ErrorEvents(s.report(r)), nil
	}
	return s.received.Bytes()[s.passed:], nil
}
