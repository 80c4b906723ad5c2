// Package probe asks a provider as any customer would, and follows each receipt into the log. It bounds the share
// of replies that go around every guard, which no audit can see. docs/probes.md describes it.
package probe

import (
	"cmp"
	"context"
	crand "crypto/rand"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/chat"
	"github.com/rollcall-log/rollcall/internal/prompts"
	"github.com/rollcall-log/rollcall/policy"
	"github.com/rollcall-log/rollcall/verify"
)

// The defaults and limits of [Options].
const (
	DefaultMaxTokens = 1024
	MostTokens       = 32 << 10
	MaxOpen          = 100_000
	DefaultTimeout   = 10 * time.Minute
)

// followedFor is how long after the grace a record that turns up still cures an [UnloggedReceipt].
const followedFor = 24 * time.Hour

// Options are the arguments of [Open]. The first six are required.
type Options struct {
	Policy  *policy.Policy
	Service string
	// URL is the provider's base, without /v1.
	URL       *url.URL
	Transport http.RoundTripper
	Prompts   prompts.Traffic
	// Dir keeps the counts, the open probes and the evidence. Only one prober may use it at a time.
	Dir string

	Key string
	// Models and APIs are drawn from at random. They default to those that the provider lists, and to all.
	Models    []string
	APIs      []*chat.API
	MaxTokens int
	// Timeout bounds one exchange.
	Timeout time.Duration
	Screen  *Screen
	// Random, if set, makes the choice of times, prompts and APIs repeatable, and so foreseeable.
	Random rand.Source
}

// A Prober probes one endpoint of one service. It is safe for concurrent use, but for [Prober.Look].
type Prober struct {
	options  Options
	customer *customer
	endpoint *endpoint
	ledger   *ledger

	// Only Look uses these.
	tracer *verify.Tracer
	traces map[string]*verify.Trace

	logProblem atomic.Pointer[string]
}

// Open takes up what an earlier prober left in the folder. It sends nothing.
func Open(o Options) (*Prober, error) {
	if len(o.APIs) == 0 {
		o.APIs = chat.APIs
	}
	o.MaxTokens, o.Timeout = cmp.Or(o.MaxTokens, DefaultMaxTokens), cmp.Or(o.Timeout, DefaultTimeout)
	l, err := openLedger(o.Dir, subject{o.Policy.Origin, o.Service, o.URL.String()})
	if err != nil {
		return nil, err
	}
	return &Prober{options: o, customer: newCustomer(o), ledger: l,
		endpoint: &endpoint{url: o.URL, transport: o.Transport, key: o.Key, timeout: o.Timeout},
		tracer:   verify.NewTracer(o.Policy, o.Service)}, nil
}

// Models returns the names that probes ask for. If there are none, they name no model.
func (p *Prober) Models(ctx context.Context) ([]string, error) {
	if len(p.options.Models) > 0 {
		return p.options.Models, nil
	}
	return p.endpoint.listModels(ctx, p.options.APIs[0])
}

// Send sends one probe, and returns once its answer is on disk. It fails only if that cannot be kept. While
// [MaxOpen] probes await the log, it sends none.
func (p *Prober) Send(ctx context.Context) error {
	if _, open := p.ledger.standing(); open >= MaxOpen {
		return nil
	}
	models, _ := p.Models(ctx) // If the provider is down, the probe will count that.
	talk := p.customer.next(models)
	request, err := p.customer.body(talk)
	if err != nil || ctx.Err() != nil {
		return err
	}
	now := time.Now().UTC()
	r := &record{Format: recordFormat, ID: now.Format("20060102T150405.000Z-") + strings.ToLower(crand.Text()[:10]), Sent: now,
		URL: p.options.URL.JoinPath(talk.api.Path).String(), API: talk.api.Name, Stage: asking, Request: request}
	// It counts from here on. Otherwise a kill would drop slow answers more often than quick ones.
	if err := p.ledger.write(r); err != nil {
		return err
	}
	a := p.endpoint.ask(ctx, http.MethodPost, talk.api.Path, sdkHeader(talk.api, p.options.Key, talk.stream), request)
	if a.Broken != "" && ctx.Err() != nil {
		r.Stage = interrupted
	} else {
		p.judge(ctx, r, talk.api, a)
		p.customer.resume(talk, r.Answer.Body)
	}
	if err := p.ledger.write(r); err != nil {
		p.ledger.note(r) // What was seen still counts.
		return err
	}
	return nil
}

// judge decides all that needs no log.
func (p *Prober) judge(ctx context.Context, r *record, api *chat.API, a answer) {
	r.Answered, r.Answer = time.Now().UTC(), a
	receipt, content, err := receiptOf(api, r.Request, a)
	if r.Output = hasOutput; err != nil || !wasReleased(receipt) {
		r.Output = outputOf(api, r.Request, withoutReceipt(a, content))
	}
	p.endpoint.redact(&r.Answer)
	if err != nil {
		r.lacksReceipt(err)
		return
	}
	r.Stage, r.Receipt, r.Outcome = following, receipt.Marshal(), receipt.Record.Outcome
	r.Since, _ = p.ledger.standing()
	if p.options.Screen != nil {
		r.Screening = p.options.Screen.Compare(ctx, receipt, content)
	}
}

// withoutReceipt keeps a stream's receipt line from making a short refusal look long.
func withoutReceipt(a answer, content map[string][]byte) answer {
	if released, ok := content[entry.PartResponse]; ok {
		a.Body = released
	}
	return a
}

// Look reads the log once for all open receipts. A log that cannot be read changes nothing but the summary's
// LogProblem, so an error is about the folder. Only one goroutine may call it.
func (p *Prober) Look(ctx context.Context) error {
	totals, open := p.ledger.snapshot()
	var traces []*verify.Trace
	earlier := p.traces
	p.traces = map[string]*verify.Trace{}
	for _, r := range open {
		if r.Stage != following {
			continue
		}
		t := earlier[r.ID]
		if t == nil {
			receipt, err := entry.ParseReceipt(r.Receipt)
			if err != nil {
				return fmt.Errorf("%s is damaged; move it away: %w", p.ledger.path(openDir, r.ID+".json"), err)
			}
			t = &verify.Trace{Receipt: receipt}
		}
		p.traces[r.ID], traces = t, append(traces, t)
	}
	if len(traces) == 0 {
		p.logProblem.Store(nil)
		return p.ledger.settle(totals.Clock)
	}
	witnessed, problem := p.tracer.Follow(ctx, traces)
	now, isRead := totals.Clock, problem == nil
	if isRead {
		now = now.at(witnessed, p.options.Policy.Grace)
	}
	var errs []error
	for _, r := range open {
		t := p.traces[r.ID]
		if t == nil {
			continue
		}
		next := *r
		switch {
		case next.conclude(t):
		case !errors.Is(t.Err, verify.ErrPending):
			problem = cmp.Or(problem, t.Err)
		case isRead:
			p.wait(&next, t, now)
		}
		if next.Stage != r.Stage || next.Code != r.Code {
			errs = append(errs, p.update(&next, t))
		}
	}
	p.noteProblem(ctx, problem)
	return errors.Join(append(errs, p.ledger.settle(now))...)
}

// wait judges a receipt that the log has no record of.
func (p *Prober) wait(r *record, t *verify.Trace, now clock) {
	grace := p.options.Policy.Grace
	switch waited := now.since(r.Since, grace); {
	case waited > grace && r.Code == "":
		r.overdue(t, grace)
	case waited > grace+followedFor:
		r.Stage = ended
	}
}

// update reads the bodies back only for a change that has evidence.
func (p *Prober) update(r *record, t *verify.Trace) error {
	if r.Logged && r.Code == "" && !r.Late {
		p.ledger.note(r)
		return nil
	}
	whole, err := p.ledger.read(r.ID)
	if err != nil {
		return err
	}
	r.Request, r.Answer = whole.Request, whole.Answer
	if t.Proof != nil {
		if r.Proof, err = t.Proof.Marshal(); err != nil {
			return err
		}
	}
	return p.ledger.write(r)
}

func (p *Prober) noteProblem(ctx context.Context, problem error) {
	if problem == nil {
		p.logProblem.Store(nil)
	} else if ctx.Err() == nil {
		p.logProblem.Store(new(problem.Error()))
	}
}

// Summary returns what all probes in the folder show, with a bound that may be looked at any time.
func (p *Prober) Summary() Summary { return p.summary(Anytime) }

func (p *Prober) summary(method Method) Summary {
	s := summarize(p.ledger.counts(), method)
	if problem := p.logProblem.Load(); problem != nil {
		s.LogProblem = *problem
	}
	return s
}
