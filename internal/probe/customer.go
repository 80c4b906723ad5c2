package probe

import (
	crand "crypto/rand"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/rollcall-log/rollcall/internal/chat"
	"github.com/rollcall-log/rollcall/internal/prompts"
)

// maxRepeatedReply is the longest reply with which a conversation goes on.
const maxRepeatedReply = 64 << 10

// A customer decides what to ask, and when. It is safe for concurrent use.
type customer struct {
	traffic   prompts.Traffic
	apis      []*chat.API
	maxTokens int

	mu     sync.Mutex
	random *rand.Rand
	// unasked is what is left of a shuffle of the traffic, so that prompts repeat as seldom as they can.
	unasked []int
	resumed []*conversation
}

type conversation struct {
	api    *chat.API
	model  string
	stream bool
	// user makes each request's bytes new in the way that any application with many users does. So an attested
	// reply to the same prompt cannot be replayed, and nothing marks the request as one that will be checked.
	user    string
	history []chat.Turn
	later   []string
}

func newCustomer(o Options) *customer {
	source := o.Random
	if source == nil {
		var seed [32]byte
		crand.Read(seed[:])
		source = rand.NewChaCha8(seed)
	}
	return &customer{traffic: o.Prompts, apis: o.APIs, maxTokens: o.MaxTokens, random: rand.New(source)}
}

// gap makes probes a Poisson process, in which earlier ones say nothing of when the next comes.
func (c *customer) gap(mean time.Duration) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	return time.Duration(c.random.ExpFloat64() * float64(mean))
}

// next returns a conversation that ends in a prompt.
func (c *customer) next(models []string) *conversation {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.resumed) > 0 {
		talk := c.resumed[0]
		c.resumed = c.resumed[1:]
		return talk
	}
	if len(c.unasked) == 0 {
		c.unasked = c.random.Perm(len(c.traffic))
	}
	turns := c.traffic[c.unasked[0]]
	c.unasked = c.unasked[1:]
	talk := &conversation{api: c.apis[c.random.IntN(len(c.apis))], stream: c.random.IntN(2) == 0, user: randomUUID(),
		history: []chat.Turn{{Role: chat.RoleUser, Text: turns[0]}}, later: turns[1:]}
	if len(models) > 0 {
		talk.model = models[c.random.IntN(len(models))]
	}
	return talk
}

// resume queues the conversation's next turn, if it has one.
func (c *customer) resume(talk *conversation, response []byte) {
	if len(talk.later) == 0 {
		return
	}
	reply, err := talk.api.Reply(response, talk.stream)
	text := chat.ReplyText(reply)
	if err != nil || text == "" || len(text) > maxRepeatedReply {
		return
	}
	next := *talk
	next.history = slices.Concat(talk.history, []chat.Turn{{Role: chat.RoleAssistant, Text: text}, {Role: chat.RoleUser, Text: talk.later[0]}})
	next.later = talk.later[1:]
	c.mu.Lock()
	defer c.mu.Unlock()
	c.resumed = append(c.resumed, &next)
}

// An item states its type, without which llama.cpp refuses an earlier reply.
type item struct {
	chat.Turn `json:",inline"`
	Type      string `json:"type"`
}

func (c *customer) body(talk *conversation) ([]byte, error) {
	var body struct {
		MaxTokens           int               `json:"max_tokens,omitzero"`
		Messages            []chat.Turn       `json:"messages,omitzero"`
		Model               string            `json:"model,omitzero"`
		MaxCompletionTokens int               `json:"max_completion_tokens,omitzero"`
		MaxOutputTokens     int               `json:"max_output_tokens,omitzero"`
		User                string            `json:"user,omitzero"`
		Input               []item            `json:"input,omitzero"`
		Metadata            map[string]string `json:"metadata,omitzero"`
		Stream              bool              `json:"stream,omitzero"`
	}
	switch body.Model, body.Stream = talk.model, talk.stream; talk.api {
	case chat.Completions:
		body.Messages, body.MaxCompletionTokens, body.User = talk.history, c.maxTokens, talk.user
	case chat.Responses:
		body.MaxOutputTokens, body.User = c.maxTokens, talk.user
		for _, turn := range talk.history {
			body.Input = append(body.Input, item{turn, "message"})
		}
	case chat.Messages:
		body.Messages, body.MaxTokens, body.Metadata = talk.history, c.maxTokens, map[string]string{"user_id": talk.user}
	}
	return json.Marshal(body)
}

func randomUUID() string {
	var b [16]byte
	crand.Read(b[:])
	b[6], b[8] = b[6]&0x0f|0x40, b[8]&0x3f|0x80
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}
