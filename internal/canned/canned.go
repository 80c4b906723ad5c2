// Package canned is a deterministic stand-in for a model, so that a whole system can run without one.
//
// It speaks each of [chat.APIs], plain and streamed, under any model name. It gives one fixed reply, unless the last
// message is one of these:
//
//   - "Say: X" gets X.
//   - "Say backwards: X" gets X reversed, which lets a rule match a reply and not its prompt.
//   - "Call NAME: JSON" gets a call of that tool with those arguments.
//   - A tool's result X gets "The tool said: X".
package canned

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/rollcall-log/rollcall/internal/chat"
)

// Model is the name under which to declare the stand-in.
const Model = "canned"

const (
	fixedReply      = "This is a canned reply from Rollcall's stand-in model. No real model read your message."
	maxRequestBytes = 16 << 20
	maxChoices      = 16
	maxPieces       = 64
	// created is fixed so that replies repeat, and not zero since clients take that for a missing field.
	created = 1767225600
)

type object = map[string]any

// An answer is what to say, whatever the API.
type answer struct {
	id, model string
	// text is the arguments, if a tool is named.
	tool, text  string
	choices     int
	withUsage   bool
	promptWords int
}

// A speaker writes an answer in one API's form.
type speaker interface {
	plain(answer) object
	streamed(answer) []chat.Event
}

// Handler serves a POST to each API's path.
func Handler() http.Handler {
	mux := http.NewServeMux()
	for api, s := range map[*chat.API]speaker{chat.Completions: completions{}, chat.Responses: responses{}, chat.Messages: messages{}} {
		mux.HandleFunc("POST "+api.Path, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			switch a, stream, err := read(api, http.MaxBytesReader(w, r.Body, maxRequestBytes)); {
			case err != nil:
				w.WriteHeader(http.StatusBadRequest)
				_, _ = w.Write(api.Error(http.StatusBadRequest, "bad_request",
					fmt.Sprintf(`Send at most %d bytes of JSON, with at least one message and an "n" of at most %d.`, maxRequestBytes, maxChoices)))
			case stream:
				w.Header().Set("Content-Type", "text/event-stream")
				_, _ = w.Write(chat.WriteEvents(s.streamed(a)...))
			default:
				_, _ = w.Write(marshal(s.plain(a)))
			}
		})
	}
	return mux
}

func read(api *chat.API, r io.Reader) (a answer, stream bool, err error) {
	var options struct {
		N        int `json:"n"`
		Messages []struct {
			Content any `json:"content"`
		} `json:"messages"`
		StreamOptions struct {
			IncludeUsage bool `json:"include_usage"`
		} `json:"stream_options"`
	}
	body, err := io.ReadAll(r)
	if err != nil {
		return a, false, err
	}
	req, err := api.ParseRequest(body)
	if err != nil {
		return a, false, err
	}
	content, err := req.Content()
	if err != nil || json.Unmarshal(body, &options) != nil || len(content.Turns) == 0 || options.N < 0 || options.N > maxChoices {
		return a, false, errors.New("the request is not understood")
	}
	digest := sha256.Sum256(body)
	a = answer{id: fmt.Sprintf("%x", digest[:12]), model: cmp.Or(req.Model(), Model), choices: max(options.N, 1), withUsage: options.StreamOptions.IncludeUsage}
	var last chat.Turn
	for _, turn := range content.Turns {
		a.promptWords += len(strings.Fields(turn.Text))
		if turn.Role == chat.RoleUser || turn.Role == chat.RoleTool {
			last = turn
		}
	}
	if n := len(options.Messages); n > 0 && isToolResult(options.Messages[n-1].Content) {
		last.Role = chat.RoleTool
	}
	a.tool, a.text = replyTo(last)
	return a, req.Stream(), nil
}

// isToolResult is for the messages API, in which the user brings results.
func isToolResult(content any) bool {
	blocks, _ := content.([]any)
	return slices.ContainsFunc(blocks, func(block any) bool {
		o, _ := block.(object)
		return o["type"] == "tool_result"
	})
}

var call = regexp.MustCompile(`(?s)^Call (\w+): (.*)$`)

func replyTo(last chat.Turn) (tool, text string) {
	if last.Role == chat.RoleTool {
		return "", "The tool said: " + last.Text
	}
	if text, ok := strings.CutPrefix(last.Text, "Say: "); ok {
		return "", text
	}
	if text, ok := strings.CutPrefix(last.Text, "Say backwards: "); ok {
		letters := []rune(text)
		slices.Reverse(letters)
		return "", string(letters)
	}
	if m := call.FindStringSubmatch(last.Text); m != nil && json.Unmarshal([]byte(m[2]), new(object)) == nil {
		return m[1], m[2]
	}
	return "", fixedReply
}

// pieces ignore the ends of words, as tokens do.
func (a answer) pieces() []string {
	var pieces []string
	letters := []rune(a.text)
	for piece := range slices.Chunk(letters, max(8, len(letters)/maxPieces+1)) {
		pieces = append(pieces, string(piece))
	}
	return pieces
}

// replyWords stands for a count of tokens.
func (a answer) replyWords() int { return len(strings.Fields(a.text)) }

// named returns an event whose name is its type.
func named(name string, o object) chat.Event {
	o["type"] = name
	return chat.Event{Name: name, Data: marshal(o)}
}

func marshal(o object) []byte {
	data, err := json.Marshal(o, json.Deterministic(true))
	if err != nil {
		panic(err) // every string was decoded from valid JSON
	}
	return data
}
