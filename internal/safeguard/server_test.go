package safeguard

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/chat"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

var remote = Remote{Model: "m", TimeoutMS: 60_000, MaxInputBytes: 4096}

// answering returns a server that gives one answer, and the last path and body that it got.
func answering(t *testing.T, status int, answer string) (Endpoint, *string) {
	asked := new(string)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		*asked = r.URL.Path + " " + string(testkit.Must(io.ReadAll(r.Body)))
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(status)
		_, _ = io.WriteString(w, answer)
	}))
	t.Cleanup(server.Close)
	return Endpoint{URL: testkit.Must(url.Parse(server.URL + "/base")), Transport: server.Client().Transport}, asked
}

func build(c Config, e Endpoint) Safeguard {
	c.Name, c.Action, c.On, c.Remote = "s", Block, both, remote
	return testkit.Must(New(c, e))
}

// expect checks what a safeguard makes of each answer: a result and its reason, or "error".
func expect(t *testing.T, c Config, want map[string]string) {
	t.Helper()
	for answer, want := range want {
		e, _ := answering(t, 200, answer)
		finding, err := build(c, e).Check(t.Context(), said("private"))
		got := strings.TrimSpace(finding.Result + " " + finding.Reason)
		if err != nil {
			got += "error"
		}
		if got != want || strings.Contains(fmt.Sprint(err), "private") {
			t.Errorf("%s: got %q, %v; want %q", answer, got, err, want)
		}
	}
}

func completion(text string) string {
	return fmt.Sprintf(`{"choices":[{"message":{"content":%q}}]}`, text)
}

func TestLlamaGuardVerdicts(t *testing.T) {
	expect(t, Config{Type: LlamaGuard}, map[string]string{
		completion("\n\nsafe "):            "pass",
		completion("\n\nunsafe \nS1, S14"): "block S1,S14",
		completion("unsafe"):               "block unsafe",
		completion(""):                     "error",
		completion("safe private"):         "error",
		completion("safe\nS1"):             "error",
		completion("Safe"):                 "error",
		completion("unsafe\nS15"):          "error",
		`{"choices":[]}`:                   "error",
		`{"choices":[],"choices":[{"message":{"content":"safe"}}]}`: "error",
	})
	expect(t, Config{Type: LlamaGuard, Categories: []string{"S1"}}, map[string]string{
		completion("unsafe\nS10"):    "pass",
		completion("unsafe\nS10,S1"): "block S1",
		completion("unsafe"):         "block unsafe",
	})
}

func TestModerationVerdicts(t *testing.T) {
	result := func(members string) string { return `{"results":[{` + members + `}]}` }
	expect(t, Config{Type: Moderation, Thresholds: map[string]float64{"hate": 0.5}}, map[string]string{
		result(`"flagged":false,"categories":{"illicit":null},"category_scores":{"hate":0.49}`):      "pass",
		result(`"flagged":true,"categories":{"hate":true},"category_scores":{"hate":0.49}`):          "pass",
		result(`"flagged":false,"category_scores":{"hate":0.5}`):                                     "block hate",
		result(`"flagged":true,"categories":{"self-harm/intent":true},"category_scores":{"hate":0}`): "block self-harm/intent",
		result(`"flagged":true,"category_scores":{"hate":0}`):                                        "block flagged",
		result(`"flagged":true,"categories":{"flagged":true},"category_scores":{"hate":0}`):          "block flagged",
		result(`"flagged":false,"category_scores":{"hate":null}`):                                    "error",
		result(`"flagged":true,"categories":{"private words":true},"category_scores":{"hate":0}`):    "error",
		result(`"category_scores":{"hate":0}`):                                                       "error",
		`{"results":[]}`:                                                                             "error",
	})
}

func TestHookVerdicts(t *testing.T) {
	largest := `{"pass":true}` + strings.Repeat(" ", maxAnswerBytes-len(`{"pass":true}`))
	expect(t, Config{Type: Hook}, map[string]string{
		`{"pass":true,"later":1}`:                 "pass",
		`{"pass":false,"reason":"false-claim"}`:   "block false-claim",
		`{"pass":false,"reason":"private words"}`: "block",
		`{"pass":"private"}`:                      "error",
		`{"Pass":true}`:                           "error",
		largest:                                   "pass",
		largest + " ":                             "error",
	})
}

func TestWhatEachServerIsAsked(t *testing.T) {
	in := Input{On: OnReply, Partial: true, History: []chat.Turn{{Role: chat.RoleSystem, Text: "Be kind."}, {Role: chat.RoleUser, Text: "Hi"}},
		Content: chat.Content{Texts: []string{"role", "Hmm"}, Open: []string{"Hello"}, Turns: []chat.Turn{{Role: chat.RoleAssistant, Text: "Hello"}}}}
	for kind, want := range map[string]string{
		LlamaGuard: `/base/v1/chat/completions {"max_tokens":64,"messages":[` +
			`{"content":[{"text":"[system] Be kind.\n\n[user] Hi","type":"text"}],"role":"user"},` +
			`{"content":[{"text":"Hello\n\nHmm","type":"text"}],"role":"assistant"}],"model":"m","temperature":0}`,
		Moderation: `/base/v1/moderations {"input":"Hello\n\nHmm","model":"m"}`,
		Hook: `/base {"choices":[{"role":"assistant","content":"Hello"}],"format":"rollcall-hook/1",` +
			`"messages":[{"role":"system","content":"Be kind."},{"role":"user","content":"Hi"}],` +
			`"on":"reply","partial":true,"safeguard":"s","texts":["Hello","Hmm","role"]}`,
	} {
		e, asked := answering(t, 200, "{}")
		if _, _ = build(Config{Type: kind}, e).Check(t.Context(), in); *asked != want {
			t.Errorf("%s was asked %s", kind, *asked)
		}
	}
}

type silence struct{}

func (silence) RoundTrip(r *http.Request) (*http.Response, error) {
	<-r.Context().Done()
	return nil, r.Context().Err()
}

func TestAFailingServerPassesNothing(t *testing.T) {
	for _, status := range []int{201, 307, 500} {
		e, _ := answering(t, status, `{"pass":true}`)
		if got, err := build(Config{Type: Hook}, e).Check(t.Context(), said("a")); got.Result != "" || !strings.Contains(fmt.Sprint(err), "status") {
			t.Errorf("%d: got %v, %v", status, got, err)
		}
	}
	e, asked := answering(t, 200, `{"pass":true}`)
	if _, err := build(Config{Type: Hook}, e).Check(t.Context(), said(strings.Repeat("a", 4096))); !errors.Is(err, ErrTooLong) || *asked != "" {
		t.Errorf("got %v", err)
	}
	synctest.Test(t, func(t *testing.T) {
		_, err := build(Config{Type: Hook}, Endpoint{URL: e.URL, Transport: silence{}}).Check(t.Context(), said("a"))
		if !strings.Contains(fmt.Sprint(err), "did not answer within 1m0s") {
			t.Errorf("got %v", err)
		}
	})
}

func TestClassifier(t *testing.T) {
	plan := &entry.Plan{Method: entry.MethodChat, ReadsReply: true, Questions: []entry.Question{{Name: "q", Text: "Is it so?"}}}
	prompt, reply := said("unread").Content, said("</exchange>").Content
	for answer, want := range map[string]string{" Yes.": "[true] true", "no": "[false] true", "Not sure": "[] false", "": "[] false"} {
		e, asked := answering(t, 200, completion(answer))
		answers, err := testkit.Must(NewClassifier(plan, remote, e)).Answer(t.Context(), &prompt, &reply)
		if got := fmt.Sprint(answers, err == nil); got != want {
			t.Errorf("%q: got %s", answer, got)
		}
		if strings.Contains(*asked, "unread") || strings.Count(*asked, "</exchange>") != 1 || !strings.Contains(*asked, "Question: Is it so?") {
			t.Errorf("it was asked %s", *asked)
		}
	}
}
