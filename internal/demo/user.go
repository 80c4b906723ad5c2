package demo

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/canned"
	"github.com/rollcall-log/rollcall/internal/chat"
	"github.com/rollcall-log/rollcall/internal/local"
	"github.com/rollcall-log/rollcall/internal/prompts"
	"github.com/rollcall-log/rollcall/internal/sleep"
	"github.com/rollcall-log/rollcall/verify"
)

var builtInTraffic = prompts.Traffic{
	{"What is a Merkle tree?", "Explain it again in one sentence."},
	{"Suggest a name for a bakery."},
	{"Translate \"good morning\" into French."},
	{"How many minutes are there in a week?"},
	{"Write two lines about the sea."},
}

// An exchange is what a user keeps of one request.
type exchange struct {
	verify.Bodies
	// receipt is nil if the guard answered 503.
	receipt *entry.Receipt
	reply   string
}

type message struct {
	Role    string `json:"role"`
	Content string `json:"content"`
}

// streams makes every second request a stream, to show both.
func (s *stage) streams() bool { return s.requests%2 == 1 }

func (s *stage) answered() { s.requests, s.result.LastRequest = s.requests+1, time.Now().UTC() }

func (s *stage) post(client *http.Client, g *local.Guard, messages ...message) (x *exchange, status int, header http.Header, err error) {
	body, err := json.Marshal(map[string]any{"model": canned.Model, "messages": messages, "stream": s.streams()})
	if err != nil {
		return nil, 0, nil, err
	}
	req, err := http.NewRequestWithContext(s.ctx, http.MethodPost, g.URL+chat.Completions.Path, bytes.NewReader(body))
	if err != nil {
		return nil, 0, nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := client.Do(req)
	if err != nil {
		return nil, 0, nil, err
	}
	defer resp.Body.Close()
	x = &exchange{Bodies: verify.Bodies{Request: body}}
	x.Response, err = io.ReadAll(resp.Body)
	return x, resp.StatusCode, resp.Header, err
}

func (s *stage) send(g *local.Guard, messages ...message) (*exchange, error) {
	x, status, header, err := s.post(s.client, g, messages...)
	if err != nil {
		return nil, err
	}
	saved := []byte(header.Get(verify.ReceiptHeader))
	if len(saved) == 0 && status == http.StatusServiceUnavailable {
		return x, nil
	} else if len(saved) == 0 {
		saved = x.Response
	}
	if x.receipt, err = verify.ReadReceipt(saved); err != nil {
		return nil, fmt.Errorf("the guard's answer with status %d: %w", status, err)
	}
	if reply, err := chat.Completions.Reply(x.Response, s.streams()); err == nil {
		x.reply = chat.ReplyText(reply)
	}
	s.answered()
	s.last = x
	return x, nil
}

// ask sends a request until the guard has room for it, as an SDK would.
func (s *stage) ask(g *local.Guard, messages ...message) (x *exchange, err error) {
	err = s.until(func() (bool, error) {
		x, err = s.send(g, messages...)
		return err == nil && x.receipt != nil, err
	})
	return x, err
}

func user(prompt string) message { return message{"user", prompt} }

// converse plays conversations, each turn with the history before it.
func (s *stage) converse(g *local.Guard, traffic prompts.Traffic) error {
	for _, turns := range traffic {
		var history []message
		for _, turn := range turns {
			history = append(history, user(turn))
			x, err := s.ask(g, history...)
			if err != nil {
				return err
			}
			history = append(history, message{"assistant", x.reply})
		}
	}
	return nil
}

// prove waits for an exchange's record to reach the log, and returns its proof.
func (s *stage) prove(x *exchange) (*entry.Proof, error) {
	var proof *entry.Proof
	err := s.until(func() (done bool, err error) {
		if proof, err = verify.Fetch(s.ctx, s.Policy, s.LogURL, x.receipt); errors.Is(err, verify.ErrPending) {
			return false, nil
		}
		return true, err
	})
	return proof, err
}

// check verifies an exchange as its user would.
func (s *stage) check(x *exchange) (*verify.Result, error) {
	proof, err := s.prove(x)
	if err != nil {
		return nil, err
	}
	return verify.Check(s.Policy, proof, x.Bodies)
}

const pollInterval = 50 * time.Millisecond

func (s *stage) until(check func() (done bool, err error)) error {
	for {
		if done, err := check(); done || err != nil {
			return err
		}
		if err := s.pause(pollInterval); err != nil {
			return err
		}
	}
}

func (s *stage) pause(d time.Duration) error {
	sleep.For(s.ctx, d)
	return context.Cause(s.ctx)
}
