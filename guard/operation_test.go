package guard_test

import (
	"bytes"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/guard"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

// An operated system has an admin listener.
type operated struct{ *system }

func newOperated(t *testing.T, extra string) operated {
	s := newSystem(t, extra)
	s.StopNonces() // Answers would be batches that no test expects.
	s.env.Admin = testkit.Must(net.Listen("tcp", "127.0.0.1:0"))
	return operated{s}
}

func (s operated) serve() operated {
	s.start()
	await(s.system, s.guard.Ready())
	return s
}

func (s operated) call(client *http.Client, method, url, body string) (status int, text string) {
	s.t.Helper()
	resp, err := client.Do(testkit.Must(http.NewRequestWithContext(s.ctx, method, url, strings.NewReader(body))))
	check(s.t, err)
	defer resp.Body.Close()
	return resp.StatusCode, string(testkit.Must(io.ReadAll(resp.Body)))
}

func (s operated) admin(method, path, body string) (status int, text string) {
	s.t.Helper()
	return s.call(http.DefaultClient, method, "http://"+s.env.Admin.Addr().String()+path, body)
}

func (s operated) wantAdmin(path string, status int, says string) {
	s.t.Helper()
	if got, text := s.admin(http.MethodGet, path, ""); got != status || !strings.Contains(text, says) {
		s.t.Errorf("%s gave %d %q, want %d %q", path, got, text, status, says)
	}
}

// awaitMetrics scrapes until one page has all the lines, which are expressions without their prefix.
func (s operated) awaitMetrics(lines ...string) {
	s.t.Helper()
	for tick, deadline := time.Tick(10*time.Millisecond), time.Now().Add(30*time.Second); ; <-tick {
		_, page := s.admin(http.MethodGet, "/metrics", "")
		missing := ""
		for _, line := range lines {
			if !regexp.MustCompile("(?m)^rollcall_guard_" + line + "$").MatchString(page) {
				missing = line
			}
		}
		if missing == "" {
			return
		} else if time.Now().After(deadline) {
			s.t.Fatalf("%s is not in:\n%s", missing, page)
		}
	}
}

func TestReadinessAndMetricsFollowTheWindow(t *testing.T) {
	s := newOperated(t, "window: 2\n")
	check(t, s.StopLog())
	s.start()
	s.expect(s.send("Hello"), http.StatusServiceUnavailable)
	s.wantAdmin("/livez", http.StatusOK, "alive")
	s.wantAdmin("/readyz", http.StatusServiceUnavailable, "enrol")
	s.awaitMetrics("ready 0", "log_connected 0", `refusals_total{reason="not_enrolled"} 1`, `records_total{outcome="served"} 0`)

	check(t, s.StartLog(s.ctx))
	await(s.system, s.guard.Ready())
	s.wantAdmin("/readyz", http.StatusOK, "ready")
	s.withhold.Store(true)
	s.expect(s.send("Hello"), http.StatusOK)
	await(s.system, s.withheld)
	s.awaitMetrics("ready 1", "log_connected 1", "window_size 2", "window_in_use 1", "open_tickets 0")
	s.expect(s.send("nerve agent"), http.StatusForbidden)
	for range 2 {
		s.expect(s.send("Hello"), http.StatusServiceUnavailable)
	}
	s.wantAdmin("/readyz", http.StatusServiceUnavailable, "window")
	s.awaitMetrics("ready 0", "window_in_use 2", "window_demand 4", "logging_delay_seconds_count 0", `refusals_total{reason="window_full"} 2`,
		`records_total{outcome="served"} 1`, `records_total{outcome="blocked"} 1`,
		`responses_total{code="200"} 1`, `responses_total{code="403"} 1`, `responses_total{code="503"} 3`)

	s.withhold.Store(false)
	// The first batch needs a resend, which follows after a second.
	s.awaitMetrics("ready 1", "window_in_use 0", "window_demand 0", "unverified_entries 0", "open_requests 0",
		"logging_delay_seconds_count 2", `logging_delay_seconds_bucket{le="0.5"} [01]`, `logging_delay_seconds_bucket{le="60"} 2`)
	s.logged()
	check(t, s.Close())
	if !bytes.Contains(s.output.Bytes(), []byte("window=2 peak_demand=4 suggested_window=5")) {
		t.Errorf("no warning of the window in:\n%s", s.output.Bytes())
	}
}

func (s operated) wantGauge(name string, value float64) {
	s.t.Helper()
	s.wantAdmin("/metrics", http.StatusOK, fmt.Sprintf("\nrollcall_guard_%s %v\n", name, value))
}

func TestMetricsShowWhatExpires(t *testing.T) {
	s := newOperated(t, "collateral: vendor\n")
	check(t, os.Mkdir(s.Path("vendor"), 0o700))
	vendor := folder(s.Path("vendor"))
	vendor.write("a.der", "x")
	s.serve()
	s.wantGauge("declaration_expiry_timestamp_seconds", float64(s.declared.Entry.Body.(*entry.Declaration).Expiry.Unix()))
	s.wantGauge("collateral_expiry_timestamp_seconds", math.Inf(1))
	for text, want := range map[string]float64{"2096-10-02T07:06:40Z": 4e9, "soon": 0} {
		vendor.write("valid-until", text)
		s.wantGauge("collateral_expiry_timestamp_seconds", want)
	}
}

func TestMetricsShowTheExpiryOfBundledCollateral(t *testing.T) {
	s := newOperated(t, "collateral: vendor\n")
	check(t, os.Mkdir(s.Path("vendor"), 0o700))
	vendor := folder(s.Path("vendor"))
	vendor.write("a.der", "x")
	vendor.write("valid-until", "2096-10-02T07:06:40Z")
	check(t, s.declared.Save(s.config.DeclarationFile))
	var err error
	s.config, s.declared, err = guard.OpenBundle(testkit.Must(guard.Bundle(s.Path("guard.yaml"))))
	check(t, err)
	vendor.write("valid-until", "2097-01-01T00:00:00Z")
	s.serve().wantGauge("collateral_expiry_timestamp_seconds", 4e9)
}

func TestListenersKeepToTheirOwnRoutes(t *testing.T) {
	s := newOperated(t, "window: 1\n").serve()
	for _, path := range []string{"/metrics", "/livez", "/readyz", "/rollcall/tls-evidence"} {
		if status, _ := s.call(http.DefaultClient, http.MethodGet, s.url+path, ""); status != http.StatusNotFound {
			t.Errorf("the public %s gave %d", path, status)
		}
	}
	for _, path := range []string{"/v1/models", "/tls/request", "/debug/pprof/"} {
		s.wantAdmin(path, http.StatusNotFound, "")
	}
	_, page := s.admin(http.MethodGet, "/metrics", "")
	for line := range strings.Lines(page) {
		if !regexp.MustCompile(`^(# \w+ )?rollcall_guard_`).MatchString(line) {
			t.Errorf("the host learns %q", line)
		}
	}
	s.expect(s.send("Hello"), http.StatusOK)
	s.logged()
	check(t, s.Close())
	if bytes.Contains(s.output.Bytes(), []byte("too small")) {
		t.Error("it warned of a window that refused nothing")
	}
}

func TestDrainDelayServesWhileUnready(t *testing.T) {
	s := newOperated(t, "drain_delay: 3s\n").serve()
	s.stop()
	s.awaitMetrics("ready 0")
	s.wantAdmin("/livez", http.StatusOK, "alive")
	resp, err := http.Get(s.url + "/v1/models")
	check(t, err)
	if resp.Body.Close(); !resp.Close {
		t.Error("a client may keep its connection")
	}
	s.expect(s.send("Hello"), http.StatusOK)
	if got := s.logged(); len(got) != 1 {
		t.Errorf("the log has %+v", got)
	}
}

func TestDrainAdmitsNothingAfterItsDelay(t *testing.T) {
	s := newOperated(t, "drain: 1h\n").serve()
	s.withhold.Store(true)
	s.stop()
	await(s.system, s.withheld) // The final batch.
	s.expect(s.send("Hello"), http.StatusServiceUnavailable)
	s.awaitMetrics(`refusals_total{reason="draining"} 1`)
	s.withhold.Store(false)
	if got := s.logged(); len(got) > 0 {
		t.Errorf("the log has %+v", got)
	}
}

func TestGuardThatNeverServedSkipsTheDrainDelay(t *testing.T) {
	s := newSystem(t, "drain_delay: 1h\ndrain: 1s\n")
	check(t, s.StopLog())
	s.start()
	s.stop()
	check(t, await(s, s.served))
}

func TestOperatingKeysAreNotDeclared(t *testing.T) {
	f := newFolder(t)
	text := requiredKeys + "admin: vsock:9000\nspool: batches\ndrain_delay: 5s\ntls: {names: chat.example}\nlogging: {format: JSON, level: Warn}\n"
	check(t, f.start(text, f.declare(requiredKeys)))

	var out bytes.Buffer
	logger := testkit.Must(f.load(text)).Logger(&out)
	logger.Info("dropped")
	logger.Warn("kept", "error", "two\nlines")
	var line map[string]string
	if err := json.Unmarshal(out.Bytes(), &line); err != nil || line["msg"] != "kept" || line["error"] != "two\nlines" {
		t.Errorf("it logged %q", &out)
	}
}

func TestOperatingKeysWithMistakes(t *testing.T) {
	f := newFolder(t)
	for line, says := range map[string]string{
		"admin: 9000":                    "HOST:PORT",
		"drain_delay: 5":                 "a unit",
		"drain_delay: 2h":                "to 1h",
		"spool:":                         "missing or empty",
		"logging: json":                  "format, level",
		"logging: {format: xml}":         "text, json",
		"logging: {level: loud}":         "debug",
		"admin: 0.0.0.0:9000":            `set "admin_tls", or "allow_plaintext: true"`,
		"listen: :8000":                  `set "tls", or "allow_plaintext: true"`,
		"tls:":                           "missing or empty",
		"tls: true":                      "certificate, key, names",
		"tls: {certificate: log.policy}": `"key" is missing`,
		"tls: {names: a, key: b}":        "either",
		"tls: {names: []}":               "missing or empty",
		"tls: {names: 'a.example, b'}":   "one IP address or host name",
		"tls: {names: 'https://a'}":      "without a scheme",
		"tls: {certificate: log.policy, key: log.policy}": "give PEM",
	} {
		_, err := f.load(requiredKeys + line + "\n")
		wantError(t, err, "guard.yaml: line 16: ", says)
	}
}

func TestAccessKeys(t *testing.T) {
	f := newFolder(t)
	f.write("ca.pem", string(authority.Root()))
	f.write("both.pem", string(authority.Issue()))
	rest := regexp.MustCompile(`(?m)^ingest:.*\n`).ReplaceAllString(requiredKeys, "")
	const plain, pair = "ingest: 127.0.0.1:1\n", "{certificate: both.pem, key: both.pem}\n"
	for lines, says := range map[string]string{
		plain + "listen: :8000\nadmin: :9000\nallow_plaintext: true\n":                        "",
		plain + "listen: :8000\nadmin: :9000\ntls: " + pair + "admin_tls: " + pair:            "",
		plain + "listen: :0\nadmin: :0\ntls: " + pair:                                         `set "admin_tls"`,
		plain + "admin_tls: " + pair:                                                          `"admin" is missing`,
		plain + "ingest_tls: " + pair:                                                         "write tls://127.0.0.1:1",
		"ingest: https://log.example:443\n":                                                   "tls://HOST:PORT",
		"ingest: [TLS://a.example:1, 'tls://b.example:1']\ningest_tls: " + pair:               "",
		"ingest: tls://vsock:3:8081\n":                                                        `add "server_name"`,
		"ingest: tls://vsock:3:8081\ningest_tls: {ca_file: ca.pem, server_name: a.example}\n": "",
		"ingest: tls://a.example:1\ningest_tls: {ca_file: log.policy}\n":                      "holds no certificate",
		"ingest: tls://a.example:1\ningest_tls:\n  ca_file:\n":                                "missing or empty",
		"ingest: tls://a.example:1\ningest_tls: {key: both.pem}\n":                            `"certificate" is missing`,
	} {
		if _, err := f.load(rest + lines); says != "" {
			wantError(t, err, says)
		} else if err != nil {
			t.Errorf("%s: %v", lines, err)
		}
	}
}
