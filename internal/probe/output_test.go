package probe

import (
	"strings"
	"testing"

	"github.com/rollcall-log/rollcall/internal/chat"
)

const askedFor = `{"model":"m","input":"Capital of France?","messages":[{"role":"user","content":"Capital of France?"}]}`

var outputs = []struct {
	name   string
	status int
	cut    bool
	body   string
	want   output
}{
	{"nothing", 200, false, " \n", noOutput},
	{"a wrong key", 401, false, `{"error":{"message":"Incorrect API key provided.","type":"invalid_request_error","code":"invalid_api_key"}}`, noOutput},
	{"overloaded", 529, false, `{"type":"error","error":{"type":"overloaded_error","message":"Overloaded"}}`, noOutput},
	{"a proxy's page", 502, false, "<html><body><h1>502 Bad Gateway</h1></body></html>", noOutput},
	{"plain words", 503, false, "no healthy upstream", noOutput},
	{"a framework's error", 404, false, `{"detail":"Not Found"}`, noOutput},
	{"an error under the key content", 429, false, `{"content":"Too many requests"}`, noOutput},
	{"an error that quotes the request", 422, false, `{"detail":[{"input":{"content":[{"text":"Capital of France?"}]}}]}`, noOutput},
	{"an error under status 200", 200, false, `{"error":{"message":"Busy."}}`, noOutput},
	{"an error event", 200, false, "event: error\ndata: {\"type\":\"error\",\"error\":{\"message\":\"Busy.\"}}\n\n", noOutput},
	{"a stream cut before any word", 200, true, ": ping\n\n" + `data: {"id":"c1","choices":[{"delta":{"role":"assistant","content":""}}]}` + "\n\ndata: {\"id", noOutput},
	{"only a keep-alive", 200, true, ": ping\n\n", noOutput},
	{"a reply cut before any word", 200, true, `{"id":"c1","choices":[{"message":{"content":"`, noOutput},

	{"a long page", 503, false, "<html>" + strings.Repeat("sorry ", 200), maybeOutput},
	{"a home page", 200, false, "<html>Welcome</html>", maybeOutput},
	{"events of an unknown shape", 200, false, "data: {\"answer\":\"Paris\"}\n\n", maybeOutput},
	{"events that are not JSON", 200, false, "data: Paris\n\n", maybeOutput},
	{"words beside an error", 200, false, `{"error":{"message":"Busy."},"answer":"Paris"}`, maybeOutput},
	{"words cut short", 200, true, "Par", maybeOutput},
	{"deep nesting", 200, true, strings.Repeat("[", 100), maybeOutput},

	{"plain words under status 200", 200, false, "Paris", hasOutput},
	{"a shape of the provider's own", 200, false, `{"answer":"Paris"}`, hasOutput},
	{"choices beside an error", 500, false, `{"error":{"message":"Busy."},"choices":[{"message":{"content":"Paris"}}]}`, hasOutput},
	{"choices inside an error", 400, false, `{"error":{"partial":{"choices":[{"text":"Paris"}]}}}`, hasOutput},
	{"another API's reply", 500, false, "\ufeff" + `{"content":[{"type":"text","text":"Paris"}]}`, hasOutput},
	{"an escaped key", 500, false, `{"error":1,"choic\u0065s":[{"message":{"content":"Paris"}}]}`, hasOutput},
	{"a reply that repeats the prompt", 500, false, `{"error":1,"choices":[{"message":{"content":"Capital of France?"}}]}`, hasOutput},
	{"a tool call", 500, false, `{"error":1,"output":[{"arguments":"{}"}]}`, hasOutput},
	{"reasoning, with CRLF", 200, true, "event: x\r\ndata: {\"delta\":{\"thinking\":\"Hm\"}}\r\n\r\n", hasOutput},
	{"data over two lines, with CR", 500, false, ": hi\rdata: {\"delta\":\rdata: \"Paris\"}\r\r", hasOutput},
	{"words after a malformed event", 500, false, "data: {]\n\ndata: {\"delta\":\"Paris\"}\n\n", hasOutput},
	{"a cut inside an escape", 200, true, `{"choices":[{"message":{"content":"Par\u00`, hasOutput},
}

func TestOutput(t *testing.T) {
	for _, tt := range outputs {
		a := answer{Status: tt.status, Body: []byte(tt.body)}
		if tt.cut {
			a.Broken = "cut"
		}
		for _, api := range chat.APIs {
			if got := outputOf(api, []byte(askedFor), a); got != tt.want {
				t.Errorf("%s, from %s: got %q, want %q", tt.name, api.Name, got, tt.want)
			}
		}
	}
}

func FuzzOutput(f *testing.F) {
	for _, tt := range outputs {
		f.Add(tt.status, []byte(tt.body))
	}
	f.Fuzz(func(t *testing.T, status int, body []byte) {
		for _, api := range chat.APIs {
			a := answer{Status: status, Body: body}
			if got := outputOf(api, []byte(askedFor), a); got == noOutput && len(strings.TrimSpace(strings.TrimPrefix(string(body), "\ufeff"))) > maxErrorSize {
				t.Errorf("%d bytes pass for an error", len(body))
			}
			if _, _, err := receiptOf(api, []byte(askedFor), a); err == nil {
				t.Error("it has a receipt for this request")
			}
		}
	})
}
