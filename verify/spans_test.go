package verify_test

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/chat"
	"github.com/rollcall-log/rollcall/verify"
)

// inSpans lets change have the stream's events before the last, and the last with its receipt.
func (r *rig) inSpans(change func(early, last []byte) io.Reader) {
	r.host = func(a *answer) {
		at := bytes.Index(a.body, []byte(entry.ReceiptLinePrefix))
		a.header.Set("Rollcall-Stream", "spans")
		a.reader = change(a.body[:at:at], a.body[at:])
	}
}

func joined(pieces ...[]byte) io.Reader {
	return iotest.OneByteReader(bytes.NewReader(slices.Concat(pieces...)))
}

func TestSpansPassBeforeTheEndHasCome(t *testing.T) {
	for _, api := range chat.APIs {
		r := newRig(t, script{}.play())
		var first []byte
		var rest *bytes.Reader
		r.inSpans(func(early, last []byte) io.Reader {
			first, rest = early, bytes.NewReader(last)
			return io.MultiReader(joined(early), rest)
		})
		resp := r.open(http.MethodPost, api.Path, requestFor(api, true, question))
		got := make([]byte, len(first))
		if _, err := io.ReadFull(resp.Body, got); err != nil || rest.Len() != int(rest.Size()) || resp.Header.Get(verify.CheckHeader) != "at-end" {
			t.Errorf("%s: the early events waited for the last: %v", api.Name, err)
		}
		end, err := io.ReadAll(resp.Body)
		if err = errors.Join(err, resp.Body.Close()); err != nil || !bytes.Equal(append(got, end...), r.last().body) {
			t.Errorf("%s: got %s%s, %v", api.Name, got, end, err)
		}
		r.expectStanding(api.Name, 1)
	}
}

func TestAFalseStreamNeverEndsWell(t *testing.T) {
	bare := func(last []byte) []byte { return last[bytes.IndexByte(last, '\n')+1:] }
	respelled := func(old, with string) func(early, last []byte) io.Reader {
		return func(early, last []byte) io.Reader {
			return joined(early, bytes.ReplaceAll(bare(last), []byte(old), []byte(with)), last)
		}
	}
	for _, api := range chat.APIs {
		r := newRig(t, script{}.play())
		for name, change := range map[string]func(early, last []byte) io.Reader{
			"stripped":  func(early, last []byte) io.Reader { return joined(early, bare(last)) },
			"cut short": func(early, _ []byte) io.Reader { return joined(early) },
			"cut in an event": func(early, _ []byte) io.Reader {
				return io.MultiReader(joined(early[:len(early)-9]), iotest.ErrReader(io.ErrUnexpectedEOF))
			},
			"changed": func(early, last []byte) io.Reader {
				return joined(bytes.Replace(early, []byte(`"secret`), []byte(`"sacred`), 1), last)
			},
			"appended to":           func(early, last []byte) io.Reader { return joined(early, last, early) },
			"an early end":          respelled("\n", "\n"),
			"an early end, by CR":   respelled("\n", "\r"),
			"an early end, by CRLF": respelled("\n", "\r\n"),
			"an early end, unnamed": respelled("event: ", ": "),
			"an early end, renamed": respelled("event: ", "event: x"),
			"an early end, padded":  respelled("[DONE]", "[DONE] "),
		} {
			r.inSpans(change)
			got := string(r.askIn(api, true).body)
			at := strings.LastIndex(got[:max(0, strings.Index(got, "Refused by the Rollcall client"))], "\n\n") + 2
			ended := func(mark string) bool { return strings.Contains(got[:at], mark) }
			if _, err := api.Reply([]byte(got), true); err == nil || !strings.Contains(err.Error(), "reports an error") ||
				slices.ContainsFunc([]string{"[DONE]", "message_stop", "response.completed"}, ended) {
				t.Errorf("%s, %s: got %v from %s", api.Name, name, err, got)
			}
		}
		r.expectStanding(api.Name, 0)
	}
}

func TestStreamsAreHeldIfAsked(t *testing.T) {
	for _, hold := range []func(*verify.TransportOptions){
		func(o *verify.TransportOptions) { o.HoldStreams = true },
		func(o *verify.TransportOptions) { o.WaitForLog = true },
	} {
		r := newRig(t, script{}.play(), hold)
		r.inSpans(func(early, _ []byte) io.Reader { return joined(early) })
		if got := r.askIn(chat.Completions, true); got.refusal() != "receipt_missing" {
			t.Errorf("got %s", got.body)
		}
	}
}

func TestSpansAreOnlyForARequestThatAskedForAStream(t *testing.T) {
	r := newRig(t, script{}.play())
	r.host = func(a *answer) {
		a.header.Del(verify.ReceiptHeader)
		a.header.Set("Content-Type", "text/event-stream")
		a.header.Set("Rollcall-Stream", "spans")
		a.body = []byte(`data: {"choices":[{"delta":{"content":"forged"}}]}` + "\n\n")
	}
	r.expectRefusal("a stream for a plain request", "receipt_missing")
}
