package safeguard

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/rollcall-log/rollcall/internal/chat"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

var both = []string{OnPrompt, OnReply}

func said(text string) Input {
	return Input{On: OnPrompt, Content: chat.Content{Texts: []string{text}, Turns: []chat.Turn{{Role: chat.RoleUser, Text: text}}}}
}

func TestRules(t *testing.T) {
	for _, action := range []string{Block, Flag} {
		s := testkit.Must(New(Config{Name: "deny", Type: "rules", Action: action, On: both, Deny: []string{"^secret$", "(?i)swordfish", `\d{4}`}}, Endpoint{}))
		for _, c := range []struct {
			texts []string
			want  Finding
		}{
			{nil, Finding{Result: Pass}},
			{[]string{"no secret here", "sword", "fish"}, Finding{Result: Pass}},
			{[]string{"user", "secret"}, Finding{action, "rule 1"}},
			{[]string{"1234", "a ſWORDFISH"}, Finding{action, "rule 2"}},
			{[]string{"in 1984"}, Finding{action, "rule 3"}},
		} {
			if got, err := s.Check(t.Context(), Input{On: OnPrompt, Content: chat.Content{Texts: c.texts}}); got != c.want || err != nil {
				t.Errorf("%q: got %v, %v; want %v", c.texts, got, err, c.want)
			}
		}
	}
}

func TestRulesGiveUp(t *testing.T) {
	s := testkit.Must(New(Config{Name: "deny", Type: "rules", Action: Block, On: both, Deny: []string{"x"}}, Endpoint{}))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if got, err := s.Check(ctx, said("a")); !errors.Is(err, context.Canceled) || got.Result == Pass {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestNewRefuses(t *testing.T) {
	for want, change := range map[string]func(*Config){
		`name ""`:              func(c *Config) { c.Name = "" },
		"1 to 64 bytes":        func(c *Config) { c.Name = strings.Repeat("n", 65) },
		`use "rules", `:        func(c *Config) { c.Type = "regex" },
		`use "block" or`:       func(c *Config) { c.Action = Pass },
		"rule 2 is not an RE2": func(c *Config) { c.Deny = []string{"a", "(?=b)"} },
		"rule 1 must be":       func(c *Config) { c.Deny = []string{""} },
		"1001 rules":           func(c *Config) { c.Deny = slices.Repeat(c.Deny, 1001) },
	} {
		c := Config{Name: "deny", Type: "rules", Action: Block, On: both, Deny: []string{"a"}}
		change(&c)
		if _, err := New(c, Endpoint{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAnOpenTextWaitsUntilNothingCanUndoItsMatch(t *testing.T) {
	s := testkit.Must(New(Config{Name: "deny", Type: Rules, Action: Block, On: both, Deny: []string{`(?i)\bass\b`, `end$`}}, Endpoint{}))
	for open, want := range map[string]string{"an ASS": Wait, "an assembly": Pass, "an ass.": Block, "the end": Wait, "the ending": Pass} {
		if got, err := s.Check(t.Context(), Input{Partial: true, Content: chat.Content{Open: []string{open}}}); got.Result != want || err != nil {
			t.Errorf("%q: got %v, %v", open, got, err)
		}
	}
}

func TestHoldBackMustCoverTheLongestMatch(t *testing.T) {
	for rule, longest := range map[string]int{`(?i)\bnerve agent\b`: 11, `é.[a-z]`: 3, `(ab|cde){2,4}x?`: 13, `^a\s{1,20}b$`: 22} {
		c := Config{On: both, Deny: []string{rule}}
		if c.CheckHoldBack(longest) != nil || c.CheckHoldBack(longest-1) == nil {
			t.Errorf("%s does not need exactly %d", rule, longest)
		}
	}
	for _, rule := range []string{`a+`, `a.*b`, `(a|b{2,})`} {
		if (Config{On: both, Deny: []string{rule}}).CheckHoldBack(1<<20) == nil || (Config{On: both[:1], Deny: []string{rule}}).CheckHoldBack(1) != nil {
			t.Errorf("%s has no bound, which matters only for replies", rule)
		}
	}
}
