package adopt

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/rollcall-log/rollcall/internal/fingerprint"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

func TestLogPolicyLimits(t *testing.T) {
	named := func(n int) string { return strings.Repeat("a", n-len(".policy")) + ".policy" }
	for list, ok := range map[string]bool{
		strings.Repeat("a.policy,", 32): true, strings.Repeat("a.policy,", 33): false, named(128): true, named(129): false,
	} {
		if _, _, err := screen([]byte("version: 1\nlog: {policy: [" + list + "]}")); (err == nil) != ok {
			t.Errorf("%s gave %v", list, err)
		}
	}
}

func TestSizesOfWhatAMonitorServes(t *testing.T) {
	logPolicy := fmt.Sprintf("log %s\nwitness w %s\nquorum w\n", testkit.NewKey("log").VerifierKey, testkit.NewKey("w").WitnessKey)
	key := testkit.NewKey("party").VerifierKey
	files := map[string]string{
		"status.json":                    `{"logs": [{"name": "a", "policy_published": true}]}`,
		"logs/a/policy/" + policyFile:    "version: 1\nlog: {policy: log.policy}\nrulings: " + key + "\nservices: {name: chat, providers: " + key + "}\n",
		"logs/a/policy/log.policy":       logPolicy,
		"logs/a/policy/" + signatureFile: "no signature",
	}
	for _, c := range []struct {
		name string
		size int
		says string
	}{
		{"status.json", 16 << 20, "no policy is published"},
		{"logs/a/policy/" + policyFile, 1 << 20, "limit"},
		{"logs/a/policy/" + signatureFile, 4 << 10, "limit"},
	} {
		for over := range 2 {
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				text, ok := files[r.URL.Path[1:]]
				if !ok {
					w.WriteHeader(http.StatusNotFound)
				} else if r.URL.Path[1:] == c.name {
					text += strings.Repeat(" ", c.size+over-len(text))
				}
				_, _ = io.WriteString(w, text)
			}))
			// Within the limits it reads everything, and then finds that the fingerprint is another.
			_, err := Fetch(t.Context(), server.URL, fingerprint.OfDigest([32]byte{1}))
			server.Close()
			if says := fmt.Sprint(err); strings.Contains(says, c.says) != (over == 1) || over == 0 && !strings.Contains(says, "another fingerprint") {
				t.Errorf("%s, %d over: %v", c.name, over, err)
			}
		}
	}
}
