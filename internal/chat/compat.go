package chat

// Layout is that of [Completions].
const Layout = "openai-chat/1"

// Prompt is [API.Prompt] of [Completions].
func Prompt(requestBody []byte) ([]byte, error) { return Completions.Prompt(requestBody) }

// Reply is [API.Reply] of [Completions].
func Reply(responseBody []byte, stream bool) ([]byte, error) {
	return Completions.Reply(responseBody, stream)
}
