package chat

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func named(list ...string) sample {
	return sample{"data: " + strings.Join(list, "\n\ndata: ") + "\n\n", true}
}

func input(item string) string   { return `{"input":[{` + item + `}]}` }
func blocks(block string) string { return `{"messages":[{"role":"user","content":[{` + block + `}]}]}` }

// Each holds "secret" as a whole text.
var otherSecretRequests = map[*API][]string{
	Responses: {
		`{"input":"s\u0065cret"}`,
		`{"input":"Hi","instructions":"secret"}`,
		`{"input":"Hi","tools":[{"type":"function","description":"secret"}]}`,
		input(`"role":"developer","content":[{"type":"input_text","text":"sec"},{"type":"input_text","text":"ret"}]`),
		input(`"type":"function_call","arguments":"{\"a\":\"s\\u0065cret\"}"`),
		input(`"type":"function_call_output","output":[{"type":"input_text","text":"sec"},{"type":"input_text","text":"ret"}]`),
		input(`"type":"reasoning","summary":[{"type":"summary_text","text":"secret"}]`),
	},
	Messages: {
		`{"system":[{"type":"text","text":"sec"},{"type":"text","text":"ret"}],"messages":[{"content":"Hi"}]}`,
		blocks(`"type":"thinking","thinking":"secret"`),
		blocks(`"type":"tool_use","input":{"a":{"secret":1}}`),
		blocks(`"type":"tool_result","content":[{"type":"text","text":"sec"},{"type":"text","text":"ret"}]`),
		blocks(`"type":"document","source":{"type":"text","data":"secret"}`),
	},
}

func TestTextsOfOtherRequests(t *testing.T) {
	for a, bodies := range otherSecretRequests {
		for _, body := range bodies {
			if texts, err := onlyText(requestContent(a, body)); !slices.Contains(texts, "secret") {
				t.Errorf("%s: got %q, %v", body, texts, err)
			}
		}
	}
}

func TestWhatOtherRequestsCannotHide(t *testing.T) {
	for a, cases := range map[*API]map[string]string{
		Responses: {
			`{"input":"Hi","previous_response_id":"r"}`:                             "unchecked [history]",
			`{"conversation":"c"}`:                                                  "unchecked [history]",
			`{"prompt":{"id":"p"}}`:                                                 "unchecked [history]",
			input(`"type":"reasoning","id":"rs_1","summary":[]`):                    "unchecked [history]",
			input(`"id":"msg_1"`):                                                   "unchecked [history]",
			input(`"type":"reasoning","encrypted_content":"AAAA"`):                  "unchecked [history]",
			`{"input":"Hi","tools":[{"type":"web_search"}]}`:                        "unchecked [hosted-tools]",
			input(`"role":"user","content":[{"type":"input_image","file_id":"f"}]`): "unchecked [files images]",
			input(`"type":"function_call_output","output":[{"type":"input_file"}]`): "unchecked [files]",
			`{"input":"Hi","background":true}`:                                      "past the guard",
			`{"input":"Hi","Previous_Response_Id":"r"}`:                             "lower case",
			`{"input":[]}`: "at least one item",
			input(`"role":"user","content":[{"type":"input_text","text":"a","TEXT":"b"}]`): "lower case",
		},
		Messages: {
			blocks(`"type":"image","source":{}`):                         "unchecked [images]",
			blocks(`"type":"tool_result","content":[{"type":"image"}]`):  "unchecked [images]",
			blocks(`"type":"document","source":{"type":"base64"}`):       "unchecked [files]",
			blocks(`"type":"redacted_thinking","data":"AAAA"`):           "unchecked [history]",
			`{"messages":[{}],"tools":[{"type":"web_search_20250305"}]}`: "unchecked [hosted-tools]",
			`{"messages":[{}],"mcp_servers":[{}]}`:                       "unchecked [hosted-tools]",
			`{"messages":[{}],"System":"a"}`:                             "lower case",
			blocks(`"type":"thinking","thinking":"","signature":"AAAA"`): "unchecked [history]",
			blocks(`"type":"novel"`):                                     "neither text nor",
		},
	} {
		for body, want := range cases {
			if _, err := onlyText(requestContent(a, body)); !strings.Contains(fmt.Sprint(err), want) {
				t.Errorf("%s: got %v, want %q", body, err, want)
			}
		}
	}
}

const (
	wholeResponse = `{"output":[{"type":"reasoning","summary":[]},{"type":"message","role":"assistant","content":[{"type":"output_text","text":"Hi"}]},` +
		`{"type":"function_call","call_id":"1","name":"add","arguments":"{\"a\":1}"}]}`
	completed    = `{"type":"response.completed","response":` + wholeResponse + `}`
	messageStart = `{"type":"message_start","message":{"content":[]}}`
	textStart    = `{"type":"content_block_start","index":0,"content_block":{"type":"text","text":"H"}}`
	messageStop  = `{"type":"message_stop"}`
)

func textDelta(index int, text string) string {
	return fmt.Sprintf(`{"type":"content_block_delta","index":%d,"delta":{"type":"text_delta","text":%q}}`, index, text)
}

var otherReplies = map[*API][]sample{
	Responses: {
		{wholeResponse, false},
		named(`{"type":"response.output_text.delta","delta":"H"}`, `{"type":"response.output_text.delta","delta":"i"}`,
			`{"type":"response.function_call_arguments.delta","delta":"{\"a\": 1.0}"}`, completed, "[DONE]"),
	},
	Messages: {
		{`{"content":[{"type":"thinking","thinking":"Hm"},{"type":"text","text":"Hi"},{"type":"tool_use","id":"1","name":"add","input":{ "a": 1.0 }}]}`, false},
		named(messageStart, textStart, textDelta(0, "i"),
			`{"type":"content_block_start","index":1,"content_block":{"type":"tool_use","id":"1","name":"add","input":{}}}`,
			`{"type":"content_block_delta","index":1,"delta":{"type":"input_json_delta","partial_json":"{\"a\": 1}"}}`, messageStop),
	},
}

func TestOtherRepliesAreTheSameInEveryForm(t *testing.T) {
	const want = `[{"content":"Hi","tool_calls":[{"arguments":"{\"a\":1}","id":"1","name":"add"}]}]`
	for a, forms := range otherReplies {
		for _, s := range forms {
			got, err := a.Reply([]byte(s.body), s.stream)
			if _, refused := onlyText(s.content(a)); string(got) != want || err != nil || refused != nil {
				t.Errorf("%s: got %s, %v, %v", s.body, got, err, refused)
			}
		}
	}
}

func TestRefusedStreamsOfOtherAPIs(t *testing.T) {
	for a, cases := range map[*API]map[sample]string{
		Responses: {
			named(`{"type":"response.output_text.delta","delta":"Bye"}`, completed):                                                       "different texts",
			named(`{"type":"response.refusal.delta","delta":"No"}`, completed):                                                            "different texts",
			named(`{"type":"response.function_call_arguments.delta","delta":"{\"a\":2}"}`, completed):                                     "different texts",
			named(`{"type":"response.output_item.done","item":{"type":"function_call","name":"pay","arguments":"{\"a\":1}"}}`, completed): "different texts",
			named(`{"type":"response.failed"}`):                                                                                           "reports an error",
			named(`{"type":"response.created"}`, "[DONE]"):                                                                                "ends before",
			named(`{"type":"a\nb"}`): "malformed",
			{"event: response.created\ndata: " + completed + "\n\n", true}:                                                                   "not the event's name",
			named(`{"type":"response.output_text.delta","output_index":1,"delta":"i"}`, `{"type":"response.output_text.delta","delta":"H"}`): "out of order",
		},
		Messages: {
			named(messageStart, textStart):                     "ends before",
			named(messageStart, textDelta(0, "a")):             "has not started",
			named(messageStart, textStart, textStart):          "numbered in order",
			named(messageStart, `{"type":"error","error":{}}`): "reports an error",
			named(messageStart, textStart, `{"type":"content_block_delta","delta":{"type":"thinking_delta","text":"a"}}`): "does not fit",
		},
	} {
		for s, want := range cases {
			if _, err := s.content(a); !strings.Contains(fmt.Sprint(err), want) {
				t.Errorf("%s: got %v, want %q", s.body, err, want)
			}
		}
	}
}

func TestLogProbabilitiesOfFinishedPartsAreSpelled(t *testing.T) {
	const tokens = `"logprobs":[{"token":"sec"},{"token":"ret"}]`
	for _, event := range []string{`{"type":"response.output_text.done",` + tokens + `}`, `{"type":"response.content_part.done","part":{"type":"output_text",` + tokens + `}}`} {
		if texts, err := onlyText(named(event, completed).content(Responses)); !slices.Contains(texts, "secret") {
			t.Errorf("%s: got %q, %v", event, texts, err)
		}
	}
}

func TestPaddingIsNeitherCheckedNorReleased(t *testing.T) {
	const chunk = `{"choices":[{"obfuscation":"inner"}], "obfusc\u0061tion" : "%s","id":"c"}`
	s, err := readAll(Completions, strings.NewReader(events(fmt.Sprintf(chunk, `v\u0078`)).body))
	if err != nil {
		t.Fatal(err)
	}
	if c, _ := s.Content(); string(s.Bytes()) != events(fmt.Sprintf(chunk, "_______")).body || slices.Contains(c.Texts, "vx") || !slices.Contains(c.Texts, "inner") {
		t.Errorf("released %s, and checked %q", s.Bytes(), c.Texts)
	}
}

func FuzzOtherAPIs(f *testing.F) {
	for _, a := range []*API{Responses, Messages} {
		for _, body := range otherSecretRequests[a] {
			f.Add(body, false)
		}
		for _, s := range otherReplies[a] {
			f.Add(s.body, s.stream)
		}
	}
	f.Fuzz(func(t *testing.T, body string, stream bool) {
		for _, a := range []*API{Responses, Messages} {
			if _, refused := requestContent(a, body); refused == nil {
				if _, err := a.Prompt([]byte(body)); err != nil {
					t.Fatalf("an accepted request has no prompt: %v", err)
				}
			}
			content, refused := sample{body, stream}.content(a)
			if refused != nil {
				continue
			}
			reply, err := a.Reply([]byte(body), stream)
			if err != nil || ReplyText(reply) != content.Turns[0].Text {
				t.Fatalf("%s is attested (%v), and %q was checked", reply, err, content.Turns)
			}
		}
	})
}
