//go:build linux

package deploytest

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-log/rollcall/internal/testkit/tlstest"
)

type rule struct {
	Alert, Expr string
	Labels      struct{ Severity string }
	Annotations struct{ Summary, Action string }
}

func rulesIn(t *testing.T, path string) (rules []rule) {
	for _, group := range readYAML[struct{ Groups []struct{ Rules []rule } }](t, path).Groups {
		rules = append(rules, group.Rules...)
	}
	if len(rules) == 0 {
		t.Fatalf("%s has no rules", path)
	}
	return rules
}

func TestEveryAlertSaysWhatToDoAndHasATest(t *testing.T) {
	t.Parallel()
	for _, path := range files(t, "prometheus/*.rules.yaml") {
		tests := read(t, strings.Replace(path, ".rules.yaml", ".test.yaml", 1))
		for _, r := range rulesIn(t, path) {
			if r.Annotations.Summary == "" || r.Annotations.Action == "" || r.Labels.Severity == "" {
				t.Errorf("%s lacks a summary, an action or a severity", r.Alert)
			}
			if !strings.Contains(tests, `alertname="`+r.Alert+`"`) {
				t.Errorf("no test makes %s fire", r.Alert)
			}
		}
	}
}

var (
	selector   = regexp.MustCompile(`(rollcall_\w+)(?:\{(\w+)(?:=|=~|!~)"([^"]*)"\})?`)
	labelInUse = regexp.MustCompile(`\$labels\.(\w+)`)
)

func TestRulesNameOnlyWhatIsServed(t *testing.T) {
	t.Parallel()
	s := newStack(t)
	// Some series exist only with TLS, or with a webhook.
	webhook := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer webhook.Close()
	edit(t, s.path("guard/guard.yaml"), "spool:", "tls: {names: chat.example}\nspool:")
	edit(t, s.path("monitor/monitor.yaml"), "logs:", "webhook: {url: \""+webhook.URL+"\"}\nlogs:")
	s.up()
	s.start("monitor")

	type job struct {
		Name    string                       `yaml:"job_name"`
		Configs []struct{ Targets []string } `yaml:"static_configs"`
	}
	jobs := readYAML[struct {
		Jobs []job `yaml:"scrape_configs"`
	}](t, deploy, "compose/prometheus.yaml").Jobs
	if want := len(files(t, "prometheus/*.rules.yaml")); len(jobs) != want {
		t.Fatalf("Prometheus has %d jobs, want %d", len(jobs), want)
	}
	scraped := map[string]string{}
	for _, j := range jobs {
		scraped[j.Name] = s.await(j.Configs[0].Targets[0]+"/metrics", "rollcall_")
	}
	// The log gets TLS last, since the others then cannot reach it.
	s.running["log"].stop()
	authority := tlstest.New()
	write(t, s.path("log/both.pem"), string(authority.IssueUntil(time.Unix(3e9, 0))))
	edit(t, s.path("log/serve.yaml"), "allow_plaintext: true", "tls: {certificate: both.pem, key: both.pem}")
	s.start("log")
	s.tls = authority.Client()
	s.tls.ServerName = tlstest.Name
	scraped["rollcall-log"] += s.await("log:8082/metrics", "rollcall_log_tls_certificate_expiry_timestamp_seconds 3e+09\n")

	for _, j := range jobs {
		served := strings.Split(scraped[j.Name], "\n")
		for _, r := range rulesIn(t, fmt.Sprintf("%s/prometheus/%s.rules.yaml", deploy, strings.TrimPrefix(j.Name, "rollcall-"))) {
			has := func(metric, label string) {
				if !slices.ContainsFunc(served, regexp.MustCompile(`^`+metric+`\b.*`+label).MatchString) {
					t.Errorf("%s: %s serves no %s with %q", r.Alert, j.Name, metric, label)
				}
			}
			selectors := selector.FindAllStringSubmatch(r.Expr, -1)
			if len(selectors) == 0 && !strings.Contains(r.Expr, `up{job="`+j.Name+`"}`) {
				t.Errorf("%s is about neither a metric nor the job %s", r.Alert, j.Name)
			}
			for _, match := range selector.FindAllStringSubmatch(r.Annotations.Action, -1) {
				has(match[1], "")
			}
			for _, match := range selectors {
				metric, label, values := match[1], match[2], match[3]
				has(metric, "")
				for _, value := range strings.FieldsFunc(values, func(r rune) bool { return r == '|' }) {
					has(metric, fmt.Sprintf("[{,]%s=%q", label, value))
				}
				for _, used := range labelInUse.FindAllStringSubmatch(r.Annotations.Summary, -1) {
					if used[1] != "instance" {
						has(metric, "[{,]"+used[1]+"=")
					}
				}
			}
		}
	}
}
