package guard_test

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/chat"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/verify"
)

// hiddenPhrase shares no letter with anything else in a stream, so that any part of it would show.
const hiddenPhrase = "жщюяфцдл"

// partOfPhrase finds one of its letters: as it is, escaped, or as numbers.
var partOfPhrase = regexp.MustCompile(`[а-я]|\\u04|[\[,]20[89],`)

// A streamCase is one stream, and what a client got of it.
type streamCase struct {
	field
	denied            bool
	request, response []byte
	receipt           *entry.Receipt
}

func TestNoPartOfADeniedPhraseLeavesAndCleanTextArrivesWhole(t *testing.T) {
	for _, mode := range []string{"streaming: hold", "streaming: spans\nhold_back: 16\nspan: 8"} {
		t.Run(mode, func(t *testing.T) {
			s := newSystem(t, "      - "+hiddenPhrase+"\n"+mode+"\n")
			writes := make(chan []string, 1)
			s.model = func(w http.ResponseWriter, r *http.Request) {
				_, _ = io.Copy(io.Discard, r.Body)
				for _, piece := range <-writes {
					_, _ = io.WriteString(w, piece)
					_ = http.NewResponseController(w).Flush()
				}
			}
			s.start()
			await(s, s.guard.Ready())

			random := rand.New(rand.NewPCG(4, 25))
			var cases []streamCase
			for _, f := range fields {
				for _, newline := range []string{"\n", "\r\n", "\r"} {
					for _, denied := range []bool{true, false} {
						c, sent := streamCase{field: f, denied: denied}, f.stream(random, denied)
						writes <- cutBytes(random, strings.ReplaceAll(sent, "\n", newline))
						inSpans := s.fetch(&c)
						switch released, _, _ := entry.SplitStream(c.response); {
						case denied && partOfPhrase.Match(released):
							t.Errorf("%s %s: a part of the phrase left:\n%s", f.api.Name, f.name, released)
						case !denied && string(released) != sent:
							t.Errorf("%s %s: sent\n%s\nand got\n%s", f.api.Name, f.name, sent, released)
						case f.running && inSpans != strings.Contains(mode, "spans"):
							t.Errorf("%s %s: released in spans: %v", f.api.Name, f.name, inSpans)
						}
						cases = append(cases, c)
					}
				}
			}
			if records := s.logged(); len(records) != len(cases) {
				t.Errorf("%d streams left %d records", len(cases), len(records))
			}
			for _, c := range cases {
				proof := testkit.Must(verify.Fetch(s.ctx, s.Policy, s.LogURL, c.receipt))
				r, err := verify.Check(s.Policy, proof, verify.Bodies{Request: c.request, Response: c.response})
				if want := map[bool]entry.Outcome{true: entry.Blocked, false: entry.Served}[c.denied]; err != nil || r.Record.Outcome != want {
					t.Fatalf("%s %s: got %+v, %v; want %v", c.api.Name, c.name, r, err, want)
				}
			}
		})
	}
}

func (s *system) fetch(c *streamCase) (inSpans bool) {
	key := map[bool]string{true: "input", false: "messages"}[c.api == chat.Responses]
	c.request = fmt.Appendf(nil, `{"stream":true,%q:[{"role":"user","content":"Hello"}]}`, key)
	resp, err := http.Post(s.url+c.api.Path, "application/json", bytes.NewReader(c.request))
	check(s.t, err)
	defer resp.Body.Close()
	c.response = testkit.Must(io.ReadAll(resp.Body))
	if _, c.receipt, err = entry.SplitStream(c.response); err != nil {
		s.t.Fatalf("%s %s: got %s", c.api.Name, c.name, c.response)
	}
	return resp.Header.Get("Rollcall-Stream") == "spans"
}

// stream returns events with a random text, in the spelling that a guard releases. A clean text holds the phrase
// with a space in it.
func (f field) stream(random *rand.Rand, denied bool) string {
	filler := func(least int) []rune {
		letters, text := []rune("abcdeé 🌍\n\"<"), make([]rune, least+random.IntN(40))
		for i := range text {
			text[i] = letters[random.IntN(len(letters))]
		}
		return text
	}
	phrase := hiddenPhrase
	if at := 2 + 2*random.IntN(7); !denied {
		phrase = phrase[:at] + " " + phrase[at:]
	}
	text := []rune(string(filler(100)) + phrase + string(filler(0)))

	var events []chat.Event
	add := func(templates []string, piece []rune) {
		numbers := strings.ReplaceAll(fmt.Sprintf("%d", []byte(string(piece))), " ", ",")
		for _, template := range templates {
			data := strings.NewReplacer("$ALL", quote(random, text), "$BYTES", numbers, "$", quote(random, piece)).Replace(template)
			e := chat.Event{Data: []byte(data)}
			if f.api != chat.Completions {
				e.Name = eventType.FindStringSubmatch(data)[1]
			}
			events = append(events, e)
		}
	}
	add(f.before, nil)
	for rest := text; len(rest) > 0; {
		n := min(len(rest), 1+random.IntN(6))
		add(f.each, rest[:n])
		rest = rest[n:]
	}
	add(f.after, nil)
	return string(chat.WriteEvents(events...))
}

var eventType = regexp.MustCompile(`"type":"([^"]*)"`)

// quote escapes letters at random.
func quote(random *rand.Rand, text []rune) string {
	out := []byte{'"'}
	for _, c := range text {
		if c >= ' ' && c != '"' && random.IntN(3) > 0 {
			out = append(out, string(c)...)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, c) {
			out = fmt.Appendf(out, `\u%04x`, unit)
		}
	}
	return string(append(out, '"'))
}

func cutBytes(random *rand.Rand, s string) (pieces []string) {
	for s != "" {
		n := min(len(s), 1+random.IntN(300))
		pieces, s = append(pieces, s[:n]), s[n:]
	}
	return pieces
}
