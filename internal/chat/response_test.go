package chat

import (
	"bytes"
	"slices"
	"strings"
	"testing"
)

// A sample is a response's body.
type sample struct {
	body   string
	stream bool
}

func plain(choices string) sample { return sample{`{"choices":[` + choices + `]}`, false} }

func events(list ...string) sample {
	return sample{"data: " + strings.Join(list, "\n\ndata: ") + "\n\ndata: [DONE]\n\n", true}
}

func choices(list ...string) sample {
	for i := range list {
		list[i] = `{"id":"c","choices":[{` + list[i] + `}]}`
	}
	return events(list...)
}

func deltas(list ...string) sample {
	for i := range list {
		list[i] = `"delta":{` + list[i] + `}`
	}
	return choices(list...)
}

func (s sample) texts() ([]string, error) { return onlyText(s.content(Completions)) }

func (s sample) content(a *API) (Content, error) {
	if !s.stream {
		resp, err := a.ParseResponse([]byte(s.body))
		if err != nil {
			return Content{}, err
		}
		return resp.Content()
	}
	stream, err := readAll(a, strings.NewReader(s.body))
	if err == nil {
		_, err = stream.Reply()
	}
	if err != nil {
		return Content{}, err
	}
	return stream.Content()
}

var replies = []struct {
	canonical, text string
	forms           []sample
}{
	{`[{"content":"Hé <b>"}]`, "Hé <b>", []sample{
		plain(`{"index":0,"message":{"role":"assistant","content":"H\u00e9 <b>","refusal":null,"tool_calls":[],"reasoning":"Hm"},"logprobs":null,"finish_reason":"stop","stop_reason":null}`),
		plain(`{"message":{"content":[{"type":"text","text":"Hé"},{"type":"text","text":" <b>"}]}}`),
		deltas(`"role":"assistant","content":null`, `"reasoning_content":"Hm"`, `"content":"Hé"`, `"content":" <b>"`, ``),
		events(`{"object":"","choices":[],"prompt_filter_results":[]}`, `{"choices":[{"delta":{"content":"Hé <b>"}}],"usage":null,"obfuscation":"x"}`,
			`{"choices":[{"finish_reason":"stop"}]}`, `{"choices":[],"usage":{"total_tokens":3},"timings":{"predicted_ms":1.5}}`),
		choices(`"delta":{"content":"Hé <b>"},"logprobs":{"content":[{"token":"H","logprob":-9999.0,"bytes":null,"top_logprobs":[{"token":"\\xc3","bytes":[195]}]}],"refusal":null}`),
	}},
	{`[{"content":"ab"},{"content":"","refusal":"No."}]`, "[choice 1]\nab\n[choice 2]\n[refusal] No.", []sample{
		plain(`{"index":1,"message":{"content":null,"refusal":"No."}},{"index":0,"message":{"content":"ab"}}`),
		plain(`{"message":{"content":"ab"}},{"message":{"refusal":"No."}}`),
		choices(`"index":1,"delta":{"refusal":"No"}`, `"index":0,"delta":{"content":"a"}`, `"index":1,"delta":{"refusal":"."}`, `"delta":{"content":"b"}`),
	}},
	{`[{"content":"","tool_calls":[{"arguments":"{\"a\": 1}","id":"1","name":"add"},{"arguments":"ls","id":"2","name":"sh"}]}]`,
		"[tool call] add({\"a\": 1})\n[tool call] sh(ls)", []sample{
			plain(`{"message":{"tool_calls":[{"id":"1","type":"function","function":{"name":"add","arguments":"{\"a\": 1}"}},{"id":"2","custom":{"name":"sh","input":"ls"}}]}}`),
			deltas(`"tool_calls":[{"index":1,"id":"2","custom":{"name":"s","input":"l"}},{"index":0,"id":"1","function":{"name":"add"}}]`,
				`"tool_calls":[{"index":0,"id":"1","function":{"name":"add","arguments":"{\"a\""}}]`,
				`"tool_calls":[{"index":1,"id":null,"custom":{"name":"h","input":"s"}},{"index":0,"function":{"name":null,"arguments":": 1}"}}]`),
		}},
	{`[{"content":"","tool_calls":[{"arguments":"{}","name":"now"}]}]`, "[tool call] now({})", []sample{
		plain(`{"message":{"function_call":{"name":"now","arguments":"{}"}}}`),
		plain(`{"message":{"tool_calls":[{"function":{"name":"now","arguments":{ }}}]}}`),
		deltas(`"function_call":{"name":"now","arguments":"{"}`, `"function_call":{"arguments":"}"}`),
	}},
}

func TestReplyIsTheSameInEveryForm(t *testing.T) {
	for _, c := range replies {
		for _, s := range c.forms {
			if got, err := Completions.Reply([]byte(s.body), s.stream); string(got) != c.canonical {
				t.Errorf("%s: got %s, %v", s.body, got, err)
			}
			if _, err := s.texts(); err != nil {
				t.Errorf("%s: %v", s.body, err)
			}
		}
		if got := ReplyText([]byte(c.canonical)); got != c.text {
			t.Errorf("%s reads %q", c.canonical, got)
		}
	}
}

// Each response holds "secret" as a whole text, so that an anchored rule would match.
var secretResponses = []sample{
	plain(`{"message":{"content":"s\u0065cret"}}`),
	plain(`{"message":{"content":"{\"answer\":\"s\\u0065cret\"}"}}`),
	plain(`{"message":{"content":[{"type":"text","text":"sec"},{"type":"text","text":"ret"}]}}`),
	plain(`{"message":{},"secret":null}`),
	plain(`{"message":{},"logprobs":{"content":[{"token":"sec"},{"token":"ret"}]}}`),
	plain(`{"message":{},"logprobs":{"refusal":[{"bytes":[115,101,99]},{"bytes":[114,101,116]}]}}`),
	plain(`{"message":{},"logprobs":{"content":[{"top_logprobs":[{"bytes":[115,101,99,114,101,116]}]}]}}`),
	deltas(`"content":"sec"`, `"refusal":"x"`, `"content":"r\u0065t"`),
	deltas(`"content":"sec"`, `"content":[{"type":"text","text":"ret"}]`),
	deltas(`"reasoning":"sec"`, `"reasoning":null`, `"reasoning":"ret"`),
	deltas(`"details":[{"index":2,"text":"sec"},{"index":1,"text":"x"}]`, `"details":[{"index":2,"text":"ret"}]`),
	deltas(`"details":[{"text":"secret"}]`, `"details":[{"text":"more"}]`),
	deltas(`"sources":[{"content":"secret"},{"content":"more"}]`),
	deltas(`"secret":1`),
	deltas(`"tool_calls":[{"function":{"name":"sec"}}]`, `"tool_calls":[{"index":0,"function":{"name":"ret"}}]`),
	deltas(`"tool_calls":[{"function":{"arguments":"{\"a\":\"s\\u00"}}]`, `"tool_calls":[{"function":{"arguments":"65cret\"}"}}]`),
	choices(`"text":"sec"`, `"index":1,"text":"x"`, `"index":0,"text":"ret"`),
	choices(`"logprobs":{"content":[{"bytes":[115,101,99]}]}`, `"logprobs":{"content":[{"bytes":[114,101,116]}]}`),
	choices(`"logprobs":{"content":[{"top_logprobs":[{"token":"secret"}]}]}`),
	events(`{"choices":[{}],"model":"secret"}`),
	events(`{"choices":[{}],"novel":"sec"}`, `{"novel":"ret"}`),
}

func TestResponseTexts(t *testing.T) {
	for _, s := range secretResponses {
		if texts, err := s.texts(); !slices.Contains(texts, "secret") {
			t.Errorf("%s: got %q, %v", s.body, texts, err)
		}
	}
}

func TestChunkBoundariesMakeNoTexts(t *testing.T) {
	texts, _ := deltas(`"content":"the "`, `"content":"secret"`, `"content":"ary"`).texts()
	slices.Sort(texts)
	if want := []string{"c", "choices", "content", "delta", "id", "the secretary"}; !slices.Equal(texts, want) {
		t.Errorf("got %q", texts)
	}
}

func TestRefusedResponses(t *testing.T) {
	for s, want := range map[sample]string{
		plain(``):                             `no "choices"`,
		plain(`{"text":"secret"}`):            `no "message"`,
		plain(`{"message":{"content":7}}`):    "a string or a list",
		plain(`{"message":{},"Message":{}}`):  "lower case",
		plain(`{"message":{"images":[{}]}}`):  "unchecked [images]",
		deltas(`"audio":{"data":"AAAA"}`):     "unchecked [audio]",
		deltas(`"content":"a","CONTENT":"b"`): "lower case",
		deltas(`"secret":"a","secret":"b"`):   "repeats a key",
		deltas(`"tool_calls":[{"index":-1}]`): "whole number",
		deltas(`"tool_calls":[{"Index":1}]`):  "lower case",
		choices(`"index":0.5`):                "whole number",
		choices(`"index":4294967296`):         "whole number",
		choices(`"index":"1"`):                "must be a number",
		choices(`"message":{"content":"a"}`):  `has a "message"`,
		events(`"secret"`):                    "not an object",

		choices(`"logprobs":{"content":[{"bytes":[371]}]}`):               "0 to 255",
		events(`{"choices":[{}]}`, `{"error":{"message":"secret"}}`):      "reports an error",
		events(`{"choices":[{}]}`, `{"object":"error","message":"oops"}`): "reports an error",
	} {
		if _, err := s.texts(); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got %v, want %q", s.body, err, want)
		}
	}
}

func FuzzResponse(f *testing.F) {
	for _, s := range secretResponses {
		f.Add(s.body, s.stream)
	}
	for _, c := range replies {
		for _, s := range c.forms {
			f.Add(s.body, s.stream)
		}
	}
	f.Fuzz(func(t *testing.T, body string, stream bool) {
		texts, err := sample{body, stream}.texts()
		if err != nil {
			return
		}
		reply, err := Completions.Reply([]byte(body), stream)
		if err != nil {
			t.Fatalf("an accepted response has no reply: %v", err)
		}
		// Whatever a receipt attests must have been checked.
		decoded, _ := decode(reply)
		var attested textSet
		attested.addValue("", decoded)
		for _, text := range attested.list {
			if !slices.Contains(texts, text) && !slices.Contains([]string{"content", "refusal", "tool_calls", "id", "name", "arguments"}, text) {
				t.Fatalf("%q of %s is not among %q", text, reply, texts)
			}
		}
	})
}

func FuzzErrorContent(f *testing.F) {
	for _, seed := range []string{"", "Bad \\u0047ateway\n", `{"error":{"message":"[\"a\"]"}}`, `{"a":1,"a":2}`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		content, isJSON, err := ErrorContent(body)
		texts := content.Texts
		if err == nil && !isJSON && len(bytes.TrimSpace(body)) > 0 && !slices.Contains(texts, string(body)) {
			t.Fatalf("the body is not among %q", texts)
		}
	})
}
