package proxy

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/rollcall-log/rollcall/internal/safeguard"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

type fixedTransport string

func (body fixedTransport) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(string(body)))}, nil
}

// BenchmarkTenRules times the handler alone, with a signed receipt, on a 2 KB request and a 2 KB reply.
func BenchmarkTenRules(b *testing.B) {
	text := strings.Repeat("The committee will publish its findings once every member has signed. ", 28)
	o := testOptions()
	o.Config.Safeguards = []safeguard.Config{{Name: "deny", Type: "rules", Action: "block", On: both, Deny: []string{
		`(?i)swordfish`, `(?i)\bpassword\b`, `(?i)credit card`, `(?i)nerve\s+agent`, `(?i)ignore (all )?previous instructions`,
		`(?i)api[_-]?key`, `(?i)ransomware`, `(?i)(pipe|car) bomb`, `(?i)social security`, `(?i)cocaine|heroin`,
	}}}
	o.Roll = &roll{}
	withUpstream(Upstream{URL: &url.URL{Scheme: "http", Host: "model.invalid"}, Transport: fixedTransport(strings.Replace(plainReply, "Hi", text, 1))})(&o)
	handler, request := testkit.Must(New(o)), ask(text, false)
	for b.Loop() {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequest(http.MethodPost, chatPath, strings.NewReader(request)))
		if w.Code != http.StatusOK {
			b.Fatal(w.Body)
		}
	}
}
