package verify_test

import (
	"bytes"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/chat"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/verify"
)

// turn returns a logged exchange's proof, and its bytes.
func (r *rig) turn(api *chat.API, stream bool, messages string) (*entry.Proof, verify.Bodies) {
	got := r.send(http.MethodPost, api.Path, requestFor(api, stream, messages))
	r.flush()
	r.expectStanding("logged", 0)
	return r.savedProof(got), verify.Bodies{Request: r.last().request, Response: got.body}
}

func indented(data []byte) []byte {
	v := jsontext.Value(bytes.Clone(data))
	if err := v.Indent(); err != nil {
		panic(err)
	}
	return append([]byte("\ufeff"), bytes.ReplaceAll(v, []byte("\n"), []byte("\r\n"))...)
}

func TestParsedContent(t *testing.T) {
	const messages, text = `[{"role":"user","content":"Say: two\nlines, é"}]`, "two\nlines, é"
	eachForm(t, func(t *testing.T, api *chat.API, stream bool) {
		r := newRig(t, script{}.play())
		proof, sent := r.turn(api, stream, messages)
		for _, test := range []struct {
			messages, reply string
			want            verify.Subject
		}{
			{messages, text, passes},
			{`[{"content": "Say: two\nlines, \u00e9", "name": null, "role": "user"}]`, text + "\n", passes},
			{string(indented(sent.Request)), "\ufefftwo\r\nlines, é\r\n", passes},
			{strings.Replace(messages, "user", "system", 1), text, verify.Messages},
			{"Say: " + text, text, verify.Messages},
			{"", text, verify.Messages},
			{messages, "two lines, é", verify.Reply},
			{messages, text + "\n\n", verify.Reply},
			{messages, text + " ", verify.Reply},
			{messages, "two\nlines, \xe9", verify.Reply},
			{messages, "", verify.Reply},
		} {
			result, err := verify.Check(r.policy, proof, verify.Bodies{Messages: []byte(test.messages), Reply: []byte(test.reply)})
			if subjectOf(err) != test.want || (err == nil && (result.Record.Reply != text || !slices.Equal(result.Unchecked, []string{"request", "response"}))) {
				t.Errorf("%q and %q: got %+v, %v", test.messages, test.reply, result, err)
			}
		}

		for saved, cause := range map[string]string{text + " \n\n": "blank lines", "": "empty", "two\nlines, \xe9": "UTF-8"} {
			if _, err := verify.Check(r.policy, proof, verify.Bodies{Reply: []byte(saved)}); err == nil || !strings.Contains(err.Error(), cause) {
				t.Errorf("%q: got %v, want the cause %q", saved, err, cause)
			}
		}

		shared := testkit.Must(verify.Disclose(r.policy.Origin, proof, []string{"reply"}, verify.Bodies{Reply: []byte(text)}))
		if result, err := verify.Check(r.policy, shared, verify.Bodies{}); err != nil || result.Record.Reply != text || !slices.Equal(result.Checked, []string{"reply"}) {
			t.Errorf("the reply alone: got %+v, %v", result, err)
		}
		if _, err := verify.Check(r.policy, shared, verify.Bodies{Messages: []byte(messages)}); subjectOf(err) != verify.Messages {
			t.Errorf("a right guess at the sealed prompt: got %v", err)
		}
	})
}

func TestAToolCallIsCheckedFromTheParsedResponse(t *testing.T) {
	for _, api := range chat.APIs {
		r := newRig(t, script{}.play())
		proof, sent := r.turn(api, false, `[{"role":"user","content":"Call pay: {\"sum\":12}"}]`)
		parsed := indented(sent.Response)
		if result, err := verify.Check(r.policy, proof, verify.Bodies{Reply: parsed}); err != nil || result.Record.Reply != `[tool call] pay({"sum":12})` {
			t.Errorf("%s: got %+v, %v", api.Name, result, err)
		}
		for _, other := range [][]byte{bytes.ReplaceAll(parsed, []byte("12"), []byte("13")), {}, []byte(`[tool call] pay({"sum":12})`)} {
			if _, err := verify.Check(r.policy, proof, verify.Bodies{Reply: other}); subjectOf(err) != verify.Reply {
				t.Errorf("%s, %q: got %v", api.Name, other, err)
			}
		}
	}
}
