//go:build services && linux

package soak

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/testkit"
	pb "github.com/rollcall-log/rollcall/proto/rollcall/v1"
	"github.com/rollcall-log/rollcall/verify"
)

// A load is users of the guards and a submitter to the log, with all that they were promised.
type load struct {
	*site
	stop func()

	mu        sync.Mutex
	responses []response
	// accepted entries were acknowledged as durable. They are never sent again, which would hide their loss.
	accepted []entry.Hash
	included map[entry.Hash]uint64
	// answers counts refusals too.
	answers map[*life]int
}

type response struct {
	*entry.Receipt
	from     *life
	status   int
	received time.Time
}

func (s *site) startLoad() *load {
	ctx, cancel := context.WithCancel(s.Context())
	var workers sync.WaitGroup
	l := &load{site: s, included: map[entry.Hash]uint64{}, answers: map[*life]int{}, stop: func() { cancel(); workers.Wait() }}
	s.Cleanup(l.stop)
	repeat := func(step func()) {
		workers.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(25 * time.Millisecond) {
				step()
			}
		})
	}
	repeat(func() { l.submit(ctx) })
	for _, g := range s.guards {
		repeat(func() { l.chat(ctx, g, false) })
		repeat(func() { l.chat(ctx, g, true) })
	}
	return l
}

// awaitProgress waits until every party has recovered, so that the next round finds them at work.
func (l *load) awaitProgress() {
	l.Helper()
	l.mu.Lock()
	responses, included := len(l.responses), len(l.included)
	l.mu.Unlock()
	l.until("every party is at work again", func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		idle := func(g *party) bool {
			return !slices.ContainsFunc(l.responses[responses:], func(r response) bool { return r.from == g.life.Load() && r.status == http.StatusOK })
		}
		return len(l.included) > included && !slices.ContainsFunc(l.guards, idle) &&
			!slices.ContainsFunc(l.parties, func(p *party) bool { return p.address() == "" })
	})
}

// killWithFullWindow kills a guard at the worst moment, which chance would seldom find.
func (l *load) killWithFullWindow(g *party) {
	answers := func() int {
		l.mu.Lock()
		defer l.mu.Unlock()
		return l.answers[g.life.Load()]
	}
	l.log.retired = true
	l.log.kill(0)
	before := answers()
	l.until("users have asked for more than a window", func() bool { return answers() > before+2*window })
	g.kill(0)
	l.log.retired = false
}

func (l *load) chat(ctx context.Context, g *party, stream bool) {
	from := g.life.Load()
	address := from.address(g.serving)
	if address == "" {
		return
	}
	body := fmt.Sprintf(`{"model":"canned","stream":%t,"messages":[{"role":"user","content":"`+promptFormat+`"}]}`, stream, from.cmd.Process.Pid)
	req := testkit.Must(http.NewRequestWithContext(ctx, http.MethodPost, "http://"+address+"/v1/chat/completions", strings.NewReader(body)))
	req.Header.Set("Content-Type", "application/json")
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return
	}
	defer resp.Body.Close()
	l.mu.Lock()
	l.answers[from]++
	l.mu.Unlock()
	saved, err := io.ReadAll(resp.Body)
	if header := resp.Header.Get("Rollcall-Receipt"); header != "" {
		saved = []byte(header)
	} else if err != nil || resp.StatusCode != http.StatusOK {
		return
	}
	receipt, err := verify.ReadReceipt(saved)
	if err != nil {
		l.Errorf("a whole response with status %d has no receipt: %v", resp.StatusCode, err)
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.responses = append(l.responses, response{receipt, from, resp.StatusCode, time.Now()})
}

// submit keeps new entries on their way into the log, until its stream breaks or one is refused.
func (l *load) submit(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := pb.NewIngestServiceClient(l.conn).Submit(ctx)
	if err != nil {
		return
	}
	var sent []entry.Hash
	send := func() {
		e := testkit.Sign(&entry.Standalone{Service: service, System: "soak", Platform: "SIMULATED", Evidence: []byte(rand.Text())}, provider.Key)
		// Recv reports a broken stream, after the answers that came before.
		_ = stream.Send(&pb.SubmitRequest{Tag: uint64(len(sent)), Entry: e.Leaf})
		sent = append(sent, e.ID)
	}
	for range 8 {
		send()
	}
	for answer, err := stream.Recv(); err == nil && answer.GetRefused() == nil; answer, err = stream.Recv() {
		l.mu.Lock()
		if id, included := sent[answer.GetTag()], answer.GetIncluded(); included != nil {
			l.included[id] = included.GetIndex()
		} else {
			l.accepted = append(l.accepted, id)
		}
		l.mu.Unlock()
		if answer.GetAccepted() != nil {
			send()
		}
	}
}
