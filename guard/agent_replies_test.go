package guard_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/canned"
)

const chatPath = "/v1/chat/completions"

func chatBody(prompt string, stream bool) string {
	return fmt.Sprintf(`{"model":"canned","max_tokens":99,"stream":%t,"messages":[{"role":"user","content":%q}]}`, stream, prompt)
}

func TestCallsInReplies(t *testing.T) {
	bodies := map[string]func(string, bool) string{chatPath: chatBody, "/v1/messages": chatBody, "/v1/responses": func(prompt string, stream bool) string {
		return fmt.Sprintf(`{"model":"canned","stream":%t,"input":%q}`, stream, prompt)
	}}
	for _, mode := range []struct {
		name, config string
		stream       bool
	}{{"plain", "", false}, {"held", "", true}, {"spans", "streaming: spans\nspan: 1\nhold_back: 12\n", true}} {
		t.Run(mode.name, func(t *testing.T) {
			s := servingNotes(t, mode.config)
			for path, body := range bodies {
				k := s.begin(t, takeNotes)
				for prompt, verdict := range map[string]string{
					"Call note: " + aNote:                       "",
					"Call publish: " + aNote:                    "wrong-order:hold-first",
					"Call undeclared: {}":                       "unlisted-tool",
					`Call note: {"text":"a long tale, gossip"}`: "outside-limit:no-gossip",
				} {
					a := s.request(http.MethodPost, path, body(prompt, mode.stream), k.ID)
					calls, blocked := detailsOf(a.receipt).Calls, verdict != ""
					if len(calls) != 1 || calls[0].Rule != verdict || (a.receipt.Record.Outcome == entry.Blocked) != blocked {
						t.Errorf("%s, %s: the reply was %v, with the calls %+v", path, prompt, a.receipt.Record.Outcome, calls)
					}
					if released := strings.Contains(a.body, `"name":`); released == blocked || strings.Contains(a.body, "call_blocked") != blocked {
						t.Errorf("%s, %s: the client got %s", path, prompt, a.body)
					}
				}
				if g := k.graph(); g.Counts.Inferences != 4 || g.Counts.Verdicts != 4 || g.Counts.Partial != 0 {
					t.Errorf("%s: the graph counts %+v", path, g.Counts)
				}
			}
			if reached := s.takeReached(); reached != nil {
				t.Errorf("replies alone ran %q", reached)
			}
		})
	}
}

func TestTheMostCallsInAReply(t *testing.T) {
	for calls, status := range map[int]int{32: http.StatusOK, 33: http.StatusBadGateway} {
		t.Run(fmt.Sprint(calls), func(t *testing.T) {
			s := newAgents(t, notesCatalogue)
			s.model = func(w http.ResponseWriter, _ *http.Request) {
				call := fmt.Sprintf(`{"id":"c","type":"function","function":{"name":"note","arguments":%q}}`, aNote)
				fmt.Fprintf(w, `{"choices":[{"message":{"role":"assistant","tool_calls":[%s%s]}}]}`, strings.Repeat(call+",", calls-1), call)
			}
			s.serve(s.block(nil))
			a := s.request(http.MethodPost, chatPath, `{"model":"canned","messages":[{"role":"user","content":"Hello"}]}`, s.begin(t, takeNotes).ID)
			if a.status != status || strings.Contains(a.body, "limit of 32") != (calls > 32) {
				t.Errorf("%d calls got status %d and %.300s", calls, a.status, a.body)
			}
		})
	}
}

func TestRequestsThatNameATask(t *testing.T) {
	s := newAgents(t, notesCatalogue)
	s.model = func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Rollcall-Task") != "" {
			t.Error("the model's server got a task's id")
		}
		s.asked <- struct{}{}
		canned.Handler().ServeHTTP(w, r)
	}
	s.serve(s.block(nil) + "unchecked: [hosted-tools]\n")
	k := s.begin(t, takeNotes)
	hello := chatBody("Hello", false)
	want := func(a answer, status int, says string) {
		t.Helper()
		if a.status != status || !strings.Contains(a.body, says) {
			t.Errorf("got status %d and %s, want %d and %q", a.status, a.body, status, says)
		}
	}
	// A planned call uses up no count.
	for range 2 {
		want(s.request(http.MethodPost, chatPath, chatBody("Call brief: {}", false), k.ID), http.StatusOK, "brief")
		<-s.asked
	}
	want(s.request(http.MethodPost, "/v1/responses", `{"model":"canned","input":"Hello","tools":[{"type":"web_search"}]}`, k.ID), http.StatusBadRequest, "monitor would not see")
	want(s.request(http.MethodPost, chatPath, hello, k.ID, k.ID), http.StatusBadRequest, "bad_task")
	want(s.request(http.MethodPost, chatPath, hello, ""), http.StatusForbidden, "unknown_task")
	wantGraph(t, k.graph(), entry.EndRequested, entry.Served, entry.Served, entry.Failed)
	want(s.request(http.MethodPost, chatPath, hello, k.ID), http.StatusForbidden, "task_ended")
	if len(s.asked) > 0 {
		t.Error("a refused request reached the model")
	}
}
