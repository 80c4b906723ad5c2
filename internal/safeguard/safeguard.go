// Package safeguard holds the checks that a guard runs on prompts and replies. docs/safeguards.md describes them.
package safeguard

import (
	"context"
	"fmt"
	"slices"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/chat"
)

// maxLabelBytes keeps receipts small: they hold each safeguard's name and reason twice, and travel in a header.
const maxLabelBytes = 64

// What a safeguard is run on, as [entry.Verdict] writes it.
const (
	OnPrompt = "prompt"
	OnReply  = "reply"
)

// The results, as [entry.Verdict] writes them. Flag and Block are also the actions that a [Config] may name.
const (
	Pass  = "pass"
	Flag  = "flag"
	Block = "block"
	// Error is recorded for a safeguard that did not reach a result.
	Error = "error"
	// Wait is never recorded. It means that an open text must grow or end before it can be judged.
	Wait = "wait"
)

// The types of safeguard.
const (
	Rules      = "rules"
	LlamaGuard = "llama-guard"
	Moderation = "moderation"
	Hook       = "hook"
)

// A Config is a safeguard as it is declared.
type Config struct {
	Name string `json:"name"`
	Type string `json:"type"`
	// Action is what a match leads to: Block or Flag.
	Action string `json:"action"`
	// On lists OnPrompt, OnReply or both.
	On []string `json:"on"`

	// Deny lists the RE2 expressions of Rules.
	Deny []string `json:"deny,omitempty"`
	// Categories are those of LlamaGuard that count. If there are none, all do.
	Categories []string `json:"categories,omitempty"`
	// Thresholds are the scores of Moderation from which a category counts. Other categories count if flagged.
	Thresholds map[string]float64 `json:"thresholds,omitempty"`

	// Remote is set for all but Rules.
	Remote `json:",inline"`
}

// A Safeguard judges prompts and replies. It is safe for concurrent use.
type Safeguard interface {
	// Check gives up soon after ctx ends. An error means that nothing may pass. Neither it nor the finding
	// quotes the input.
	Check(ctx context.Context, in Input) (Finding, error)
}

// An Input is one prompt, one reply, or the part of a reply that is in.
type Input struct {
	// On is OnPrompt or OnReply.
	On string
	chat.Content
	// History is the conversation that a reply answers.
	History []chat.Turn
	// Partial is set if more of the reply is to come.
	Partial bool
}

// A Finding is what a safeguard made of an input.
type Finding struct {
	// Result is Pass, Flag or Block, or Wait for a partial input.
	Result string
	// Reason says what matched, such as "rule 2".
	Reason string
}

// New builds the safeguard that c declares. It does not reach out to the endpoint, which Rules do not need.
func New(c Config, e Endpoint) (Safeguard, error) {
	if entry.CheckName(c.Name) != nil || len(c.Name) > maxLabelBytes {
		return nil, fmt.Errorf("the safeguard name %.80q must be 1 to %d bytes of UTF-8 without control characters", c.Name, maxLabelBytes)
	}
	s, err := c.build(e)
	if err != nil {
		return nil, fmt.Errorf("safeguard %q: %w", c.Name, err)
	}
	return s, nil
}

func (c Config) build(e Endpoint) (Safeguard, error) {
	switch {
	case c.Action != Block && c.Action != Flag:
		return nil, fmt.Errorf("the action is %.40q; use %q or %q", c.Action, Block, Flag)
	case len(c.On) == 0 || slices.ContainsFunc(c.On, func(on string) bool { return on != OnPrompt && on != OnReply }):
		return nil, fmt.Errorf("it is set to run on %.40q; use %q, %q or both", c.On, OnPrompt, OnReply)
	}
	server := server{c.Remote, e}
	switch c.Type {
	case Rules:
		return newRules(c.Deny, c.Action)
	case LlamaGuard:
		return newLlamaGuard(server, c.Categories, c.Action)
	case Moderation:
		return newModeration(server, c.Thresholds, c.Action)
	case Hook:
		return &hook{server, c.Name, c.Action}, c.check()
	}
	return nil, fmt.Errorf("the type is %.40q; use %q, %q, %q or %q", c.Type, Rules, LlamaGuard, Moderation, Hook)
}

// found returns the finding for the labels of what matched, as many of which as fit make the reason.
func found(action string, labels []string) Finding {
	if len(labels) == 0 {
		return Finding{Result: Pass}
	}
	reason := labels[0]
	for _, label := range labels[1:] {
		if len(reason)+len(",")+len(label) > maxLabelBytes {
			break
		}
		reason += "," + label
	}
	return Finding{action, reason}
}
