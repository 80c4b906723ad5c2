package verify_test

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/chat"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/verify"
)

func TestEveryChangedByteOfABodyFails(t *testing.T) {
	for _, stream := range []bool{false, true} {
		t.Run(fmt.Sprint("stream=", stream), func(t *testing.T) {
			t.Parallel()
			s := script{stream: stream}.play()
			for subject, body := range map[verify.Subject]*[]byte{verify.Request: &s.bodies.Request, verify.Response: &s.bodies.Response} {
				honest := *body
				eachByte(honest, func(i int) { s.expect(t, fmt.Sprint("byte ", i), subject) })
				for _, *body = range [][]byte{{}, honest[1:], honest[:len(honest)-1], append(slices.Clip(honest), ' ')} {
					s.expect(t, fmt.Sprint(len(*body), " bytes"), subject)
				}
				*body = honest
			}
			s.expect(t, "restored", passes)
		})
	}
}

func TestChangedStreams(t *testing.T) {
	s := script{stream: true}.play()
	lineOf := func(r *entry.Receipt) string { return entry.ReceiptLinePrefix + r.Base64() + "\n" }
	line := lineOf(s.receipt)
	if string(s.bodies.Response) != firstEvent+line+lastEvent {
		t.Fatalf("the honest stream is %q", s.bodies.Response)
	}
	sealed, otherTicket := s.sign(1, entry.Served), s.sign(2, entry.Served)
	sealed.Parts[0].Opening = nil
	s.head.Size--
	otherHead := s.sign(1, entry.Served)
	for name, stream := range map[string]string{
		"event appended":             firstEvent + line + lastEvent + firstEvent,
		"line appended":              firstEvent + line + lastEvent + "data: more\n",
		"comment appended":           firstEvent + line + lastEvent + ": hello\n\n",
		"newline appended":           firstEvent + line + lastEvent + "\n",
		"whole stream appended":      strings.Repeat(firstEvent+line+lastEvent, 2),
		"event inserted":             firstEvent + firstEvent + line + lastEvent,
		"event removed":              line + lastEvent,
		"terminator removed":         firstEvent + line,
		"receipt removed":            firstEvent + lastEvent,
		"receipt first":              line + firstEvent + lastEvent,
		"receipt last":               firstEvent + lastEvent + line,
		"receipt after the data":     firstEvent + "data: [DONE]\n" + line + "\n",
		"receipt as its own event":   firstEvent + line + "\n" + lastEvent,
		"receipt doubled":            firstEvent + line + line + lastEvent,
		"receipt also first":         line + firstEvent + line + lastEvent,
		"receipt with a space":       firstEvent + strings.Replace(line, "\n", " \n", 1) + lastEvent,
		"data behind a CR":           firstEvent + strings.Replace(line, "\n", "\rdata: more\n", 1) + lastEvent,
		"receipt without an opening": firstEvent + lineOf(sealed) + lastEvent,
		"receipt of another ticket":  firstEvent + lineOf(otherTicket) + lastEvent,
		"receipt with another head":  firstEvent + lineOf(otherHead) + lastEvent,
	} {
		s.bodies.Response = []byte(stream)
		s.expect(t, name, verify.Response)
	}

	plain := script{}.play()
	plain.bodies.Response = entry.JoinStream(plain.bodies.Response, plain.receipt)
	plain.expect(t, "a receipt line in a plain response", verify.Response)
}

func TestResavedBodiesFailWithTheCause(t *testing.T) {
	for _, stream := range []bool{false, true} {
		s := script{stream: stream}.play()
		honest := string(s.bodies.Response)
		for saved, cause := range map[string]string{
			strings.ReplaceAll(honest, "\n", "\r\n"): "CRLF",
			"\ufeff" + honest:                        "byte-order mark",
			asUTF16(honest):                          "UTF-16",
			strings.TrimRight(honest, "\n"):          "final newline",
		} {
			s.bodies.Response = []byte(saved)
			wantText(t, s.outcome(t, cause, verify.Response), cause)
		}
	}
}

func TestContentMustFollowFromTheBytes(t *testing.T) {
	for i, subject := range []verify.Subject{verify.Request, verify.Response} {
		for layout, want := range map[string]verify.Subject{chat.Completions.Layout: subject, "later/1": passes} {
			s := script{serve: func(s *story) { s.parts[i] = entry.NewPart(s.parts[i].Name, []byte(layout), []byte("[]")) }}.play()
			if s.outcome(t, layout, want) == nil && !slices.Equal(testkit.Must(s.check()).Unchecked, []string{s.parts[i].Name}) {
				t.Error("a part of an unknown layout counts as checked")
			}
		}
	}
}

func TestDiscloseRevealsNothingElse(t *testing.T) {
	s := script{stream: true}.play()
	before := testkit.Must(s.proof.Marshal())
	for subset := range 1 << len(s.receipt.Parts) {
		names := []string{}
		for i, part := range s.receipt.Parts {
			if subset>>i&1 == 1 {
				names = append(names, part.Name)
			}
		}
		disclosed := testkit.Must(verify.Disclose(testkit.Origin, s.proof, names, s.bodies))
		received := testkit.Must(entry.ParseProof(testkit.Must(disclosed.Marshal())))
		if r, err := verify.Check(s.policy, received, verify.Bodies{}); err != nil || !slices.Equal(r.Checked, names) {
			t.Fatalf("%q: got %+v, %v", names, r, err)
		}

		all := slices.Concat(append(slices.Collect(maps.Values(received.Content)), received.Receipt.Marshal())...)
		shows := func(these ...string) bool {
			return slices.ContainsFunc(these, func(name string) bool { return slices.Contains(names, name) })
		}
		for _, part := range s.receipt.Parts {
			if bytes.Contains(all, part.Opening.Salt[:]) != shows(part.Name) || bytes.Contains(all, part.Opening.BodyHash[:]) != shows(part.Name) {
				t.Errorf("%q: wrong about the opening of the %s", names, part.Name)
			}
		}
		for text, want := range map[string]bool{
			"my question": shows("request", "prompt"), "the answer": shows("response", "reply"),
			"my-own-nonce": shows("request"), "verdicts": shows("details"), entry.ReceiptLinePrefix: false,
		} {
			if bytes.Contains(all, []byte(text)) != want {
				t.Errorf("%q: wrong about %q", names, text)
			}
		}
	}
	if !bytes.Equal(before, testkit.Must(s.proof.Marshal())) {
		t.Error("the original proof was changed")
	}
}

func TestDisclosedProofs(t *testing.T) {
	s := script{}.play()
	disclose := func(bodies verify.Bodies, parts ...string) (*entry.Proof, error) {
		return verify.Disclose(testkit.Origin, s.proof, parts, bodies)
	}
	_, err := disclose(verify.Bodies{Request: s.bodies.Request}, "reply")
	wantText(t, err, "needs the response's body")
	_, err = disclose(s.bodies, "answer")
	wantText(t, err, `no part "answer"`)
	if _, err = disclose(verify.Bodies{Request: []byte("{}")}, "prompt"); subjectOf(err) != verify.Request {
		t.Errorf("got %v", err)
	}

	s.proof = testkit.Must(disclose(s.bodies, "prompt", "reply"))
	wantText(t, s.outcome(t, "a sealed request", verify.Request), "removed its opening")
	s.bodies = verify.Bodies{}
	s.proof = testkit.Must(disclose(s.bodies, "reply"))
	s.expect(t, "narrowed", passes)
	_, err = disclose(s.bodies, "prompt")
	wantText(t, err, `no part "prompt"`)

	reply := s.proof.Content["reply"]
	eachByte(reply, func(i int) { s.expect(t, fmt.Sprint("byte ", i), verify.Content) })
	for _, name := range []string{"prompt", "extra"} {
		s.proof.Content = map[string][]byte{name: reply}
		s.expect(t, "content under the name "+name, verify.Content)
	}
}
