package safeguard

import (
	"context"
	"errors"
	"slices"

	"github.com/rollcall-log/rollcall/internal/chat"
)

const hookFormat = "rollcall-hook/1"

// A hook asks any server that speaks the format in docs/safeguards.md.
type hook struct {
	server
	name, action string
}

func (s *hook) Check(ctx context.Context, in Input) (Finding, error) {
	messages, choices := in.Turns, []chat.Turn(nil)
	if in.On == OnReply {
		messages, choices = in.History, in.Turns
	}
	question := object{
		"format": hookFormat, "safeguard": s.name, "on": in.On, "partial": in.Partial, "messages": messages, "choices": choices,
		"texts": slices.Compact(slices.Sorted(slices.Values(slices.Concat(in.Texts, in.Open)))),
	}
	var answer struct {
		Pass   *bool  `json:"pass"`
		Reason string `json:"reason"`
	}
	switch err := s.ask(ctx, s.URL, question, &answer); {
	case err != nil:
		return Finding{}, err
	case answer.Pass == nil:
		return Finding{}, errors.New(`its server's answer lacks "pass"`)
	case *answer.Pass:
		return Finding{Result: Pass}, nil
	case !label.MatchString(answer.Reason): // The verdict is clear, and stands without it.
		return Finding{Result: s.action}, nil
	}
	return Finding{s.action, answer.Reason}, nil
}
