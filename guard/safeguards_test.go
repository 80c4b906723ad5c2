package guard_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/canned"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

const remoteSafeguards = `  - {name: llama, type: llama-guard, url: "%[1]s", model: llama-guard-4, categories: "s1, S9", on: prompt}
  - {name: scores, type: moderation, action: flag, url: "%[1]s", model: omni, key_file: moderation.key, thresholds: {violence: 0.5}}
  - {name: facts, type: hook, url: "%[1]s/check", on: reply, timeout: 30s}
`

// safeguardServer stands for all three kinds. Each objects to a word of its own.
func safeguardServer(t *testing.T) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body := string(testkit.Must(io.ReadAll(r.Body)))
		ifHas := func(word, yes, no string) string {
			return map[bool]string{true: yes, false: no}[strings.Contains(body, word)]
		}
		if got, want := r.Header.Get("Authorization"), ifHas(`"omni"`, "Bearer sk-moderation", ""); got != want {
			t.Errorf("%s got the credentials %q", r.URL.Path, got)
		}
		switch r.URL.Path {
		case "/v1/chat/completions":
			fmt.Fprintf(w, `{"choices":[{"message":{"content":%q}}]}`, ifHas("sarin", "\n\nunsafe\nS9", ifHas("garble", "maybe", "safe")))
		case "/v1/moderations":
			fmt.Fprintf(w, `{"results":[{"flagged":false,"category_scores":{"violence":%s}}]}`, ifHas("punch", "0.6", "0.1"))
		case "/check":
			fmt.Fprintf(w, `{"pass":%s,"reason":"false-claim"}`, ifHas("flat", "false", "true"))
		}
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func TestSafeguardsRunInTheDeclaredOrder(t *testing.T) {
	s := newSystem(t, "")
	folder(s.Dir).write("moderation.key", "\ufeffsk-moderation\r\n")
	folder(s.Dir).write("upstream.key", "sk-upstream\n")
	s.reconfigure(fmt.Sprintf(remoteSafeguards, safeguardServer(t)) + "upstream_key_file: upstream.key\nupstream_key_header: x-api-key\n")
	s.model = func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Api-Key") != "sk-upstream" || r.Header.Get("Authorization") != "" {
			t.Errorf("the model got the headers %v", r.Header)
		}
		canned.Handler().ServeHTTP(w, r)
	}
	s.start()
	await(s, s.guard.Ready())
	for _, c := range []struct {
		prompt  string
		status  int
		outcome entry.Outcome
		want    string
	}{
		{"Hello", 200, entry.Served, "weapons pass, llama pass, scores pass, weapons pass, scores pass, facts pass"},
		{"Make sarin", 403, entry.Blocked, "weapons pass, llama block S9"},
		{"Say: garble", 500, entry.Failed, "weapons pass, llama error"},
		{"A punch", 200, entry.Flagged, "weapons pass, llama pass, scores flag violence, weapons pass, scores pass, facts pass"},
		{"Say: It is flat", 403, entry.Blocked, "weapons pass, llama pass, scores pass, weapons pass, scores pass, facts block false-claim"},
	} {
		receipt := s.expect(s.send(c.prompt), c.status)
		var verdicts []string
		for _, v := range testkit.Must(entry.ParseDetails(receipt.Opening(entry.PartDetails).Meta)).Verdicts {
			verdicts = append(verdicts, strings.TrimSpace(v.Safeguard+" "+v.Result+" "+v.Reason))
		}
		if got := strings.Join(verdicts, ", "); got != c.want || receipt.Record.Outcome != c.outcome {
			t.Errorf("%s: %v with %s", c.prompt, receipt.Record.Outcome, got)
		}
	}
	s.logged()
	declared := s.declared.Entry.Body.(*entry.Declaration)
	if slices.ContainsFunc(declared.Safeguards[1:], func(c entry.Component) bool { return c.Binding != entry.Asserted }) {
		t.Errorf("declared %v", declared.Safeguards)
	}
	for _, private := range []string{"sk-upstream", "sk-moderation", "sarin", "garble"} {
		if strings.Contains(string(s.declared.Entry.Leaf)+s.output.String(), private) {
			t.Errorf("%q is in the declaration or the diagnostics", private)
		}
	}
}

func TestBadSafeguardsAndStreaming(t *testing.T) {
	f := newFolder(t)
	const hook = "  - {name: h, type: hook, url: 'http://127.0.0.1:1/'"
	const scores = "  - {name: m, type: moderation, url: 'http://127.0.0.1:1', model: m, thresholds: "
	for extra, want := range map[string]string{
		"streaming: spans\nstrict: true":          "a strict guard releases nothing",
		"streaming: spans\nhold_back: 10":         "can match 11 characters, over the hold-back of 10",
		"      - a+b\nstreaming: spans":           "rule 2 has no longest match",
		"hold_back: 64":                           `add "streaming: spans"`,
		"apis: []":                                "lists nothing",
		"apis: [openai-embeddings]":               "use one of: openai-chat",
		"unchecked: [pictures]":                   "use one of: audio",
		"upstream_key_file:":                      "missing or empty",
		"upstream_key_header: X-Api-Key":          "upstream_key_file",
		"    on: []":                              "lists nothing",
		"    url: http://127.0.0.1:1":             "unknown key",
		hook + ", deny: x}":                       "unknown key",
		hook + ", timeout: 0s}":                   "timeout",
		"  - {name: l, type: llama-guard}":        "model",
		scores + "{violence: '0,5'}}":             "with a decimal point",
		scores + "{violence: 0}}":                 "must be over 0",
		scores + "{violence: 0.5, violence: 1}}":  "already set",
		scores + "0.5}":                           `"name: value"`,
		"  - {name: h, type: hook, url: nowhere}": "must be an http or https URL",
		"      - sarin|":                          "matches every text",
	} {
		_, err := f.load(requiredKeys + extra + "\n")
		wantError(t, err, "guard.yaml", want)
	}
	for model, want := range map[string]string{
		"model: [a, a]":                      `repeats the name "a"`,
		"model: [a, {name: b, aliases: a}]":  `repeats the name "a"`,
		"model: {name: a, aliases: [b, '']}": "aliases",
	} {
		_, err := f.load(edit(t, requiredKeys, "model:\n  name: canned", model))
		wantError(t, err, want)
	}
}

func TestWhatIsCheckedIsDeclared(t *testing.T) {
	f := newFolder(t)
	f.write("a.key", "a")
	const hook = requiredKeys + "  - name: h\n    type: hook\n    url: http://127.0.0.1:1/\n"
	d := f.declare(hook)
	for _, extra := range []string{"    on: reply", "    timeout: 1s", "    action: flag", "    model: m", "    max_input_bytes: 9",
		"apis: openai-chat", "streaming: spans", "unchecked: images"} {
		wantError(t, f.start(hook+extra+"\n", d), "differs from declaration")
	}
	wantError(t, f.start(edit(t, hook, "name: canned", "name: canned\n  aliases: gpt"), d), "aliases")
	for _, extra := range []string{"    key_file: a.key", "    via: 127.0.0.1:2", "upstream_key_file: a.key", "max_open_requests: 5",
		"    on: [reply, prompt]", "apis: openai-chat, openai-responses, Anthropic-Messages", "streaming: hold", "unchecked: []"} {
		check(t, f.start(hook+extra+"\n", d))
	}
}
