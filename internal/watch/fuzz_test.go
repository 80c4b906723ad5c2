package watch

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-log/rollcall/internal/weburl"
)

func FuzzConfig(f *testing.F) {
	path := filepath.Join(filepath.Dir(desk(f)("prompts.txt", "Hello\n")), "monitor.yaml")
	f.Add(`version: 1
dir: state
allow_hosts: [monitor.internal]
webhook: {url: "https://alerts.example", secret_file: secret}
logs:
  - {policy: a.yaml, key: verifier.key, every: 10s, max_age: 1h, peers: "https://peer.example"}
  - policy: b.yaml
    name: second
    hold: 1d
    publish_policy: yes
    probes: [{url: "https://api.example", prompts: prompts.txt, apis: [openai-chat], model: m, max_tokens: 9, every: 1m}]
`)
	f.Fuzz(func(t *testing.T, text string) {
		if strings.ContainsAny(strings.ReplaceAll(text, `"https://`, ""), `/\`) {
			return // It could name a file outside the test's folder.
		}
		check(t, os.WriteFile(path, []byte(text), 0o600))
		c, err := LoadConfig(path)
		if err != nil {
			return
		}
		if c.Dir == "" || len(c.Logs) == 0 || (c.Webhook != "" && weburl.Check(c.Webhook) != nil) {
			t.Fatalf("got %+v", c)
		}
		for i, l := range c.Logs {
			durations := []time.Duration{l.Every, l.Poll, l.Hold}
			for _, target := range l.Probes {
				if durations = append(durations, target.Every, target.Timeout); len(target.Prompts) == 0 || l.Policy.Service(target.Service) == nil {
					t.Errorf("got %+v", target)
				}
			}
			for _, d := range durations {
				if d < Shortest || d > Longest {
					t.Errorf("a duration is %v", d)
				}
			}
			if err := l.complete(c.Logs[:i]); err != nil {
				t.Errorf("Open would refuse it: %v", err)
			}
		}
	})
}
