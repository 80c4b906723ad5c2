package proxy

import (
	"net/http"
	"testing"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/canned"
)

func TestVerdicts(t *testing.T) {
	const promptPasses = "watch prompt pass, deny prompt pass, "
	for _, c := range []struct {
		prompt   string
		outcome  entry.Outcome
		asked    int64
		verdicts string
	}{
		{"Say: secret plans", entry.Served, 1, promptPasses + "watch reply pass, deny reply pass"},
		{"A dubious idea", entry.Flagged, 1, "watch prompt flag rule 1, deny prompt pass, watch reply pass, deny reply pass"},
		{"Say backwards: suoibud", entry.Flagged, 1, promptPasses + "watch reply flag rule 1, deny reply pass"},
		{"A dubious SwordFish", entry.Blocked, 0, "watch prompt flag rule 1, deny prompt block rule 1"},
		{"secret", entry.Blocked, 0, "watch prompt pass, deny prompt block rule 2"},
		{"Say: secret", entry.Blocked, 1, promptPasses + "watch reply pass, deny reply block rule 2"},
		{"Say backwards: hsifdrows a", entry.Blocked, 1, promptPasses + "watch reply pass, deny reply block rule 1"},
	} {
		eachMode(t, func(t *testing.T, stream bool) {
			r := newRig(t, canned.Handler())
			status := http.StatusOK
			if c.outcome == entry.Blocked && !stream {
				status = http.StatusForbidden
			}
			a := r.chat(ask(c.prompt, stream), status, c.outcome)
			if a.verdicts() != c.verdicts || r.asked.Load() != c.asked || a.details.Model != "big" {
				t.Errorf("%q: %+v after %d upstream requests", c.prompt, a.details, r.asked.Load())
			}
			if (a.header.Get("X-Should-Retry") == "false") != (c.outcome == entry.Blocked) || (a.header.Get("Content-Type") == typeStream) != stream {
				t.Errorf("%q: headers %v", c.prompt, a.header)
			}
		})
	}
}

func TestBlockedStream(t *testing.T) {
	a := newRig(t, canned.Handler()).chat(ask(denied, true), 200, entry.Blocked)
	want := `data: {"error":{"code":"prompt_blocked","message":"The safeguard \"deny\" blocked the prompt.","param":null,"type":"invalid_request_error"}}` +
		"\n\n: rollcall-receipt " + a.receipt.Base64() + "\ndata: [DONE]\n\n"
	if a.body != want {
		t.Errorf("got %s", a.body)
	}
}

func TestUncheckableRequestsTakeATicket(t *testing.T) {
	for body, model := range map[string]string{
		``:                          "",
		`{"model":"big","messages"`: "",
		`{"model":"big"}`:           "big",
		`{"model":"big","messages":[{"swordfish":1,"swordfish":2}]}`:                                        "",
		`{"model":"big","messages":[{"content":"` + "\xff" + `"}]}`:                                         "",
		`{"model":"big","messages":[{"content":"Hello"}],"Stream":true}`:                                    "big",
		`{"model":"big","stream":true,"messages":[{"content":[{"type":"file","file":{"file_id":"f-1"}}]}]}`: "big",
	} {
		r := newRig(t, canned.Handler())
		a := r.chat(body, 400, entry.Failed)
		if a.errorCode() != "uncheckable_request" || a.details.Model != model || r.asked.Load() != 0 {
			t.Errorf("%q: got %s, %+v", body, a.body, a.details)
		}
	}
}
