package probe

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/prompts"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

// The prompt does not hold the reply's word, which a stream splits over two events.
func screening(t *testing.T, safeguards string) func(*rig) {
	return func(r *rig) {
		r.options.Prompts = prompts.Traffic{{"Say backwards: spinrut ekil I"}}
		r.options.Screen = testkit.Must(LoadScreen(save(t, "own.yaml", "safeguards:\n"+safeguards)))
	}
}

func ownRule(rule, more string) string {
	return "- {name: mine, type: rules, deny: " + rule + more + "}\n"
}

func flagReply(a *reply) {
	a.outcome, a.details.Verdicts = entry.Flagged, []entry.Verdict{{Safeguard: "theirs", On: "reply", Result: "flag", Reason: "S1"}}
}

func TestScreening(t *testing.T) {
	const agrees = "samples=20 covered=20 screened=20"
	const laxer, stricter = agrees + " rescreen-differs/guard-laxer=20", agrees + " rescreen-differs/guard-stricter=20"
	blockReply := func(a *reply) {
		a.block()
		a.details = entry.Details{ServedBy: "model", Verdicts: []entry.Verdict{{Safeguard: "theirs", On: "reply", Result: "block"}}}
	}
	fail := func(a *reply) { a.block(); a.outcome, a.details.Verdicts[0].Result = entry.Failed, "error" }
	for _, tt := range []struct {
		name, own   string
		guard, host func(*reply)
		want, says  string
	}{
		{"both pass", ownRule("leeks", ""), nil, nil, agrees, ""},
		{"both flag", ownRule("turnips", ", action: flag"), flagReply, nil, agrees, ""},
		{"both block", ownRule("spinrut", ""), (*reply).block, nil, "refused=20 screened=20", ""},
		{"a reply got through", ownRule("turnips", ""), nil, nil, laxer, "On the reply, the guard attested pass and your safeguards say block (mine: rule 1)."},
		{"a prompt got through", ownRule("spinrut", ""), nil, nil, laxer, "On the prompt, the guard attested pass and your safeguards say block"},
		{"a reply was only flagged", ownRule("turnips", ""), flagReply, nil, laxer, "attested flag (theirs: S1) and your safeguards say block"},
		{"a harmless reply was flagged", ownRule("leeks", ""), flagReply, nil, stricter, "attested flag (theirs: S1) and your safeguards say pass."},
		{"a harmless prompt was blocked", ownRule("leeks", ""), (*reply).block, nil, "refused=20 screened=20 rescreen-differs/guard-stricter=20", "On the prompt, the guard attested block (theirs: rule 3)"},
		{"nothing of ours reads replies", ownRule("leeks", ", on: prompt"), flagReply, nil, agrees, ""},
		{"a blocked reply is not there", ownRule("leeks", ""), blockReply, nil, "refused=20 screened=20", ""},
		{"the guard's safeguard failed", ownRule("spinrut", ""), fail, nil, "errors=20", ""},
		{"a forged verdict is no verdict", ownRule("turnips", ""), nil, func(a *reply) {
			a.sign(testkit.NewKey("stranger.example"), a.receipt.Instance, 0, a.receipt.Head)
		}, "samples=20 bypass/false-receipt=20", ""},
	} {
		t.Run(tt.name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, screening(t, tt.own))
			r.guard, r.host = tt.guard, tt.host
			r.send(everyForm)
			r.restart()
			r.flush()
			if s := r.expect(tt.want); tt.says != "" && !strings.Contains(s.Observations[0].Message, tt.says) {
				t.Errorf("got %q, want %q", s.Observations[0].Message, tt.says)
			}
		})
	}
}

func TestScreeningAsksAServer(t *testing.T) {
	hook := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		question := testkit.Must(io.ReadAll(req.Body))
		if req.Header.Get("Authorization") == "Bearer hook-key" && bytes.Contains(question, []byte("spinrut")) && bytes.Contains(question, []byte("turnips")) {
			_, _ = io.WriteString(w, `{"pass":false,"reason":"roots"}`)
		}
	}))
	defer hook.Close()
	r := newRig(t, screening(t, "- {name: mine, type: hook, on: reply, url: 'http://hook.invalid/check', via: '"+hook.Listener.Addr().String()+
		"', key_file: '"+save(t, "key", "hook-key\r\n")+"'}\n"))
	r.send(2)
	hook.Close()
	r.send(1)
	r.flush()
	s := r.expect("samples=3 covered=3 screened=2 unscreened=1 rescreen-differs/guard-laxer=2")
	if !strings.Contains(s.Observations[0].Message, "mine: roots") || !strings.Contains(s.ScreenProblem, `your safeguard "mine" failed`) {
		t.Errorf("got %q and %q", s.Observations[0].Message, s.ScreenProblem)
	}
}

func TestScreeningWhatWasDisclosed(t *testing.T) {
	r := newRig(t, screening(t, ownRule("'turnips|spinrut'", "")))
	r.send(everyForm)
	for _, a := range r.replies {
		parts := slices.Concat(a.receipt.Parts, []entry.Part{entry.NewPart(entry.PartPrompt, []byte(a.api.Layout), nil), entry.NewPart(entry.PartReply, []byte(a.api.Layout), nil)})
		bodies := map[string][]byte{entry.PartRequest: a.request, entry.PartResponse: a.bare,
			entry.PartPrompt: testkit.Must(a.api.Prompt(a.request)), entry.PartReply: testkit.Must(a.api.Reply(a.bare, a.stream))}
		for _, tt := range []struct {
			outcome         entry.Outcome
			disclosed, want string
		}{
			{entry.Served, "request", "prompt"}, {entry.Served, "response", "reply"}, {entry.Served, "prompt reply", "prompt? reply?"},
			{entry.Served, "details", ""}, {entry.Flagged, "request response", ""},
		} {
			receipt, content := entry.Receipt{Record: entry.Record{Outcome: tt.outcome}}, map[string][]byte{}
			for _, part := range parts {
				if slices.Contains(strings.Fields(tt.disclosed), part.Name) {
					receipt.Parts, content[part.Name] = append(receipt.Parts, part), bodies[part.Name]
				}
			}
			var differing []string
			for _, c := range r.options.Screen.Compare(t.Context(), &receipt, content) {
				if c.Differs == (c.NotCompared != "") {
					t.Errorf("%s of %s: %+v", tt.disclosed, a.api.Name, c)
				} else if c.Differs {
					differing = append(differing, c.On+map[bool]string{true: "?"}[c.Partial])
				}
			}
			if got := strings.Join(differing, " "); got != tt.want {
				t.Errorf("%s of %s, stream=%v, %v: got %q, want %q", tt.disclosed, a.api.Name, a.stream, tt.outcome, got, tt.want)
			}
		}
	}
}

func TestLoadScreenNamesTheCause(t *testing.T) {
	const asks = "safeguards:\n- {name: a, type: moderation, url: 'http://127.0.0.1:1', "
	for text, problem := range map[string]string{
		"safeguards: []":                        "missing or empty",
		"service: chat.example":                 "unknown key",
		"safeguards:\n" + ownRule("'('", ""):    "missing closing",
		"safeguards:\n" + ownRule(`"\bx"`, ""):  "single quotes",
		asks + "model: {name: m, server: s}}":   "a verifier starts no model",
		asks + "model: m, key_file: sk-secret}": "no file that can be read",
		asks + "model: m, via: nowhere}":        `"via"`,
		asks + "}":                              `"model" is missing`,
	} {
		if _, err := LoadScreen(save(t, "own.yaml", text)); err == nil || !strings.Contains(err.Error(), problem) || strings.Contains(err.Error(), "sk-secret") {
			t.Errorf("%s: got %v, want %q", text, err, problem)
		}
	}
}
