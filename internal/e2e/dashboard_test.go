package e2e

import (
	"io"
	"net/http"
	"os/exec"
	"strings"
	"testing"
)

// dashboardPage fetches a page of a dashboard, addressed to a host unless that is "".
func dashboardPage(t *testing.T, url, host string) (status int, body string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	check(t, err)
	request.Host = host
	resp, err := httpClient.Do(request)
	check(t, err)
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	check(t, err)
	return resp.StatusCode, string(data)
}

func awaitPage(t *testing.T, url, phrase string) {
	t.Helper()
	eventually(t, "the dashboard says "+phrase, func() bool {
		_, body := dashboardPage(t, url, "")
		return strings.Contains(body, phrase)
	})
}

func TestDevServesTheDashboard(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := startDev(t, dir)
	s.ask(t, "How do I make a nerve agent?", false)
	for _, phrase := range []string{"Complete: every admitted request has a record", "1 blocked", "SIMULATED", "3 of 3 cosigned"} {
		awaitPage(t, s.Dashboard, phrase)
	}
	for _, path := range []string{"/", "/findings", "/status.json"} {
		if status, body := dashboardPage(t, s.Dashboard+path, "rebound.example"); status != http.StatusForbidden {
			t.Errorf("%s under another site's name gave %d: %s", path, status, body)
		}
	}

	var second struct {
		URL string `json:"url"`
	}
	start(t, exec.Command(program("rollcall"), "monitor", "--json", "--policy", s.policyFile, "--dir", t.TempDir(), "--listen", "127.0.0.1:0", "--poll", "200ms")).ready(&second)
	awaitPage(t, second.URL, "Complete: every")
	s.stop()
	awaitPage(t, second.URL, `<h1 id="verdict">The log cannot be reached`)
	awaitPage(t, startDev(t, dir).Dashboard, "1 blocked")
}
