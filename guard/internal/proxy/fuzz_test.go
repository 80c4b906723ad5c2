package proxy

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/canned"
	"github.com/rollcall-log/rollcall/internal/chat"
)

// FuzzExchange checks that any request and any answer of the model end in one record, whose receipt a user can
// verify, and that denied text reaches neither the model, the client nor the operator's log.
func FuzzExchange(f *testing.F) {
	const text = "Say: A reply that is long enough to leave in spans."
	for i, api := range chat.APIs {
		for _, stream := range []bool{false, true} {
			request := ask(text, stream)
			if api == chat.Responses {
				request = strings.Replace(request, `"messages"`, `"input"`, 1)
			}
			w := httptest.NewRecorder()
			canned.Handler().ServeHTTP(w, httptest.NewRequest(http.MethodPost, api.Path, strings.NewReader(request)))
			f.Add(uint8(i), stream, request, uint8(0), w.Body.String())
			// The fuzzer moves this text about, and would hardly come upon it.
			f.Add(uint8(i), stream, request, uint8(0), strings.ReplaceAll(w.Body.String(), "assistant", denied))
		}
	}
	f.Add(uint8(0), false, ask(denied, false), uint8(30), `{"error":{"message":"Slow down"}}`)
	f.Add(uint8(0), true, ask(text, true), uint8(101), "No "+denied)
	f.Fuzz(func(t *testing.T, api uint8, spans bool, request string, failure uint8, response string) {
		status := http.StatusOK
		if failure > 0 {
			status = http.StatusBadRequest - 1 + int(failure)
		}
		r := buildRig(t, serveByCalls, answering(status, response), []func(*Options){func(o *Options) {
			if o.Config.MaxRequestBytes = max(len(request), 1); spans {
				inSpans(o)
			}
		}})
		r.api = chat.APIs[int(api)%len(chat.APIs)]
		a := r.do(http.MethodPost, r.api.Path, request)
		if n := r.roll.finishes.Load(); n != 1 {
			t.Fatalf("%d records for %d %s", n, a.status, a.body)
		}
		outcome := (<-r.roll.finished).Record.Outcome
		r.verify(request, a, a.status, outcome)
		if passed := outcome == entry.Served || outcome == entry.Flagged; passed && (status != http.StatusOK || a.receipt.Opening(entry.PartReply) == nil) {
			t.Errorf("an answer of status %d is %v: %s", status, outcome, a.body)
		}
		if strings.Contains(request, denied) && r.asked.Load() > 0 {
			t.Error("denied text reached the model")
		}
		if strings.Contains(r.log.String(), "panic while handling") {
			t.Error(r.log.String())
		}
	})
}
