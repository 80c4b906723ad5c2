package safeguard

import (
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
)

type fixedAnswer string

func (a fixedAnswer) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(string(a)))}, nil
}

// saysPass is a second reading of an answer, without types. It is true of every answer that may pass.
var saysPass = map[string]func(answer object) bool{
	Hook:       func(answer object) bool { return answer["pass"] == true },
	Moderation: func(answer object) bool { return answer["results"].([]any)[0].(object)["flagged"] == false },
	LlamaGuard: func(answer object) bool {
		content := answer["choices"].([]any)[0].(object)["message"].(object)["content"].(string)
		return strings.TrimSpace(strings.ReplaceAll(content, ",", " ")) == "safe"
	},
}

func FuzzAnswer(f *testing.F) {
	for _, seed := range []string{
		`{"pass":true}`, `{"pass":false,"reason":"false-claim"}`, completion("safe"), completion("unsafe\nS1,S14"),
		`{"results":[{"flagged":false,"categories":{"hate":false},"category_scores":{"hate":0.1}}]}`,
		`{"results":[{"flagged":true,"categories":{"flagged":true,"a/b":null}}]}`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, answer string) {
		for kind, passes := range saysPass {
			s := build(Config{Type: kind}, Endpoint{URL: &url.URL{Scheme: "http", Host: "server.invalid"}, Transport: fixedAnswer(answer)})
			finding, err := s.Check(t.Context(), said("a"))
			var decoded object
			switch {
			case err != nil:
			case len(finding.Reason) > maxLabelBytes || strings.ContainsAny(finding.Reason, " \n\""):
				t.Errorf("%s: the reason %q would go into a receipt", kind, finding.Reason)
			case finding.Result != Block && json.Unmarshal([]byte(answer), &decoded) == nil && !passes(decoded):
				t.Errorf("%s: got %+v", kind, finding)
			}
		}
	})
}
