package watch

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-log/rollcall/internal/alert"
	"github.com/rollcall-log/rollcall/internal/chat"
	"github.com/rollcall-log/rollcall/internal/probe"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/internal/yamlfile"
)

// A probeStory feeds counts to the rules for incidents, which keep nothing in memory between steps.
type probeStory struct {
	TargetFigures
	t      *testing.T
	now    time.Time
	alerts *alert.Ledger
}

func newProbeStory(t *testing.T) *probeStory {
	s := &probeStory{t: t, now: time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)}
	s.Since = s.now
	s.alerts = testkit.Must(alert.Open(t.TempDir(), "log", func() time.Time { return s.now }, slog.New(slog.DiscardHandler)))
	t.Cleanup(func() { s.alerts.Close() })
	return s
}

func (s *probeStory) observe(code probe.Code, count uint64) {
	s.now = s.now.Add(time.Minute)
	s.Observations = []probe.Observation{{Code: code, Count: count, Last: s.now}}
}

func (s *probeStory) expect(code string, open, raised uint64) {
	s.t.Helper()
	for range 2 {
		var told probeIncidents
		if err := s.alerts.Load("target", &told); err != nil {
			s.t.Fatal(err)
		}
		if err := s.alerts.Update(func(c *alert.Change) { told.judge(c, "target", s.TargetFigures, s.now, time.Hour) }); err != nil {
			s.t.Fatal(err)
		}
	}
	if c := s.alerts.Counts(); c.Open[code] != open || c.Raised[code] != raised {
		s.t.Fatalf("%s: %d are open of %d, want %d of %d", code, c.Open[code], c.Raised[code], open, raised)
	}
}

func TestBypassesAreOneIncidentUntilADayOfProbesShowsNone(t *testing.T) {
	s := newProbeStory(t)
	s.expect("bypass", 0, 0)
	s.observe(probe.Bypass, 1)
	s.expect("bypass", 1, 1)
	s.observe(probe.Bypass, 2)
	s.expect("bypass", 1, 1)
	s.now = s.now.Add(2 * quietProbes)
	s.expect("bypass", 1, 1) // Time without probes shows nothing.
	s.LastCovered = s.now
	s.expect("bypass", 0, 1)
	s.observe(probe.Bypass, 3)
	s.expect("bypass", 1, 2)
}

func TestUnloggedReceiptsAreCuredOnlyByAllTheirRecords(t *testing.T) {
	s := newProbeStory(t)
	s.observe(probe.UnloggedReceipt, 2)
	s.expect("unlogged-receipt", 1, 1)
	s.Observations[0].Count = 1
	s.expect("unlogged-receipt", 1, 1)
	s.Observations = nil
	s.expect("unlogged-receipt", 0, 1)

	s.observe(probe.UnloggedReceipt, 1)
	s.expect("unlogged-receipt", 1, 2)
	s.now = s.now.Add(2 * quietProbes)
	s.LastCovered = s.now
	s.expect("unlogged-receipt", 0, 2)
	s.observe(probe.UnloggedReceipt, 1) // The old one was cured as a new one arose.
	s.expect("unlogged-receipt", 1, 3)
}

func TestProbesThatGetNoReplyAreAnIncident(t *testing.T) {
	s := newProbeStory(t)
	s.Errors = mostFruitless
	s.expect(failingProbes, 0, 0)
	s.now = s.now.Add(2 * time.Hour)
	s.expect(failingProbes, 1, 1)
	s.LastReply = s.now
	s.expect(failingProbes, 0, 1)
	s.now, s.Refused = s.now.Add(2*time.Hour), mostFruitless-1
	s.expect(failingProbes, 0, 1)
	s.Errors++
	s.expect(failingProbes, 1, 2)
}

func TestLoadProbes(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{"prompts.txt": "Hi\n", "key": "\ufeffsk-key\r\n", "own.yaml": "safeguards: {name: a, type: rules, deny: b}"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	load := func(block string) ([]ProbeTarget, error) {
		doc := testkit.Must(yamlfile.Parse(filepath.Join(dir, "monitor.yaml"), fmt.Appendf(nil, "version: 1\nprobes: %s\n", block), "probes"))
		c := loadProbes(doc.Get("probes"), testkit.NewLog(1).Trust(testkit.NewProvider("provider.example", "chat.example")))
		return c, doc.Err()
	}
	const least = "{url: 'https://api.example/v1', prompts: prompts.txt"
	c, err := load(least + ", every: 1h, apis: Anthropic-Messages, model: [a, b], api_key_file: key, safeguards: own.yaml}")
	if err != nil {
		t.Fatal(err)
	}
	if got := c[0]; got.URL.String() != "https://api.example" || got.Service != "chat.example" || got.Every != time.Hour || got.Key != "sk-key" ||
		!slices.Equal(got.APIs, []*chat.API{chat.Messages}) || len(got.Models) != 2 || got.Screen == nil {
		t.Errorf("got %+v", got)
	}
	for block, problem := range map[string]string{
		"true":                                 "key: value",
		"{prompts: prompts.txt, ca_file: key}": `"url" is missing`,
		"{url: api.example, prompts: prompts.txt}":       "must start with http",
		"{url: 'http://a.example', prompts: none.txt}":   "none.txt",
		least + ", service: other.example}":              "one of the policy's 1 services",
		least + ", api_key_file: sk-secret}":             "no file that can be read",
		least + ", api_key_env: sk-secret}":              "not set",
		least + ", api_key_env: A, api_key_file: key}":   "keep one",
		least + ", safeguards: prompts.txt}":             `"safeguards" cannot be used`,
		least + ", ca_file: key}":                        "holds no certificate",
		least + ", every: 0s}":                           "must be from",
		"[" + least + "}, " + least + ", model: other}]": "repeats the service",
	} {
		if _, err := load(block); err == nil || !strings.Contains(err.Error(), problem) || strings.Contains(err.Error(), "sk-secret") {
			t.Errorf("%s: got %v, want %q", block, err, problem)
		}
	}
}
