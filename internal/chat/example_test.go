package chat_test

import (
	"fmt"

	"github.com/rollcall-log/rollcall/internal/chat"
)

func ExampleAPI_Prompt() {
	prompt, err := chat.Completions.Prompt([]byte(`{"model": "big", "messages": [{"role": "user", "content": "Hi", "name": null}]}`))
	fmt.Println(string(prompt), err)
	// Output: [{"content":"Hi","role":"user"}] <nil>
}

func ExampleAPI_Reply() {
	reply, err := chat.Completions.Reply([]byte(`data: {"choices":[{"index":0,"delta":{"tool_calls":[{"index":0,"id":"call_1","function":{"name":"add","arguments":"{\"a\""}}]}}]}

data: {"choices":[{"index":0,"delta":{"tool_calls":[{"index":0,"function":{"arguments":": 1}"}}]}}]}

data: [DONE]

`), true)
	fmt.Println(string(reply), err)
	// Output: [{"content":"","tool_calls":[{"arguments":"{\"a\": 1}","id":"call_1","name":"add"}]}] <nil>
}
