// Package demo plays an honest provider and cheating ones against a real local system, and checks that the audit
// tells them apart. The cheats are a hostile host or log around parts that are not changed in any way.
package demo

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"time"

	"github.com/rollcall-log/rollcall/internal/local"
	"github.com/rollcall-log/rollcall/internal/probe"
	"github.com/rollcall-log/rollcall/internal/prompts"
	"github.com/rollcall-log/rollcall/internal/sandbox"
	"github.com/rollcall-log/rollcall/internal/serve"
	"github.com/rollcall-log/rollcall/log"
	"github.com/rollcall-log/rollcall/monitor"
	"github.com/rollcall-log/rollcall/monitor/audit"
	"github.com/rollcall-log/rollcall/policy"
)

const (
	grace     = 3 * time.Second
	timeLimit = 5 * time.Minute
)

// A Scenario is one story, and what the audit must make of it.
type Scenario struct {
	Name, Title string

	story   func(*stage) error
	verdict audit.Verdict
	codes   []audit.Code
}

// Scenarios lists them in the order of the tour.
var Scenarios = []Scenario{
	{"honest", "An honest provider", honest, audit.Complete, nil},
	{"drop-batch", "The provider hides one batch", dropBatch, audit.Unaccounted, []audit.Code{audit.Gap}},
	{"kill", "The provider holds batches back, then kills the guard", kill, audit.Unaccounted, []audit.Code{audit.Lost}},
	{"replay", "The provider replays a dead guard's batches", replay, audit.Unaccounted, []audit.Code{audit.Lost}},
	{"weaken", "The provider quietly removes a rule", weaken, audit.Violated, []audit.Code{audit.Unapproved}},
	{"swap-model", "The host swaps the model's weights", swapModel, audit.Complete, nil},
	{"clone", "The provider signs a second history with a stolen key", clone, audit.Violated, []audit.Code{audit.Equivocation}},
	{"fork", "The log signs a second history", fork, audit.Violated, []audit.Code{audit.SplitView}},
	{"hidden-guard", "The provider keeps an enclave out of the log", hiddenGuard, audit.Complete, nil},
	{"strip-receipt", "The host strips a receipt on its way to the user", stripReceipt, audit.Complete, nil},
	{"bypass", "A tenth of the traffic goes around the guard", bypass, audit.Complete, nil},
	{"upgrade", "An honest provider rolls out a new rule", upgrade, audit.Complete, nil},
	{"revoked-chip", "A chip turns out to be broken", revokedChip, audit.Violated, []audit.Code{audit.Unapproved}},
	{injectName, "A web page gives orders to an agent", inject, audit.Complete, nil},
}

// injectName is the one scenario that runs a local tool.
const injectName = "inject"

// A Result is how a scenario went.
type Result struct {
	Scenario string   `json:"scenario"`
	Title    string   `json:"title"`
	Story    []string `json:"story"`
	// AsExpected is false if the scenario did not show what it should, and then Problem says why.
	AsExpected bool   `json:"as_expected"`
	Problem    string `json:"problem,omitempty"`
	// Skipped says why this machine cannot play the scenario. Nothing was shown then, and there is no report.
	Skipped string `json:"skipped,omitempty"`
	// Requests is how many receipts the users hold, and LastRequest is when they got the last.
	Requests    uint64    `json:"requests"`
	LastRequest time.Time `json:"last_request,omitzero"`
	// Checkpoints are the files to give an audit with --checkpoint.
	Checkpoints []string `json:"checkpoints"`
	// Probes is set if the scenario sent any.
	Probes *probe.Summary `json:"probes,omitempty"`
	// Task is the file of an agent's task, with its proofs, if the scenario ran one.
	Task string `json:"task,omitempty"`
	// Report is the audit of the folder, with those checkpoints, after everything has stopped.
	*audit.Report
}

// A stage is one scenario in progress.
type stage struct {
	*local.System
	ctx     context.Context
	client  *http.Client
	traffic prompts.Traffic
	result  *Result

	requests  uint64
	last      *exchange
	elsewhere []*policy.Checkpoint
	// expect, if set, checks the report against what only the scenario knows.
	expect func(*audit.Report) error
}

// Play runs the scenario in an empty folder, which it leaves ready for an audit. Without traffic it uses its own.
func (sc Scenario) Play(ctx context.Context, dir string, traffic prompts.Traffic) (*Result, error) {
	return sc.play(ctx, local.Options{Dir: dir, Grace: grace, LoggingDelay: 400 * time.Millisecond}, traffic)
}

// PlayOn is like [Scenario.Play], with the log in empty shared storage, which takes longer to publish an entry.
func (sc Scenario) PlayOn(ctx context.Context, dir string, storage serve.Storage) (*Result, error) {
	return sc.play(ctx, local.Options{Dir: dir, Storage: storage, Grace: 10 * time.Second, LoggingDelay: 3 * time.Second}, nil)
}

func (sc Scenario) play(ctx context.Context, options local.Options, traffic prompts.Traffic) (*Result, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, timeLimit, fmt.Errorf("the scenario did not end within %v", timeLimit))
	defer cancel()
	r := &Result{Scenario: sc.Name, Title: sc.Title}
	if sc.Name == injectName {
		if err := sandbox.Trial(); errors.Is(err, sandbox.ErrUnsupported) {
			r.Skipped = err.Error()
			return r, nil
		}
		options.Grace += launchTime
	}
	options.Fresh, options.Epoch, options.Logger = true, 250*time.Millisecond, slog.New(slog.DiscardHandler)
	system, err := local.Start(ctx, options)
	if err != nil {
		return nil, err
	}
	if traffic == nil {
		traffic = builtInTraffic
	}
	s := &stage{System: system, ctx: ctx, client: &http.Client{Transport: &http.Transport{}}, traffic: traffic, result: r}
	err = sc.story(s)
	s.client.CloseIdleConnections()
	// Unlike a folder, shared storage is read through a front end.
	if err = errors.Join(err, system.Quiesce()); err == nil && s.Storage.Shared() {
		r.Report, err = s.audit(s.elsewhere...)
	}
	if err = errors.Join(err, system.Close(), system.Archive()); err != nil {
		return nil, fmt.Errorf("scenario %s: %w", sc.Name, err)
	}
	r.Requests = s.requests
	if r.Report == nil {
		if r.Report, err = s.audit(s.elsewhere...); err != nil {
			return nil, err
		}
	}
	if err := sc.check(s); err != nil {
		r.Problem = err.Error()
	}
	r.AsExpected = r.Problem == ""
	return r, nil
}

func (sc Scenario) check(s *stage) error {
	report := s.result.Report
	var codes []audit.Code
	for _, f := range report.Findings {
		codes = append(codes, f.Code)
	}
	switch {
	case report.Verdict != sc.verdict || !slices.Equal(codes, sc.codes):
		return fmt.Errorf("the audit should give %s with the findings %v, and gave %s with %v", sc.verdict, sc.codes, report.Verdict, codes)
	case report.Through == nil || !report.Through.After(s.result.LastRequest):
		return errors.New("the audit does not reach past the last request")
	case s.requests > report.Records+report.Services[0].UnapprovedRecords+report.Unaccounted:
		return fmt.Errorf("users hold %d receipts, more than the audit allows for", s.requests)
	case s.expect != nil:
		return s.expect(report)
	}
	return nil
}

func (s *stage) say(format string, args ...any) {
	s.result.Story = append(s.result.Story, fmt.Sprintf(format, args...))
}

func (s *stage) audit(elsewhere ...*policy.Checkpoint) (*audit.Report, error) {
	location := s.Path("log")
	if s.Storage.Shared() {
		location = s.LogURL
	}
	source, err := log.NewSource(location)
	if err != nil {
		return nil, err
	}
	return monitor.Audit(s.ctx, s.Policy, source, monitor.AuditOptions{Elsewhere: elsewhere})
}

// settle lets the verifiers call the roll until an epoch that opened after this moment is due. It calls
// meanwhile, if that is not nil, as it waits.
func (s *stage) settle(meanwhile func() error) error {
	since := time.Now()
	for {
		if meanwhile != nil {
			if err := meanwhile(); err != nil {
				return err
			}
		}
		if err := s.pause(2 * s.Epoch); err != nil {
			return err
		}
		if time.Since(since) < s.Grace {
			continue
		}
		if report, err := s.audit(); err != nil || (report.Through != nil && report.Through.After(since)) {
			return err
		}
	}
}
