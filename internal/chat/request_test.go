package chat

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
)

func requestContent(a *API, body string) (Content, error) {
	req, err := a.ParseRequest([]byte(body))
	if err != nil {
		return Content{}, err
	}
	return req.Content()
}

func requestTexts(body string) ([]string, error) { return onlyText(requestContent(Completions, body)) }

// onlyText refuses what a guard does that declares nothing as unchecked.
func onlyText(c Content, err error) ([]string, error) {
	if err == nil && c.Unchecked != nil {
		return nil, fmt.Errorf("unchecked %s", c.Unchecked)
	}
	return c.Texts, err
}

func withMessage(members string) string { return `{"messages":[{` + members + `}]}` }
func withOption(members string) string  { return `{"messages":[{}],` + members + `}` }

func withArguments(quoted string) string {
	return withMessage(`"tool_calls":[{"function":{"arguments":"` + quoted + `"}}]`)
}

func TestPrompt(t *testing.T) {
	const want = `[{"content":"<é>\n\u001f","role":"user"},{"role":"assistant","x":{"big":1000000000000000000001,"n":1e+21,"null":null,"😀":0,"ｚ":100}}]`
	for _, body := range []string{
		`{"messages":` + want + `}`,
		`{"model":"m", "messages":[ {"role":"user","name":null,"content":"\u003c\u00e9>\u000a\u001F"},
			{"role":"assistant","content":null,"x":{"ｚ":1.0e2,"😀":-0,"null":null,"n":10e20,"big":1000000000000000000001}} ], "stream":true}`,
	} {
		if got, err := Completions.Prompt([]byte(body)); string(got) != want || err != nil {
			t.Errorf("got %s, %v", got, err)
		}
	}
}

// Each request holds "secret" as a whole text, so that an anchored rule would match.
var secretRequests = []string{
	withMessage(`"role":"system","content":"s\u0065cret"`),
	withMessage(`"name":"secret"`),
	withMessage(`"content":[{"type":"text","text":"secret"},{"type":"text","text":"more"}]`),
	withMessage(`"content":[{"type":"text","text":"sec"},"r",{"type":"refusal","refusal":"et"}]`),
	withMessage(`"role":"tool","content":" [\"s\\u0065cret\"]"`),
	withArguments(`{\"a\":\"s\\u0065cret\"}`),
	withArguments(`{\"s\\u0065cret\":1}`),
	withArguments(`\"s\\u0065cret\"`),
	withArguments(`{\"a\":\"x\",\"a\":\"secret\"}`),
	withArguments(`{\"a\":\"secret\",\"cut`),
	withArguments(`s\\u0065cret`),
	withArguments(`{\"open\": \"s\\u0065cret`),
	withArguments(`{\"a\":\"[\\\"s\\\\u0065cret`),
	withArguments(`{\"a\":\"[\\\"s\\\\u0065cret\\\"]\"}`),
	withMessage(`"content":"\"s\\u0065cret\""},{"function_call":{"arguments":"\"s\\u0065cret\""}`),
	withOption(`"tools":[{"function":{"parameters":{"properties":{"secret":{}}}}}]`),
	withOption(`"novel":[[{"deep":["secret"]}]]`),
	withOption(`"prediction":{"content":[{"type":"text","text":"sec"},{"type":"text","text":"ret"}]}`),
}

func TestRequestTexts(t *testing.T) {
	for _, body := range secretRequests {
		if texts, err := requestTexts(body); !slices.Contains(texts, "secret") {
			t.Errorf("%s: got %q, %v", body, texts, err)
		}
	}
}

func TestEachTextComesOnce(t *testing.T) {
	texts, _ := requestTexts(`{"messages":[{"role":"user","content":"a"},{"role":"user","content":[{"type":"text","text":"a"},{"type":"text","text":"b"}]}]}`)
	slices.Sort(texts)
	if want := []string{"a", "a\nb", "ab", "b", "content", "messages", "role", "text", "type", "user"}; !slices.Equal(texts, want) {
		t.Errorf("got %q", texts)
	}
}

func TestOrdinaryRequestsPass(t *testing.T) {
	for _, body := range []string{
		withMessage(`"role":"assistant","content":null,"refusal":null,"audio":null,"images":[],"function_call":null,"tool_calls":null,"annotations":[]`),
		withMessage(`"content":[{"type":"text","text":"Hi","cache_control":{"type":"ephemeral"},"image_url":null}]`),
		withOption(`"stream":null,"n":3,"logprobs":true,"seed":9223372036854775807,"modalities":["text"],"logit_bias":{"50256":-100}`),
		withOption(`"a":` + strings.Repeat("[", 127) + `"\"[[[\\"` + strings.Repeat("]", 127)),
		withMessage(`"content":[{"type":"text","text":"a","profile":"b"}]`),
		withOption(`"metadata":{"Model":"a","model":"b"},"chat_template_kwargs":{"A":1,"a":2},"topK":4`),
		withOption(`"tools":[{"type":"function","function":{"name":"f","parameters":{"properties":{"id":{},"ID":{},"Type":{},"image_url":{}}}}}]`),
		withOption(`"response_format":{"type":"json_schema","json_schema":{"schema":{"x":1,"modalities":2}}},"tool_choice":"auto","function_call":"none"`),
	} {
		if _, err := requestTexts(body); err != nil {
			t.Errorf("%s: %v", body, err)
		}
	}
}

var refusedRequests = map[string]string{
	``:                                "cut short",
	`[]`:                              "not an object",
	"\ufeff" + withMessage(""):        "byte-order mark",
	withMessage("") + "{}":            "malformed",
	`{}`:                              "at least one message",
	`{"messages":"secret"}`:           "must be a list",
	`{"messages":[null]}`:             "list of objects",
	strings.Repeat(`{"secret":`, 129): "more than 128 deep",
	withOption(`"a":[` + strings.Repeat("0,", maxRequestValues) + `0]`): "more than 200000 values",
	withMessage(`"secret":"` + "\xff\""):                                "not UTF-8",
	withMessage(`"secret":"\ud800"`):                                    "not UTF-8",
	withMessage(`"secret":1e999`):                                       "out of range",
	withOption(`"m\u0065ssages":[]`):                                    "repeats a key",
	withOption(`"Messages":[]`):                                         `"messages" must be written in lower case`,
	withOption(`"ſtream":true`):                                         `"stream" must be written in lower case`,
	withOption(`"Secret":1,"SECRET":2`):                                 "differ only in case",
	withMessage(`"secret":1,"Secret":2`):                                "differ only in case",
	withMessage(`"Content":[]`):                                         "lower case",
	withOption(`"stream":"true"`):                                       "true or false",
	withOption(`"model":7`):                                             "must be a string",
	withOption(`"modalities":["secret"]`):                               "modalities",
	withOption(`"modalities":[{}]`):                                     "modalities",
	withOption(`"audio":{}`):                                            "unchecked [audio]",
	withMessage(`"audio":{"id":"a"}`):                                   "unchecked [audio]",
	withMessage(`"images":["AAAA"]`):                                    "unchecked [images]",
	withMessage(`"content":{}`):                                         "a string or a list of parts",
	withMessage(`"content":[[]]`):                                       "an object or a string",

	withOption(`"tools":[{"function":{"name":"a","Name":"b"}}]`):           "differ only in case",
	withMessage(`"content":[{"type":"image_url","image_url":{}}]`):         "unchecked [images]",
	withMessage(`"content":[{"type":"input_audio"}]`):                      "unchecked [audio]",
	withMessage(`"content":[{"type":"secret"}]`):                           "neither text nor",
	withMessage(`"content":[{"image_url":"u"}]`):                           "has no type",
	withMessage(`"content":[{"type":"text","text":"a","Image_URL":"u"}]`):  "unchecked [images]",
	withMessage(`"content":[{"type":"text","text":"a","Type":"unknown"}]`): "lower case",
}

func TestRefusedRequests(t *testing.T) {
	for body, want := range refusedRequests {
		_, err := requestTexts(body)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(strings.ToLower(err.Error()), "secret") {
			t.Errorf("%.80s: got %v, want %q", body, err, want)
		}
	}
}

func TestUnescape(t *testing.T) {
	for text, want := range map[string]string{
		`'\u0061\n\/\\u0061'`: "'a\n/\\u0061'",
		`\ud83d\ude00`:        "😀",
		`\ud83d\u0061`:        "\ufffda",
		`\x \uzzzz \u00 \`:    `\x \uzzzz \u00 \`,
	} {
		if got := unescape(text); got != want {
			t.Errorf("%s: got %q", text, got)
		}
	}
}

func FuzzRequest(f *testing.F) {
	for _, body := range secretRequests {
		f.Add(body)
	}
	f.Fuzz(func(t *testing.T, body string) {
		_, refused := requestTexts(body)
		prompt, err := Completions.Prompt([]byte(body))
		if err != nil {
			if refused == nil {
				t.Fatalf("an accepted request has no prompt: %v", err)
			}
			return
		}
		if again, err := Completions.Prompt([]byte(`{"messages":` + string(prompt) + `}`)); !bytes.Equal(again, prompt) {
			t.Fatalf("%s became %s, %v", prompt, again, err)
		}
	})
}
