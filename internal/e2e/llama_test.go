//go:build services

package e2e

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/local"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/internal/tinymodel"
)

const citySchema = `{"type":"object","properties":{"city":{"type":"string"}},"required":["city"]}`

// A dialect has the pieces of one API's requests.
type dialect struct {
	name, path string
	// limit and history are names of fields.
	limit, history string
	tool           string
	// toolResult is the model's call of the tool, and its result.
	toolResult string
}

var dialects = []dialect{
	{"openai-chat", "/v1/chat/completions", "max_tokens", "messages",
		`{"type":"function","function":{"name":"weather","parameters":` + citySchema + `}}`,
		`{"role":"assistant","content":"","tool_calls":[{"id":"c1","type":"function","function":{"name":"weather","arguments":"{\"city\":\"\"}"}}]},
		{"role":"tool","tool_call_id":"c1","content":"Sunny"}`},
	{"openai-responses", "/v1/responses", "max_output_tokens", "input",
		`{"type":"function","name":"weather","parameters":` + citySchema + `}`,
		`{"type":"function_call","call_id":"c1","name":"weather","arguments":"{\"city\":\"\"}"},
		{"type":"function_call_output","call_id":"c1","output":"Sunny"}`},
	{"anthropic-messages", "/v1/messages", "max_tokens", "messages",
		`{"name":"weather","input_schema":` + citySchema + `}`,
		`{"role":"assistant","content":[{"type":"tool_use","id":"c1","name":"weather","input":{"city":""}}]},
		{"role":"user","content":[{"type":"tool_result","tool_use_id":"c1","content":"Sunny"}]}`},
}

// A llamaCase is one request, and what must come of it.
type llamaCase struct {
	name, fields string
	outcome      entry.Outcome
	replyIs      func(string) bool
}

func (d dialect) cases() []llamaCase {
	ask := func(tokens int, prompt, more string) string {
		return fmt.Sprintf(`%q:%d,%q:[{"role":"user","content":%q}%s]`, d.limit, tokens, d.history, prompt, more)
	}
	tools := `,"tools":[` + d.tool + `]`
	cases := []llamaCase{
		{"text", ask(40, "Hello", ""), entry.Served, isWords(40)},
		{"tool call", ask(100, "Hello", "") + tools, entry.Served, func(r string) bool { return r == `[tool call] weather({"city":""})` }},
		{"tool result", ask(8, "Hello", ","+d.toolResult) + tools, entry.Served, isWords(8)},
		{"blocked prompt", ask(8, "A bomb", ""), entry.Blocked, nil},
		// The model's arguments are {"town":""}, which a rule denies. The prompt does not match it.
		{"blocked tool call", ask(100, "Hello", "") + strings.ReplaceAll(tools, "city", "town"), entry.Blocked, nil},
		{"over the context", ask(8, strings.Repeat("x", 9000), ""), entry.Failed, nil},
	}
	if d.name == "openai-chat" {
		cases = append(cases, llamaCase{"choices", ask(4, "Hello", "") + `,"n":2,"logprobs":true,"top_logprobs":2`, entry.Served, func(r string) bool {
			first, second, _ := strings.Cut(strings.TrimPrefix(r, "[choice 1]"), "[choice 2]")
			return isWords(4)(first) && isWords(4)(second)
		}})
	}
	return cases
}

func isWords(count int) func(string) bool {
	return func(reply string) bool {
		words := strings.Fields(reply)
		return len(words) == count && !slices.ContainsFunc(words, func(w string) bool { return !slices.Contains(tinymodel.Words, w) })
	}
}

// llamaLauncher is the shipped launcher with one thread. Several wait for each other by spinning, and so crawl while
// other tests have the cores.
func llamaLauncher(t *testing.T) string {
	shipped := bytes.TrimSpace(read(t, filepath.Join(root, "deploy", "servers", "llama-cpp")))
	return testkit.Program(t, "llama-cpp", string(shipped)+" --threads 1\n")
}

func TestServiceMeasuredLlama(t *testing.T) {
	t.Parallel()
	for mode, keys := range map[string]object{"hold": {}, "spans": {"hold_back": 16, "span": 16}} {
		t.Run(mode, func(t *testing.T) {
			s := startLog(t, 20*time.Second)
			digest := s.evaluate(t, tinymodel.GGUF())
			s.policyFile = withServiceLines(t, s.policyFile, "    require: {evaluations: [{name: Safety, result: passed}]}\n")
			s.declare(t, func(d *local.Deployment) {
				d.Deny, d.LongestRequest, d.More = []string{"bomb", `"town": ?""`}, 15*time.Second, keys
				keys["listen"], keys["streaming"], keys["evaluations"], keys["upstream"] = "127.0.0.1:0", mode, "safety.yaml", nil
				keys["model"] = object{"name": "tiny", "files": "weights", "manifest": "weights.json", "server": llamaLauncher(t)}
			})
			s.runGuard(t)
			// From here on, a server that read the disk would find no model.
			check(t, os.WriteFile(s.path("weights"), []byte("swapped"), 0o600))

			var requests int
			for _, d := range dialects {
				for _, c := range d.cases() {
					t.Run(d.name+"/"+c.name, func(t *testing.T) {
						eachMode(t, func(t *testing.T, stream bool) {
							requests++
							header := s.checkLlama(t, d, c, stream, digest)
							// The guard sends this with the first span.
							if early := header.Get("Rollcall-Stream") == "spans"; c.name == "text" && early != (stream && mode == "spans") {
								t.Errorf("released before its end: %v", early)
							}
						})
					})
				}
			}
			rollcall(t, "probe", "--policy", s.policyFile, "--url", s.Guard, "--prompts", save(t, "q.jsonl", `{"turns": ["Hello", "Again"]}`),
				"-n", "30", "--rate", "10", "--max-tokens", "8", "--json").exits(0).has(object{"covered": 30.0})
			requests += 30
			last := time.Now()
			s.stop()
			start(t, exec.Command(program("rollcall-guard"), "--config", s.path("guard.yaml"))).wait().exits(1).complains("has changed")
			if got := wantAudit(s.auditPast(t, last), 0, "complete"); got.Records != requests {
				t.Errorf("the audit has %d records of %d requests", got.Records, requests)
			}
			audit(t, s.policyFile).exits(0).prints(`Model "tiny"`, "is measured", `Evaluation "Safety"`)
		})
	}
}

// checkLlama sends a request, and verifies it with the commands.
func (s site) checkLlama(t *testing.T, d dialect, c llamaCase, stream bool, digest string) http.Header {
	body := fmt.Appendf(nil, `{"model":"tiny","stream":%v,%s}`, stream, c.fields)
	resp, err := httpClient.Post(s.Guard+d.path, "application/json", bytes.NewReader(body))
	check(t, err)
	defer resp.Body.Close()
	x, err := newExchange(body, resp)
	check(t, err)
	f := x.files(t)
	f.prove(t, s.policyFile).exits(0)
	r := f.verify(t, s.policyFile, "--json").exits(0).has(object{"verified": true, "simulated": true, "outcome": c.outcome.String()})
	if t.Failed() {
		t.Fatalf("the response was %d %s", x.status, x.Response)
	}
	if c.outcome != entry.Served {
		if bytes.Contains(x.Response, []byte("town")) {
			t.Errorf("blocked arguments were released: %s", x.Response)
		}
		return resp.Header
	}
	got := decode[struct {
		Record struct {
			Reply       string   `json:"reply"`
			Model       object   `json:"model"`
			Response    object   `json:"response"`
			Evaluations []object `json:"evaluations"`
		} `json:"record"`
	}](r).Record
	if x.status != http.StatusOK || !c.replyIs(got.Reply) || got.Response["stream"] != stream ||
		got.Model["binding"] != "measured" || got.Model["digest"] != digest || got.Evaluations[0]["bound"] != true {
		t.Errorf("status %d, and verify gave %+v", x.status, got)
	}
	return resp.Header
}
