package verify_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rollcall-log/rollcall/internal/chat"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/verify"
)

// history takes the user's words and the model's in turn.
func history(words ...string) string {
	var messages []string
	for i, text := range words {
		messages = append(messages, fmt.Sprintf(`{"role":%q,"content":%q}`, []string{"user", "assistant"}[i%2], text))
	}
	return "[" + strings.Join(messages, ",") + "]"
}

func TestConversations(t *testing.T) {
	eachForm(t, func(t *testing.T, api *chat.API, stream bool) {
		r := newRig(t, script{}.play())
		say := func(api *chat.API, words ...string) verify.Turn {
			proof, bodies := r.turn(api, stream, history(words...))
			return verify.Turn{Proof: proof, Bodies: bodies}
		}
		one, two, three := say(api, "Say: a"), say(api, "Say: a", "a", "Say: b"), say(api, "Say: a", "a", "Say: b", "b", "Say: c")
		sealed := one
		sealed.Proof, sealed.Bodies = testkit.Must(verify.Disclose(r.policy.Origin, one.Proof, []string{"prompt"}, one.Bodies)), verify.Bodies{}
		other := chat.APIs[(slices.Index(chat.APIs, api)+1)%len(chat.APIs)]

		for name, test := range map[string]struct {
			turns []verify.Turn
			want  verify.Subject
		}{
			"whole":              {[]verify.Turn{one, two, three}, passes},
			"its start":          {[]verify.Turn{one, two}, passes},
			"no turn":            {nil, verify.Conversation},
			"no first turn":      {[]verify.Turn{two, three}, verify.Conversation},
			"no middle turn":     {[]verify.Turn{one, three}, verify.Conversation},
			"out of order":       {[]verify.Turn{two, one, three}, verify.Conversation},
			"one turn twice":     {[]verify.Turn{one, one}, verify.Conversation},
			"a reply rewritten":  {[]verify.Turn{one, say(api, "Say: a", "x", "Say: b")}, verify.Conversation},
			"a prompt rewritten": {[]verify.Turn{one, say(api, "Say: x", "a", "Say: b")}, verify.Conversation},
			"a sealed reply":     {[]verify.Turn{sealed, two}, verify.Conversation},
			"two APIs":           {[]verify.Turn{say(other, "Say: a"), two}, verify.Conversation},
			"no history":         {[]verify.Turn{one, {Proof: two.Proof}}, verify.Conversation},
			"a false history":    {[]verify.Turn{one, {Proof: two.Proof, Bodies: three.Bodies}}, verify.Request},
		} {
			// Only the last turn's content is needed.
			brief := slices.Clone(test.turns)
			for i := range len(brief) - 1 {
				brief[i].Bodies = verify.Bodies{}
			}
			for _, turns := range [][]verify.Turn{test.turns, brief} {
				results, err := verify.CheckConversation(r.policy, turns)
				if subjectOf(err) != test.want || (err == nil && (len(results) != len(turns) || results[0].Record.Reply != "a")) {
					t.Errorf("%s: got %v, want the subject %q", name, err, test.want)
				}
			}
		}
	})
}

func TestAConversationWithAToolCall(t *testing.T) {
	const ask = `{"role":"user","content":"Call pay: {\"sum\":12}"}`
	for api, rest := range map[*chat.API]string{
		chat.Completions: `{"role":"assistant","content":null,"tool_calls":[{"id":"ID","type":"function","function":{"name":"pay","arguments":"{\"sum\":12}"}}]},` +
			`{"role":"tool","tool_call_id":"ID","content":"paid"}`,
		chat.Responses: `{"type":"function_call","call_id":"ID","name":"pay","arguments":"{\"sum\":12}"},{"type":"function_call_output","call_id":"ID","output":"paid"}`,
		chat.Messages: `{"role":"assistant","content":[{"type":"tool_use","id":"ID","name":"pay","input":{"sum":12}}]},` +
			`{"role":"user","content":[{"type":"tool_result","tool_use_id":"ID","content":"paid"}]}`,
	} {
		r := newRig(t, script{}.play())
		first, sent := r.turn(api, true, "["+ask+"]")
		id := regexp.MustCompile(`"id":"(.*?)"`).FindSubmatch(testkit.Must(api.Reply(sent.Response, true)))[1]
		for sum, want := range map[string]verify.Subject{":12": passes, ":13": verify.Conversation} {
			second, bodies := r.turn(api, false, "["+ask+","+strings.NewReplacer("ID", string(id), ":12", sum).Replace(rest)+"]")
			if _, err := verify.CheckConversation(r.policy, []verify.Turn{{Proof: first}, {Proof: second, Bodies: bodies}}); subjectOf(err) != want {
				t.Errorf("%s, the sum %s: got %v", api.Name, sum, err)
			}
		}
	}
}
