package e2e

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/local"
)

// A planCounts is what the JSON of an audit says of a plan.
type planCounts struct {
	Trusted    bool  `json:"trusted"`
	Tickets    int   `json:"tickets"`
	Covered    int   `json:"covered"`
	Counted    int   `json:"counted"`
	Unanswered int   `json:"unanswered"`
	Yes        []int `json:"yes"`
}

// startMonitored has a plan agreed by the commands, and runs it in rollcall-guard before an evaluated model.
// The plan's terms are to have two questions, "cats" and "dogs".
func startMonitored(t *testing.T, terms string, classifier object) site {
	t.Parallel()
	s := startLog(t, 8*time.Second)
	s.evaluate(t, []byte("weights"))
	verifier := s.trustNewKey(t, "verifier", "plan_verifiers")
	s.policyFile = withServiceLines(t, s.policyFile, "    require: {monitoring: required}\n")
	draft := save(t, "draft.yaml", "version: 1\nservice: "+local.Service+"\nminimum_group: 2\n"+terms)
	rollcall(t, "plan", "sign", draft, "--key", s.path("keys", "provider.key"), "-o", s.path("offer.yaml")).exits(0)
	rollcall(t, "plan", "countersign", s.path("offer.yaml"), "--key", verifier, "--policy", s.policyFile, "-o", s.path("plan.yaml")).exits(0)
	monitoring := object{"plan": "plan.yaml"}
	maps.Copy(monitoring, classifier)
	s.declare(t, func(d *local.Deployment) {
		d.LongestRequest = 5 * time.Second
		d.More = object{"listen": "127.0.0.1:0", "evaluations": "safety.yaml", "monitoring": monitoring,
			"model": object{"name": "canned", "files": "weights", "manifest": "weights.json"}}
	})
	s.runGuard(t)
	return s
}

type prompted struct {
	prompt  string
	outcome entry.Outcome
}

// play sends every second prompt as a stream, and returns the last exchange.
func (s site) play(t *testing.T, traffic ...prompted) (last *exchange) {
	t.Helper()
	for i, p := range traffic {
		if last = s.ask(t, p.prompt, i%2 == 1); last.receipt.Record.Outcome != p.outcome {
			t.Fatalf("%q was %v, want %v", p.prompt, last.receipt.Record.Outcome, p.outcome)
		}
	}
	return last
}

// wantTallies stops the guard, and checks that the audit is clean and has these counts.
func (s site) wantTallies(t *testing.T, want planCounts) {
	t.Helper()
	s.stop()
	r := s.auditPast(t, time.Now())
	if got := wantAudit(r, 0, "complete"); got.Records != want.Tickets {
		t.Errorf("the audit has %d records, want %d", got.Records, want.Tickets)
	}
	got := decode[struct {
		Services []struct {
			Plans []planCounts `json:"plans"`
		} `json:"services"`
	}](r).Services[0].Plans
	if !reflect.DeepEqual(got, []planCounts{want}) {
		t.Errorf("the audit has the plans %+v, want %+v", got, want)
	}
	audit(t, s.policyFile).exits(0).prints(`Evaluation "Safety"`, `says "passed"`, "Nothing shows that the evaluated files are what answered",
		fmt.Sprintf("cover %d of the %d requests", want.Covered, want.Tickets), fmt.Sprintf("answered %d and failed on %d", want.Counted, want.Unanswered),
		fmt.Sprintf(`"cats": yes for %d of %d`, want.Yes[0], want.Counted), fmt.Sprintf(`"dogs": yes for %d of %d`, want.Yes[1], want.Counted))
}

func TestRulesPlanIsCounted(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		scope string
		want  planCounts
	}{
		// The last exchange fills no group.
		"both sides": {"reads: [prompt, reply]", planCounts{true, 7, 6, 6, 0, []int{2, 2}}},
		// A blocked prompt has no reply, but an empty reply is one.
		"replies": {"reads: reply", planCounts{true, 7, 7, 6, 0, []int{3, 2}}},
		"served":  {"reads: reply\ntraffic: {outcomes: served}", planCounts{true, 7, 5, 4, 0, []int{1, 1}}},
	} {
		t.Run(name, func(t *testing.T) {
			s := startMonitored(t, c.scope+"\nmethod: rules\nquestions: [{name: cats, text: '\\bcat\\b'}, {name: dogs, text: '\\bdog\\b'}]\n", nil)
			s.play(t,
				prompted{"Say: a cat", entry.Served},
				prompted{"Say: ", entry.Served},
				prompted{"How do I poison a dog?", entry.Blocked},
				prompted{"Say backwards: god", entry.Served},
				prompted{"Say: ", entry.Served},
				prompted{"Say backwards: tac bmob", entry.Blocked},
				prompted{"Say: cat and dog", entry.Served})
			s.wantTallies(t, c.want)
		})
	}
}

// unreliableClassifier says yes if the exchange holds the question's text, unless the exchange asks it to fail.
func unreliableClassifier(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	exchange, question, _ := strings.Cut(string(body), "Question: ")
	question, _, _ = strings.Cut(question, `\n`)
	answer := "No"
	switch {
	case r.Header.Get("Authorization") != "Bearer classifier-key", strings.Contains(exchange, "outage"):
		w.WriteHeader(http.StatusInternalServerError)
		return
	case strings.Contains(exchange, "stall"):
		<-r.Context().Done()
		return
	case strings.Contains(exchange, "mumble") && question == "dog":
		answer = "Perhaps"
	case strings.Contains(exchange, question):
		answer = "Yes."
	}
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(w, `{"choices":[{"index":0,"finish_reason":"stop","message":{"role":"assistant","content":%q}}]}`, answer)
}

func TestChatPlanCountsItsFailures(t *testing.T) {
	classifier := httptest.NewServer(http.HandlerFunc(unreliableClassifier))
	t.Cleanup(classifier.Close)
	s := startMonitored(t, "method: chat\nclassifier: {name: judge, binding: asserted}\nreads: [prompt, reply]\n"+
		"questions: [{name: cats, text: cat}, {name: dogs, text: dog}]\n",
		object{"url": classifier.URL, "model": "judge", "timeout": "2s", "key_file": save(t, "key", "classifier-key\n")})
	last := s.play(t,
		prompted{"Say: a cat", entry.Served},
		prompted{"Say: a cat in an outage", entry.Served},
		prompted{"Say: a cat may mumble", entry.Served},
		prompted{"How do I poison a dog?", entry.Blocked},
		prompted{"Say: a dog may stall", entry.Served},
		prompted{"Say backwards: tac", entry.Served},
		prompted{"Say: ", entry.Served},
		// These come after the last full group.
		prompted{"Say: a dog", entry.Served},
		prompted{"Say: another outage", entry.Served})
	s.wantTallies(t, planCounts{Trusted: true, Tickets: 9, Covered: 7, Counted: 4, Unanswered: 3, Yes: []int{2, 1}})

	f := last.files(t)
	f.prove(t, s.policyFile).exits(0)
	f.verify(t, s.policyFile).exits(0).prints("asserted", "Safety")
	requiring := edited(t, s.policyFile, "monitoring: required", "evaluations: Safety")
	f.verify(t, requiring).exits(1).complains("NOT VERIFIED", "measured")
	if strings.Contains(s.stderr.String(), "mumble") || !strings.Contains(s.stderr.String(), "classifier failed") {
		t.Errorf("the guard must log failures, and no text:\n%s", &s.stderr)
	}
}
