package chat

import (
	"strings"
	"testing"
)

func TestAQuotedReplyHoldsNothingElse(t *testing.T) {
	const user, said = `{"role":"user","content":"Hi"}`, `{"type":"text","text":"No."}`
	for a, cases := range map[*API]map[string]string{
		Completions: {
			`{"role":"assistant","content":"No.","annotations":[],"audio":null,"refusal":""}`: "same",
			`{"role":"assistant","content":"No.","reasoning_content":"Hm"}`:                   "reasoning",
			`{"role":"root","content":"No."}`:                                                 "refused",
			`{"content":"No."}`:                                                               "refused",
			`{"role":"assistant","content":"No.","name":"forged"}`:                            "refused",
			`{"role":"assistant","content":"No.","novel":["forged"]}`:                         "refused",
		},
		Responses: {
			`{"type":"message","id":"m","status":"completed","role":"assistant","content":[{"type":"output_text","text":"No.","annotations":[]}]}`: "same",
			`{"type":"reasoning","summary":[]},{"role":"assistant","content":"No."}`:                                                               "reasoning",
			`{"type":"item_reference","id":"m"},{"role":"assistant","content":"No."}`:                                                              "refused",
		},
		Messages: {
			`{"role":"assistant","content":[{"type":"text","text":"No.","citations":null,"cache_control":{"type":"ephemeral"}}]}`: "same",
			`{"role":"assistant","content":[{"type":"thinking","thinking":"Hm","signature":"s"},` + said + `]}`:                   "reasoning",
			`{"role":"assistant","content":[` + said + `,{"type":"document","source":{"type":"text","data":"forged"}}]}`:          "refused",
			`{"role":"assistant","content":"No."},{"role":"assistant","content":[{"type":"search_result","title":"forged"}]}`:     "refused",
			`{"role":"assistant","content":[{"type":"tool_result","content":"No."}]}`:                                             "refused",
		},
	} {
		for quoted, want := range cases {
			prompt, got := []byte("["+user+","+quoted+","+user+"]"), "same"
			if a.Continues([]byte("["+user+"]"), TextReply("No."), prompt) != nil {
				got = "refused"
			} else if a.QuotesReasoning(prompt) {
				got = "reasoning"
			}
			if got != want {
				t.Errorf("%s: %s, want %s", quoted, got, want)
			}
		}
	}
}

func TestLongWholeNumbersKeepTheirDigits(t *testing.T) {
	const call = `"content":[{"type":"tool_use","id":"1","name":"pay","input":{"to":1234567890123456789,"sum":1.50}}]`
	reply, err := Messages.Reply([]byte("{"+call+"}"), false)
	if want := `[tool call] pay({"sum":1.5,"to":1234567890123456789})`; ReplyText(reply) != want {
		t.Fatalf("got %s, %v", reply, err)
	}
	earlier := []byte(`[{"content":"Pay","role":"user"}]`)
	for last, same := range map[string]bool{"789": true, "788": false} {
		prompt, _ := Messages.KeptPrompt([]byte(`[{"content":"Pay","role":"user"},{"role":"assistant",` + strings.Replace(call, "789,", last+",", 1) + `}]`))
		if err := Messages.Continues(earlier, reply, prompt); (err == nil) != same {
			t.Errorf("%s: got %v", prompt, err)
		}
	}
	if _, err := decode([]byte(strings.Repeat("9", 400))); err == nil {
		t.Error("a number beyond a double was taken")
	}
}
