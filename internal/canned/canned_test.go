package canned

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/rollcall-log/rollcall/internal/chat"
)

func post(body string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	Handler().ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/v1/chat/completions", strings.NewReader(body)))
	return w
}

func TestReplies(t *testing.T) {
	for messages, want := range map[string]string{
		`{"role":"user","content":"Please Say: no"}`:                                      fixedReply,
		`{"role":"user","content":"Say: two\nlines"}`:                                     "two\nlines",
		`{"role":"user","content":"Say: "}`:                                               "",
		`{"role":"user","content":"Say backwards: 🌍 olléh"}`:                              "héllo 🌍",
		`{"role":"user","content":[{"type":"text","text":"Say: parts"}]}`:                 "parts",
		`{"role":"user","content":"Say: old"},{"role":"user","content":"And now?"}`:       fixedReply,
		`{"role":"user","content":"Say: mine"},{"role":"assistant","content":"Say: its"}`: "mine",
	} {
		for _, stream := range []bool{false, true} {
			request := fmt.Sprintf(`{"model":"any","stream":%v,"messages":[%s]}`, stream, messages)
			body := post(request).Body
			reply, err := chat.Completions.Reply(body.Bytes(), stream)
			if err != nil || chat.ReplyText(reply) != want {
				t.Errorf("%s: got %s, %v", request, reply, err)
			}
			if again := post(request).Body.String(); again != body.String() || !strings.Contains(again, `"model":"any"`) {
				t.Errorf("%s: got %s and then %s", request, body, again)
			}
		}
	}
}

func TestStreamHasUsageOnRequest(t *testing.T) {
	for _, usage := range []bool{false, true} {
		body := post(fmt.Sprintf(`{"stream":true,"stream_options":{"include_usage":%v},"messages":[{}]}`, usage)).Body.String()
		if strings.Contains(body, `"total_tokens"`) != usage || strings.Count(body, `"content"`) < 5 || strings.Count(body, `"finish_reason":"stop"`) != 1 {
			t.Errorf("got %s", body)
		}
	}
}

func TestBadRequests(t *testing.T) {
	for _, body := range []string{"", "{}", `{"messages":[{}],"n":17}`, `{"messages":[{}],"n":-1}`} {
		if w := post(body); w.Code != http.StatusBadRequest || !strings.HasPrefix(w.Body.String(), `{"error":`) {
			t.Errorf("%q: got %d %s", body, w.Code, w.Body)
		}
	}
}
