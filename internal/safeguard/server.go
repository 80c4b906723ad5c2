package safeguard

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/rollcall-log/rollcall/internal/chat"
	"github.com/rollcall-log/rollcall/internal/socket"
)

const maxAnswerBytes = 1 << 20

// Remote is what is declared about the server that a safeguard or a classifier asks.
type Remote struct {
	// Model is the name to ask the server for.
	Model     string `json:"model,omitempty"`
	TimeoutMS int    `json:"timeout_ms,omitzero"`
	// MaxInputBytes limits each request to the server. A longer input fails, and is never cut.
	MaxInputBytes int `json:"max_input_bytes,omitzero"`
}

func (r Remote) check() error {
	if r.TimeoutMS < 1 || r.MaxInputBytes < 1 {
		return errors.New("it needs a time-out and a limit on its input")
	}
	return nil
}

// An Endpoint says where that server is.
type Endpoint struct {
	// URL is a hook's own, and otherwise a base URL without /v1.
	URL       *url.URL
	Transport http.RoundTripper
	// Key, unless empty, is sent as a bearer token.
	Key string
}

type server struct {
	Remote
	Endpoint
}

type object = map[string]any

// label has no room for a sentence: labels go into receipts.
var label = regexp.MustCompile(`^[A-Za-z0-9_./:-]{1,64}$`)

// ErrTooLong means that an input is over its safeguard's limit, so asking again cannot help.
var ErrTooLong = errors.New("the input is over its max_input_bytes")

// ask posts JSON and decodes the answer. Its errors hold nothing that the server sent, which may quote the input.
func (s server) ask(ctx context.Context, to *url.URL, question object, answer any) error {
	// Tokens in log probabilities need not be whole characters.
	body, err := json.Marshal(question, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return errors.New("the input cannot be written as JSON")
	}
	if len(body) > s.MaxInputBytes {
		return fmt.Errorf("%w of %d", ErrTooLong, s.MaxInputBytes)
	}
	timeout := time.Duration(s.TimeoutMS) * time.Millisecond
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	status, data, err := s.post(ctx, to, body)
	switch {
	case err != nil && ctx.Err() != nil:
		return fmt.Errorf("its server did not answer within %v", timeout)
	case err != nil && socket.Cause(err) != nil:
		return fmt.Errorf("its server could not be reached: %w", socket.Cause(err))
	case err != nil:
		return errors.New("its server's answer was cut short or is not HTTP")
	case status != http.StatusOK:
		return fmt.Errorf("its server answered with status %d", status)
	case len(data) > maxAnswerBytes:
		return fmt.Errorf("its server's answer is over the limit of %d bytes", maxAnswerBytes)
	case json.Unmarshal(data, answer) != nil:
		return errors.New("its server's answer is not JSON of the expected form")
	}
	return nil
}

func (s server) post(ctx context.Context, to *url.URL, body []byte) (status int, answer []byte, err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, to.String(), bytes.NewReader(body))
	if err != nil {
		return 0, nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("User-Agent", "rollcall-guard")
	if s.Key != "" {
		req.Header.Set("Authorization", "Bearer "+s.Key)
	}
	// A transport, unlike a client, follows no redirect.
	resp, err := s.Transport.RoundTrip(req)
	if err != nil {
		return 0, nil, err
	}
	defer resp.Body.Close()
	answer, err = io.ReadAll(io.LimitReader(resp.Body, maxAnswerBytes+1))
	return resp.StatusCode, answer, err
}

// Asker returns a function that has a model answer a prompt under the given instructions.
func Asker(r Remote, e Endpoint, maxTokens int) func(ctx context.Context, instructions, prompt string) (string, error) {
	return func(ctx context.Context, instructions, prompt string) (string, error) {
		return server{r, e}.complete(ctx, []chat.Turn{{Role: chat.RoleSystem, Text: instructions}, {Role: chat.RoleUser, Text: prompt}}, maxTokens)
	}
}

// complete asks a model for a short answer over chat completions.
func (s server) complete(ctx context.Context, turns []chat.Turn, maxTokens int) (string, error) {
	messages := make([]object, len(turns))
	for i, turn := range turns {
		// Some templates read only typed parts, and would take a plain string for an empty conversation.
		messages[i] = object{"role": turn.Role, "content": []object{{"type": "text", "text": turn.Text}}}
	}
	var answer struct {
		Choices []struct {
			Message struct {
				Content string `json:"content"`
			} `json:"message"`
		} `json:"choices"`
	}
	question := object{"model": s.Model, "messages": messages, "temperature": 0, "max_tokens": maxTokens}
	if err := s.ask(ctx, s.URL.JoinPath(chat.Completions.Path), question, &answer); err != nil {
		return "", err
	}
	if len(answer.Choices) != 1 {
		return "", errors.New("its server's answer does not have exactly one choice")
	}
	return answer.Choices[0].Message.Content, nil
}

// transcript writes out all of the content for a model to read: its turns, and then the rest.
func transcript(c chat.Content) string {
	var paragraphs []string
	for _, turn := range c.Turns {
		switch {
		case turn.Text == "":
		case len(c.Turns) == 1:
			paragraphs = append(paragraphs, turn.Text)
		default:
			paragraphs = append(paragraphs, "["+turn.Role+"] "+turn.Text)
		}
	}
	if rest := c.Rest(); len(rest) > 0 {
		paragraphs = append(paragraphs, strings.Join(rest, "\n"))
	}
	return strings.Join(paragraphs, "\n\n")
}
