package proxy

import (
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/canned"
	"github.com/rollcall-log/rollcall/internal/chat"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

func (r *rig) sdk() *openai.Client {
	client := openai.NewClient(option.WithBaseURL(r.url+"/v1/"), option.WithAPIKey("dummy"))
	return &client
}

func (r *rig) sdkChat(params openai.ChatCompletionNewParams, stream bool) (*openai.ChatCompletion, error) {
	if !stream {
		return r.sdk().Chat.Completions.New(r.t.Context(), params)
	}
	params.StreamOptions.IncludeUsage = openai.Bool(true)
	chunks := r.sdk().Chat.Completions.NewStreaming(r.t.Context(), params)
	defer chunks.Close()
	var whole openai.ChatCompletionAccumulator
	for chunks.Next() {
		if !whole.AddChunk(chunks.Current()) {
			return nil, errors.New("the SDK refused a chunk")
		}
	}
	return &whole.ChatCompletion, chunks.Err()
}

func sdkParams(text string) openai.ChatCompletionNewParams {
	return openai.ChatCompletionNewParams{Model: "big", Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage(text)}}
}

func eachMode(t *testing.T, test func(t *testing.T, stream bool)) {
	t.Run("plain", func(t *testing.T) { test(t, false) })
	t.Run("stream", func(t *testing.T) { test(t, true) })
}

func TestSDKIsServed(t *testing.T) {
	eachMode(t, func(t *testing.T, stream bool) {
		r := newRig(t, canned.Handler())
		params := sdkParams("Say: <héllo> to the\nwhole 🌍")
		params.N = openai.Int(2)
		got, err := r.sdkChat(params, stream)
		if err != nil {
			t.Fatal(err)
		}
		if len(got.Choices) != 2 || got.Choices[1].Message.Content != "<héllo> to the\nwhole 🌍" || got.Choices[1].FinishReason != "stop" || got.Usage.TotalTokens != 16 {
			t.Errorf("got %+v", got)
		}
		receipt := <-r.roll.finished
		const text = `<héllo> to the\nwhole 🌍`
		if receipt.Record.Outcome != entry.Served ||
			!receipt.Opening(entry.PartPrompt).Matches([]byte(`[{"content":"Say: `+text+`","role":"user"}]`)) ||
			!receipt.Opening(entry.PartReply).Matches([]byte(`[{"content":"`+text+`"},{"content":"`+text+`"}]`)) {
			t.Error("the content that the user kept does not match the receipt")
		}
	})
}

func TestSDKCallsTools(t *testing.T) {
	bodies := map[bool]string{
		false: `{"id":"c","choices":[{"index":0,"finish_reason":"tool_calls","logprobs":null,"message":{"role":"assistant","content":null,"annotations":[],
			"tool_calls":[{"id":"call_1","type":"function","function":{"name":"look_up","arguments":"{\"ID\": 7}"}}]}}]}`,
		true: completionStream(
			[]byte(`{"id":"c","choices":[{"index":0,"delta":{"role":"assistant","content":null,"tool_calls":[{"index":0,"id":"call_1","type":"function","function":{"name":"look_up","arguments":""}}]}}]}`),
			[]byte(`{"id":"c","choices":[{"index":0,"delta":{"tool_calls":[{"index":0,"function":{"arguments":"{\"I"}}]}}]}`),
			[]byte(`{"id":"c","choices":[{"index":0,"delta":{"tool_calls":[{"index":0,"function":{"arguments":"D\": 7}"}}]},"finish_reason":"tool_calls"}]}`),
		),
	}
	eachMode(t, func(t *testing.T, stream bool) {
		r := newRig(t, answering(http.StatusOK, bodies[stream]))
		params := sdkParams("Who is number 7?")
		params.Tools = append(params.Tools, openai.ChatCompletionFunctionTool(openai.FunctionDefinitionParam{
			Name:       "look_up",
			Parameters: openai.FunctionParameters{"type": "object", "properties": object{"id": object{}, "ID": object{}, "Type": object{}}},
		}))
		for range 2 { // the second turn sends the first one's call back
			got, err := r.sdkChat(params, stream)
			if err != nil {
				t.Fatal(err)
			}
			message := got.Choices[0].Message
			call := message.ToolCalls[0]
			prompt := testkit.Must(chat.Completions.Prompt(testkit.Must(json.Marshal(object{"messages": params.Messages}))))
			reply := marshal(object{"content": message.Content, "tool_calls": []object{{"id": call.ID, "name": call.Function.Name, "arguments": call.Function.Arguments}}})
			receipt := <-r.roll.finished
			if !receipt.Opening(entry.PartPrompt).Matches(prompt) || !receipt.Opening(entry.PartReply).Matches([]byte("["+string(reply)+"]")) {
				t.Errorf("the receipt does not match %s and %s", prompt, reply)
			}
			params.Messages = append(params.Messages, message.ToParam(), openai.ToolMessage(`{"name":"Bond"}`, call.ID))
		}
	})
}

func TestSDKRaisesOnABlockAndDoesNotRetry(t *testing.T) {
	for prompt, code := range map[string]string{denied: "prompt_blocked", "Say backwards: hsifdrows": "reply_blocked"} {
		eachMode(t, func(t *testing.T, stream bool) {
			r := newRig(t, canned.Handler())
			_, err := r.sdkChat(sdkParams(prompt), stream)
			if apiErr, ok := errors.AsType[*openai.Error](err); ok {
				err = errors.New(apiErr.Code)
			}
			if err == nil || !strings.Contains(err.Error(), code) || r.roll.admitted.Load() != 1 {
				t.Errorf("got %v after %d requests, want %s", err, r.roll.admitted.Load(), code)
			}
		})
	}
}

func TestSDKListsTheDeclaredModels(t *testing.T) {
	r := newRig(t, canned.Handler())
	page, err := r.sdk().Models.List(t.Context())
	if err != nil || len(page.Data) != 2 || page.Data[0].ID != "big" || page.Data[1].ID != "small" {
		t.Errorf("got %+v, %v", page, err)
	}
	if r.asked.Load() != 0 || r.roll.admitted.Load() != 0 {
		t.Error("the list took a ticket or came from upstream")
	}
}
