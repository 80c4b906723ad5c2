package limits

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/rollcall-log/rollcall/guard"
	"github.com/rollcall-log/rollcall/internal/serve"
	"github.com/rollcall-log/rollcall/internal/watch"
	"github.com/rollcall-log/rollcall/policy"
)

const day = 24 * 60 * 60

// with sets a key at the top of a YAML file, in place of any that is there.
func with(text, key, value string) string {
	return regexp.MustCompile(`(?m)^`+key+`:.*\n( .*\n)*`).ReplaceAllString(text, "") + key + ": " + value + "\n"
}

// A setting's value has a number in place of its verb.
type setting struct {
	key, value string
	limit      int
}

func holdSettings(t *testing.T, text string, open func(string) error, settings []setting) {
	t.Helper()
	for _, s := range settings {
		name := s.key
		if inner := regexp.MustCompile(`(\w+): %d`).FindStringSubmatch(s.value); inner != nil {
			name = inner[1]
		}
		holds(t, name, s.limit, name, func(n int) error { return open(with(text, s.key, fmt.Sprintf(s.value, n))) })
	}
}

func TestGuardSettings(t *testing.T) {
	inStoredFiles(t)
	text, open := read("dev/guard.yaml"), loading(guard.LoadConfig)
	const hook = "{name: h, type: hook, url: 'http://hook.invalid', "
	holdSettings(t, text, open, []setting{
		{"window", "%d", 1<<32 - 1}, {"longest_request", "%ds", day}, {"answer_interval", "%ds", day}, {"lifetime", "%ds", 30 * day},
		{"max_request_bytes", "%d", 32 * mib}, {"max_response_bytes", "%d", 32 * mib}, {"max_open_requests", "%d", 1_000_000},
		{"receipt_retention", "%ds", day}, {"max_receipts", "%d", 10_000_000}, {"drain", "%ds", day}, {"drain_delay", "%ds", 3600},
		{"safeguards", hook + "timeout: %ds}", 3600}, {"safeguards", hook + "max_input_bytes: %d}", 256 * mib},
	})
	holdSettings(t, with(text, "streaming", "spans"), open, []setting{{"hold_back", "%d", mib}, {"span", "%d", mib}})
	for key, s := range map[string]setting{
		"time_limit": {value: "%ds", limit: day}, "retention": {value: "%ds", limit: day}, "max_nodes": {value: "%d", limit: 4096},
		"max_tasks": {value: "%d", limit: 65535}, "max_task_bytes": {value: "%d", limit: 32 * mib}, "max_local_calls": {value: "%d", limit: 65535},
	} {
		holds(t, key, s.limit, key, func(n int) error {
			return open(strings.Replace(text, "agent:\n", fmt.Sprintf("agent:\n    "+key+": "+s.value+"\n", n), 1))
		})
	}
	holds(t, "name of the GPU helper", 64, "gpu_helper", func(n int) error { return open(with(text, "gpu_helper", letters(n))) })
	for _, c := range []struct {
		name, key string
		limit     int
		value     func(n int) string
	}{
		{"name of the service", "service", 255, letters},
		{"aliases", "model", 256, func(n int) string { return "{name: m, aliases: [" + numbered(n, "a%d") + "]}" }},
		{"names for TLS", "tls", 100, func(n int) string { return "{names: [" + numbered(n, "n%d.example") + "]}" }},
		{"front ends", "ingest", 16, func(n int) string { return "[" + numbered(n, "'log%d.invalid:1'") + "]" }},
		{"safeguards", "safeguards", 16, func(n int) string { return "[" + numbered(n, "{name: s%d, type: rules, deny: x}") + "]" }},
		{"name of a safeguard", "safeguards", 64, func(n int) string { return "{type: rules, deny: x, name: " + letters(n) + "}" }},
		{"deny rules", "safeguards", 1000, func(n int) string { return "{name: s, type: rules, deny: [" + numbered(n, "x%d") + "]}" }},
		{"a deny rule", "safeguards", 4096, func(n int) string { return "{name: s, type: rules, deny: " + letters(n) + "}" }},
	} {
		holds(t, c.name, c.limit, fmt.Sprint(c.limit), func(n int) error { return open(with(text, c.key, c.value(n))) })
	}
}

func TestLogSettings(t *testing.T) {
	inStoredFiles(t)
	holdSettings(t, read("dev/serve.yaml"), loading(serve.LoadConfig), []setting{
		{"checkpoint_interval", "%dms", 60_000}, {"idle_interval", "%ds", 600},
		{"limits", "{service_bytes_per_second: %d}", 1 << 30}, {"limits", "{verifier_bytes_per_second: %d}", 1 << 30},
		{"limits", "{connections_per_address: %d}", 1 << 20},
	})
}

func TestPolicySettings(t *testing.T) {
	inStoredFiles(t)
	holdSettings(t, read("dev/policy.yaml"), loading(policy.Load), []setting{{"grace", "%ds", 30 * day}, {"patching_grace", "%ds", 365 * day}})
}

func TestMonitorSettings(t *testing.T) {
	inStoredFiles(t)
	save("prompts.txt", "Hello\n")
	// A monitor that is only opened contacts nobody.
	open := func(text string) error {
		config, err := watch.LoadConfig(save("monitor.yaml", text))
		if err != nil {
			return err
		}
		m, err := watch.Open(*config)
		if err != nil {
			return err
		}
		return m.Close()
	}
	const text, log = "version: 1\ndir: monitor\n", "{policy: clone/policy.yaml, "
	holdSettings(t, text, open, []setting{{"logs", log + "every: %ds}", 90 * day}, {"logs", log + "poll: %ds}", 90 * day},
		{"logs", log + "hold: %ds}", 90 * day}, {"logs", log + "max_age: %ds}", 90 * day}})
	holds(t, "peers", 64, "64", func(n int) error {
		return open(with(text, "logs", log+"peers: ["+numbered(n, "'https://peer%d.invalid'")+"]}"))
	})
	save("rekor.pem", publicKeyPEM())
	holds(t, "folders of anchors", 16, "16", func(n int) error {
		return open(with(text, "logs", log+"anchors: {rekor_key: rekor.pem, folders: ["+numbered(n, "'https://anchors%d.invalid'")+"]}}"))
	})
	holds(t, "endpoints to probe", 64, "64", func(n int) error {
		targets := numbered(n, "{url: 'https://api%d.invalid', prompts: prompts.txt}")
		return second(watch.LoadConfig(save("monitor.yaml", with(text, "logs", log+"probes: ["+targets+"]}"))))
	})
}
