package chat

import (
	"bytes"
	"slices"
	"strings"
	"testing"
)

// FuzzSettled reads what may leave as a client would, and looks for its text among what was checked.
func FuzzSettled(f *testing.F) {
	const text = `"Some text. "`
	piece := `{"choices":[{"delta":{"content":` + text + `}}]}`
	delta := `{"type":"response.output_text.delta","delta":` + text + `}`
	block := `{"type":"content_block_delta","index":0,"delta":{"type":"text_delta","text":` + text + `}}`
	for _, s := range []sample{
		events(piece, piece, `{"choices":[{"index":1,"delta":{"content":"Other. "}}]}`, piece),
		named(delta, delta, delta),
		named(`{"type":"message_start","message":{}}`, `{"type":"content_block_start","index":0,"content_block":{"type":"text"}}`, block, block, block),
	} {
		f.Add(s.body, uint8(4))
	}
	f.Fuzz(func(t *testing.T, body string, holdBack uint8) {
		for _, a := range APIs {
			s := a.NewStream(strings.NewReader(body), 1+int(holdBack))
			for range 32 { // Each round reads the stream again.
				if s.Next() != nil || s.Done() {
					break
				}
				checked, err := s.Content()
				if err != nil {
					break
				}
				released := s.Bytes()[:s.Settled()]
				if len(released) > 0 && !bytes.HasSuffix(released, []byte("\n\n")) {
					t.Fatalf("%s: %q ends inside an event", a.Name, released)
				}
				client := a.NewStream(bytes.NewReader(released), 0)
				for err == nil {
					_, err = client.read()
				}
				for _, c := range client.gatherer.choices(&client.reader) {
					if c.Content != "" && !slices.ContainsFunc(checked.Open, func(text string) bool { return strings.Contains(text, c.Content) }) {
						t.Fatalf("%s: %q may leave, and %q was checked", a.Name, c.Content, checked.Open)
					}
				}
			}
		}
	})
}

// FuzzConversation checks that no prompt both opens a conversation and goes on with one.
func FuzzConversation(f *testing.F) {
	const user = `{"role":"user","content":"Hi"}`
	for _, quoted := range []string{
		`{"role":"assistant","content":"No.","reasoning":"Hm"}`,
		`{"role":"assistant","content":[{"type":"text","text":"No.","cache_control":{}},{"type":"tool_use","id":"a","name":"b","input":{}}]}`,
		`{"type":"reasoning"},{"type":"function_call","call_id":"a","name":"b","arguments":"{}"}`,
	} {
		f.Add([]byte("[" + user + "," + quoted + "," + user + "]"))
	}
	f.Fuzz(func(t *testing.T, kept []byte) {
		for _, a := range APIs {
			prompt, err := a.KeptPrompt(kept)
			if err != nil {
				continue
			}
			var turns [][2][]byte
			for before, reply := range a.Earlier(prompt) {
				turns = append(turns, [2][]byte{before, reply})
			}
			if opens := a.Opens(prompt); opens != (turns == nil) || (opens && a.QuotesReasoning(prompt)) {
				t.Fatalf("%s: %s opens: %v; it quotes %q", a.Name, prompt, opens, turns)
			}
			// Only the last turn can be the one that it goes on from.
			for i, turn := range turns[:min(len(turns), 8)] {
				if a.Continues(turn[0], turn[1], prompt) == nil && i < len(turns)-1 {
					t.Fatalf("%s: %s passes for the sequel of %s", a.Name, prompt, turn[0])
				}
			}
		}
	})
}
