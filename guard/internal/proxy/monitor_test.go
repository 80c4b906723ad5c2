package proxy

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/canned"
	"github.com/rollcall-log/rollcall/internal/safeguard"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

func monitoring(plan entry.Plan, e safeguard.Endpoint) func(*Options) {
	return func(o *Options) {
		plan.Questions = []entry.Question{{Name: "cats", Text: "cat"}, {Name: "dogs", Text: "dog"}}
		o.Declaration.Plan = &plan
		o.Classifier = testkit.Must(safeguard.NewClassifier(&plan, safeguard.Remote{TimeoutMS: 3600_000, MaxInputBytes: 1 << 20}, e))
	}
}

func (r *rig) observation() string {
	select {
	case answers := <-r.roll.observed:
		return fmt.Sprint(answers)
	default:
		return "out of scope"
	}
}

func TestThePlanDecidesWhatIsRead(t *testing.T) {
	r := newRig(t, canned.Handler(), monitoring(entry.Plan{Method: entry.MethodRules, ReadsReply: true, Models: []string{"big"}}, safeguard.Endpoint{}))
	for request, want := range map[string]string{
		ask("Say backwards: cat god", true): "[false true]",
		ask("Say: ", false):                 "[false false]",
		ask("A cat and a "+denied, false):   "out of scope", // there is no reply to read
		"{":                                 "out of scope",
		strings.Replace(ask("Say: cat", false), "big", "small", 1): "out of scope",
	} {
		r.do(http.MethodPost, chatPath, request)
		if got := r.observation(); got != want {
			t.Errorf("%s: got %s", request, got)
		}
	}
}

func TestASlowClassifierFailsWithinTheLongestRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		base, transport := serveInMemory(t, stalling(make(chan struct{}, 2)))
		r := newTimedRig(t, canned.Handler(), monitoring(entry.Plan{Method: entry.MethodChat, ReadsPrompt: true},
			safeguard.Endpoint{URL: testkit.Must(url.Parse(base)), Transport: transport}))
		start := time.Now()
		r.chat(ask("Hello", false), 200, entry.Served)
		if got := r.observation(); got != "[]" || time.Since(start) >= 5*time.Minute {
			t.Errorf("got %s after %v", got, time.Since(start))
		}
	})
}
