package e2e

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/anthropics/anthropic-sdk-go"
	anthropicoption "github.com/anthropics/anthropic-sdk-go/option"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/responses"
)

// A chatter holds one conversation through an SDK. If the model calls the tool, it answers "3" and asks again.
// It returns what the model called and said.
type chatter func(ctx context.Context, prompt string, stream bool) (string, error)

const longText = "Héllo 🌍, this text is long enough to leave in several spans."

func TestOfficialGoSDKsPassThroughClientAndTwoGuards(t *testing.T) {
	t.Parallel()
	eachFleet(t, func(t *testing.T, f *fleet) {
		openAI := openai.NewClient(option.WithBaseURL(f.url+"/v1"), option.WithAPIKey("dummy"))
		claude := anthropic.NewClient(anthropicoption.WithBaseURL(f.url), anthropicoption.WithAPIKey("dummy"))
		for name, chat := range map[string]chatter{"chat": overCompletions(&openAI), "responses": overResponses(&openAI), "messages": overMessages(&claude)} {
			for _, stream := range []bool{false, true} {
				for prompt, want := range map[string]string{"Say: " + longText: longText, `Call add: {"a":1,"b":2}`: `add({"a":1,"b":2}) The tool said: 3`} {
					if got, err := chat(t.Context(), prompt, stream); got != want || err != nil {
						t.Errorf("%s, stream %v: got %q, %v", name, stream, got, err)
					}
				}
				// The second is blocked after its first spans have left.
				for prompt, on := range map[string]string{"swordfish": "prompt", "Say backwards: hsifdrows " + longText: "reply"} {
					if got, err := chat(t.Context(), prompt, stream); !strings.Contains(errorText(err), "blocked the "+on) {
						t.Errorf("%s, stream %v: got %q, %v", name, stream, got, err)
					}
				}
			}
		}
		if list, err := openAI.Models.List(t.Context()); err != nil || list.Data[0].ID != "canned" {
			t.Errorf("got %v, %v", list, err)
		}
		if list, err := claude.Models.List(t.Context(), anthropic.ModelListParams{}); err != nil || list.Data[0].DisplayName != "canned" {
			t.Errorf("got %v, %v", list, err)
		}
		f.accountsFor(3*2*3, 3*2*2)
	})
}

func errorText(err error) string {
	if e, ok := errors.AsType[*openai.Error](err); ok {
		return e.Message
	}
	return fmt.Sprint(err)
}

func overCompletions(client *openai.Client) chatter {
	ask := func(ctx context.Context, params openai.ChatCompletionNewParams, stream bool) (*openai.ChatCompletion, error) {
		if !stream {
			return client.Chat.Completions.New(ctx, params)
		}
		chunks := client.Chat.Completions.NewStreaming(ctx, params)
		defer chunks.Close()
		var whole openai.ChatCompletionAccumulator
		for chunks.Next() {
			whole.AddChunk(chunks.Current())
		}
		return &whole.ChatCompletion, chunks.Err()
	}
	return func(ctx context.Context, prompt string, stream bool) (said string, err error) {
		params := openai.ChatCompletionNewParams{Model: "canned", N: openai.Int(2), Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage(prompt)},
			Tools: []openai.ChatCompletionToolUnionParam{openai.ChatCompletionFunctionTool(openai.FunctionDefinitionParam{Name: "add"})}}
		for {
			completion, err := ask(ctx, params, stream)
			if err != nil {
				return "", err
			}
			message := completion.Choices[1].Message
			if len(message.ToolCalls) == 0 {
				return said + message.Content, nil
			}
			call := message.ToolCalls[0]
			said += fmt.Sprintf("%s(%s) ", call.Function.Name, call.Function.Arguments)
			params.Messages = append(params.Messages, message.ToParam(), openai.ToolMessage("3", call.ID))
		}
	}
}

func overResponses(client *openai.Client) chatter {
	ask := func(ctx context.Context, params responses.ResponseNewParams, stream bool) (whole *responses.Response, err error) {
		if !stream {
			return client.Responses.New(ctx, params)
		}
		events := client.Responses.NewStreaming(ctx, params)
		defer events.Close()
		var text string
		for events.Next() {
			switch e := events.Current(); e.Type {
			case "response.output_text.delta":
				text += e.Delta
			case "response.completed":
				whole = &e.Response
			}
		}
		if events.Err() == nil && (whole == nil || whole.OutputText() != text) {
			return nil, fmt.Errorf("the deltas spell %q, and the response is %v", text, whole)
		}
		return whole, events.Err()
	}
	return func(ctx context.Context, prompt string, stream bool) (said string, err error) {
		params := responses.ResponseNewParams{Model: "canned", Instructions: openai.String("Be brief."),
			Tools: []responses.ToolUnionParam{responses.ToolParamOfFunction("add", object{"type": "object"}, false)}}
		items := &params.Input.OfInputItemList
		*items = append(*items, responses.ResponseInputItemParamOfMessage(prompt, "user"))
		for {
			response, err := ask(ctx, params, stream)
			if err != nil {
				return "", err
			}
			if response.Output[0].Type != "function_call" {
				return said + response.OutputText(), nil
			}
			call := response.Output[0].AsFunctionCall()
			said += fmt.Sprintf("%s(%s) ", call.Name, call.Arguments)
			result := responses.ResponseInputItemParamOfFunctionCallOutput("3")
			result.OfFunctionCallOutput.CallID = openai.String(call.CallID)
			*items = append(*items, responses.ResponseInputItemParamOfFunctionCall(call.Arguments, call.CallID, call.Name), result)
		}
	}
}

func overMessages(client *anthropic.Client) chatter {
	ask := func(ctx context.Context, params anthropic.MessageNewParams, stream bool) (*anthropic.Message, error) {
		if !stream {
			return client.Messages.New(ctx, params)
		}
		events := client.Messages.NewStreaming(ctx, params)
		defer events.Close()
		var whole anthropic.Message
		for events.Next() {
			if err := whole.Accumulate(events.Current()); err != nil {
				return nil, err
			}
		}
		return &whole, events.Err()
	}
	return func(ctx context.Context, prompt string, stream bool) (said string, err error) {
		params := anthropic.MessageNewParams{Model: "canned", MaxTokens: 100, System: []anthropic.TextBlockParam{{Text: "Be brief."}},
			Messages: []anthropic.MessageParam{anthropic.NewUserMessage(anthropic.NewTextBlock(prompt))},
			Tools:    []anthropic.ToolUnionParam{anthropic.ToolUnionParamOfTool(anthropic.ToolInputSchemaParam{}, "add")}}
		for {
			message, err := ask(ctx, params, stream)
			if err != nil {
				return "", err
			}
			block := message.Content[0]
			if block.Type != "tool_use" {
				return said + block.Text, nil
			}
			said += fmt.Sprintf("%s(%s) ", block.Name, block.Input)
			params.Messages = append(params.Messages, message.ToParam(), anthropic.NewUserMessage(anthropic.NewToolResultBlock(block.ID, "3", false)))
		}
	}
}
