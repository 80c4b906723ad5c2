package probe

import (
	"bytes"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/rollcall-log/rollcall/internal/chat"
)

// An output says whether an answer holds something that a model said, whatever its status and headers claim.
type output string

const (
	noOutput    output = "none"
	maybeOutput output = "maybe"
	hasOutput   output = "reply"
)

const (
	// maxErrorSize has room for a gateway's message, and not for most replies.
	maxErrorSize = 1 << 10
	maxDepth     = 32
)

var (
	// In the three APIs, a model's words are under one of wordKeys, somewhere inside one of replyKeys.
	wordKeys  = strings.Fields("content text delta arguments refusal thinking reasoning reasoning_content partial_json output_text")
	replyKeys = strings.Fields("choices output output_text item part content_block delta")
	// labelKeys are those of a stream's first events, before the model has said anything.
	labelKeys = strings.Fields(`id item_id object model type role status system_fingerprint service_tier finish_reason stop_reason
		obfuscation user tool_choice truncation verbosity effort`)

	eventField    = regexp.MustCompile(`^:|(^|[\r\n])(data|event):`)
	partialEscape = regexp.MustCompile(`\\+(u[0-9a-fA-F]{0,3})?$`)
)

// outputOf errs towards maybeOutput, which counts against the bound and accuses nobody.
func outputOf(api *chat.API, request []byte, a answer) output {
	body := bytes.TrimSpace(bytes.TrimPrefix(a.Body, []byte("\ufeff")))
	if len(body) == 0 {
		return noOutput
	}
	isStream := eventField.Match(body) && body[0] != '{'
	succeeded := a.Status < http.StatusMultipleChoices
	if _, err := api.Reply(a.Body, isStream); err == nil && succeeded {
		return hasOutput
	}
	s := survey{asked: textsOf(api, request)}
	if isStream {
		s.readEvents(body)
	} else {
		s.readJSON(body, false)
	}
	switch {
	case s.words:
		return hasOutput
	case !succeeded:
	case !isStream && a.Broken == "" && !s.reportsError && body[0] != '<':
		return hasOutput // It is in a shape of the provider's own. A web page is more likely a wrong URL.
	case s.other:
		return maybeOutput
	}
	if len(body) > maxErrorSize {
		return maybeOutput
	}
	return noOutput
}

func textsOf(api *chat.API, request []byte) []string {
	req, err := api.ParseRequest(request)
	if err != nil {
		return nil
	}
	content, _ := req.Content() // Without it, an echo only counts as output.
	return content.Texts
}

// A survey reads as far as can be, since what it reads may be cut short or malformed on purpose.
type survey struct {
	asked []string
	// words is set by text in the place of a reply's, and other by text that is neither that, a label nor an error's.
	words, other, reportsError bool
}

func (s *survey) readEvents(stream []byte) {
	stream = bytes.ReplaceAll(bytes.ReplaceAll(stream, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	for event := range bytes.SplitSeq(stream, []byte("\n\n")) {
		var data []byte
		var isError bool
		for line := range bytes.SplitSeq(event, []byte("\n")) {
			switch name, value, _ := bytes.Cut(line, []byte(":")); string(name) {
			case "data":
				data = append(data, value...)
			case "event":
				isError = string(bytes.TrimSpace(value)) == "error"
			case "", "id", "retry":
			default:
				s.other = true
			}
		}
		if data = bytes.TrimSpace(data); len(data) > 0 && !bytes.Equal(data, chat.Done.Data) {
			s.readJSON(data, isError)
		}
	}
}

func (s *survey) readJSON(text []byte, isError bool) {
	var root []string
	if isError {
		root = []string{"error"}
	}
	s.other = s.other || (text[0] != '{' && text[0] != '[')
	// The quotation mark ends a string that was cut short.
	closed := slices.Concat(partialEscape.ReplaceAll(text, nil), []byte(`"`))
	d := jsontext.NewDecoder(bytes.NewReader(closed), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	for !s.words {
		token, err := d.ReadToken()
		if err != nil {
			return
		}
		if d.StackDepth() > maxDepth {
			s.other = true
			return
		}
		if kind, n := d.StackIndex(d.StackDepth()); token.Kind() == '"' && (kind != '{' || n%2 == 0) {
			text := token.String()
			s.note(slices.AppendSeq(root, d.StackPointer().Tokens()), text)
		}
	}
}

func (s *survey) note(path []string, text string) {
	if len(path) == 0 || strings.TrimSpace(text) == "" {
		return
	}
	key := path[len(path)-1]
	within := func(keys ...string) bool {
		return slices.ContainsFunc(path, func(k string) bool { return slices.Contains(keys, k) })
	}
	switch {
	case within("input", "messages") && slices.Contains(s.asked, text): // An error may quote the request.
	case slices.Contains(wordKeys, key) && (within(replyKeys...) || (key != "content" && within("content"))):
		s.words = true
	case within("error"):
		s.reportsError = true
	case !slices.Contains(labelKeys, key):
		s.other = true
	}
}
