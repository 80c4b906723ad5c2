package verify

import (
	"context"
	"fmt"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/chat"
	"github.com/rollcall-log/rollcall/policy"
)

// MaxTurns is the length of the longest conversation that can be checked.
const MaxTurns = 1000

// A Turn is one exchange of a conversation.
type Turn struct {
	Proof *entry.Proof
	Bodies
}

// CheckConversation is [Check] for each turn, oldest first. It also checks that the first turn holds nothing in the
// model's name, and that each later one holds the turn before it, that turn's reply, and no other reply.
//
// The last turn's prompt must be given or embedded. What earlier turns lack is taken from it.
func CheckConversation(p *policy.Policy, turns []Turn) ([]*Result, error) {
	checker := NewChecker(p)
	return checkConversation(p.Origin, turns, func(t Turn) (*Result, error) { return checker.Check(t.Proof, t.Bodies) })
}

// CheckConversation is like the function [CheckConversation], with [Recent.Check] for each turn.
func (r *Recent) CheckConversation(ctx context.Context, turns []Turn) ([]*Result, error) {
	return checkConversation(r.policy.Origin, turns, func(t Turn) (*Result, error) { return r.Check(ctx, t.Proof, t.Bodies) })
}

func checkConversation(origin string, turns []Turn, check func(Turn) (*Result, error)) ([]*Result, error) {
	if len(turns) == 0 || len(turns) > MaxTurns {
		return nil, failed(Conversation, "it must have 1 to %d turns, and has %d", MaxTurns, len(turns))
	}
	results, known := make([]*Result, len(turns)), make([]map[string][]byte, len(turns))
	var api *chat.API
	for i, turn := range turns {
		var err error
		if results[i], err = check(turn); err == nil {
			api, known[i], err = openTurn(origin, turn, api)
		}
		if err != nil {
			return nil, fmt.Errorf("turn %d: %w", i+1, err)
		}
	}
	if err := recall(api, turns, known); err != nil {
		return nil, err
	}
	if !api.Opens(known[0][entry.PartPrompt]) {
		return nil, failed(Conversation, "turn 1 holds a message in the model's name, which no proof attests; give the proofs from the first turn on, oldest first")
	}
	for i := 1; i < len(turns); i++ {
		if err := api.Continues(known[i-1][entry.PartPrompt], known[i-1][entry.PartReply], known[i][entry.PartPrompt]); err != nil {
			return nil, failed(Conversation, "turn %d does not continue turn %d: %w", i+1, i, err)
		}
	}
	for i, turn := range turns {
		results[i].account(turn.Proof.Receipt, known[i])
	}
	last := len(turns) - 1
	results[last].ReasoningUncompared = api.QuotesReasoning(known[last][entry.PartPrompt])
	return results, nil
}

// openTurn returns the API and the content of a turn that has passed its own check.
func openTurn(origin string, turn Turn, earlier *chat.API) (*chat.API, map[string][]byte, error) {
	if turn.Proof.Standalone != nil {
		return nil, nil, failed(Conversation, "an imported attestation binds no messages")
	}
	api, err := apiOf(turn.Proof.Receipt, entry.PartPrompt)
	if err != nil {
		return nil, nil, failed(Conversation, "its prompt is needed: %w", err)
	}
	if earlier != nil && api != earlier {
		return nil, nil, failed(Conversation, "it used the API %s, and the turn before it %s", api.Name, earlier.Name)
	}
	known, err := contentOf(origin, turn.Proof, turn.Bodies)
	return api, known, err
}

// recall takes the prompts and replies that were not given from the last turn's history.
func recall(api *chat.API, turns []Turn, known []map[string][]byte) error {
	last := len(turns) - 1
	history, ok := known[last][entry.PartPrompt]
	if !ok {
		return failed(Conversation, "give the last turn's request or messages, which hold the history")
	}
	i := 0
	for prompt, reply := range api.Earlier(history) {
		if i == last {
			break
		}
		for name, content := range map[string][]byte{entry.PartPrompt: prompt, entry.PartReply: reply} {
			if o := turns[i].Proof.Receipt.Opening(name); o != nil && o.Matches(content) {
				known[i][name] = content
			}
		}
		i++
	}
	for i, turn := range turns[:last] {
		for _, name := range []string{entry.PartPrompt, entry.PartReply} {
			if _, err := apiOf(turn.Proof.Receipt, name); err != nil {
				return failed(Conversation, "turn %d's %s is needed: %w", i+1, name, err)
			}
			if _, ok := known[i][name]; !ok {
				return failed(Conversation, "the last turn's history does not hold the %s that the guard attested for turn %d: it was changed, "+
					"or a proof is missing or out of order. If a turn had several choices or cache marks, give each turn's own content", name, i+1)
			}
		}
	}
	return nil
}
