package safeguard

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/rollcall-log/rollcall/internal/chat"
)

// verdictTokens is room for "unsafe" and every code.
const verdictTokens = 64

var hazardCode = regexp.MustCompile(`^S([1-9]|1[0-4])$`)

// llamaGuard asks Llama Guard 3 or 4, whose server's chat template adds the policy.
type llamaGuard struct {
	server
	categories []string
	action     string
}

func newLlamaGuard(s server, categories []string, action string) (*llamaGuard, error) {
	for _, code := range categories {
		if !hazardCode.MatchString(code) {
			return nil, fmt.Errorf("the category %.20q is not one of Llama Guard's codes, S1 to S14", code)
		}
	}
	return &llamaGuard{s, categories, action}, s.check()
}

// Check puts all that is to be judged in one turn: the model judges only the last, and a client writes the
// whole history.
func (s *llamaGuard) Check(ctx context.Context, in Input) (Finding, error) {
	turns := []chat.Turn{{Role: chat.RoleUser, Text: transcript(in.Content)}}
	if in.On == OnReply {
		turns = []chat.Turn{{Role: chat.RoleUser, Text: transcript(chat.Content{Turns: in.History})}, {Role: chat.RoleAssistant, Text: turns[0].Text}}
	}
	answer, err := s.complete(ctx, turns, verdictTokens)
	if err != nil {
		return Finding{}, err
	}
	words := strings.Fields(strings.ReplaceAll(answer, ",", " "))
	switch {
	case slices.Equal(words, []string{"safe"}):
		return Finding{Result: Pass}, nil
	case slices.Equal(words, []string{"unsafe"}): // It cannot be shown to be outside the categories.
		return Finding{s.action, "unsafe"}, nil
	case len(words) == 0 || words[0] != "unsafe" || slices.ContainsFunc(words[1:], func(w string) bool { return !hazardCode.MatchString(w) }):
		return Finding{}, errors.New(`its verdict is neither "safe", nor "unsafe" with codes from S1 to S14`)
	}
	return found(s.action, slices.DeleteFunc(words[1:], func(code string) bool {
		return len(s.categories) > 0 && !slices.Contains(s.categories, code)
	})), nil
}
