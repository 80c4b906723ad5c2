package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/rollcall-log/rollcall/policy"
)

// The defaults of [TransportOptions].
const (
	DefaultLogTimeout = 30 * time.Second
	DefaultMaxLogAge  = 10 * time.Minute
)

// TransportOptions are the arguments of [NewTransport]. Policy and Dir are required.
type TransportOptions struct {
	// Policy must say where the log is.
	Policy *policy.Policy
	// Service is the one whose guards are accepted. It may be empty if the policy names only one.
	Service string
	// Dir keeps each proof as ID.json, by its Rollcall-Id, and the receipts that have none yet. It is made if need be.
	Dir string
	// Base reaches the provider. It defaults to [http.DefaultTransport].
	Base http.RoundTripper

	// WaitForLog holds each response, streams too, until its record is in the log.
	WaitForLog bool
	// HoldStreams holds a stream until its receipt is checked, even if the guard releases it in spans.
	HoldStreams bool
	// LogTimeout is the longest that a request waits for the log, at each step that needs it.
	LogTimeout time.Duration
	// MaxLogAge is how long a revocation may go unseen. If the policy has rulers and the newest checkpoint that
	// could be read is older, requests are refused.
	MaxLogAge time.Duration

	// Logger is told of refusals and findings, never of content. It defaults to [slog.Default].
	Logger *slog.Logger
}

// A Transport is an [http.RoundTripper] that releases a model's response only if an approved guard attested it as
// the answer to that very request. In place of any other, it returns an error response in the API's own shape.
// docs/client.md describes it. It is safe for concurrent use.
type Transport struct {
	options TransportOptions
	log     *logView
	keeper  *keeper

	stop    context.CancelFunc
	running sync.WaitGroup
}

// NewTransport takes up the receipts that an earlier run left in the folder, and confirms receipts in the background
// until [Transport.Close]. It does not wait for the log.
func NewTransport(o TransportOptions) (*Transport, error) {
	t, err := newTransport(o, time.Now)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	t.stop = stop
	t.running.Go(func() { every(ctx, confirmInterval, func() { t.keeper.pass(ctx, false) }) })
	t.running.Go(func() { every(ctx, followInterval, func() { t.log.follow(ctx) }) })
	return t, nil
}

func newTransport(o TransportOptions, now func() time.Time) (*Transport, error) {
	switch p := o.Policy; {
	case p == nil || o.Dir == "":
		return nil, errors.New("a transport needs a policy, and a folder for its proofs")
	case p.URL == "":
		return nil, errors.New(`the policy does not say where the log is; add "url" under "log"`)
	case o.LogTimeout < 0 || o.MaxLogAge < 0:
		return nil, errors.New("a time limit cannot be negative")
	case o.Service == "" && len(p.Services) == 1:
		o.Service = p.Services[0].Name
	case p.Service(o.Service) == nil:
		return nil, fmt.Errorf("name one of the policy's %d services, so that no other can answer in its place", len(p.Services))
	}
	if o.Base == nil {
		o.Base = http.DefaultTransport
	}
	o.LogTimeout, o.MaxLogAge = cmp.Or(o.LogTimeout, DefaultLogTimeout), cmp.Or(o.MaxLogAge, DefaultMaxLogAge)
	o.Logger = cmp.Or(o.Logger, slog.Default())

	t := &Transport{options: o, stop: func() {}}
	folder, err := openFolder(o.Dir, o.Policy.Origin)
	if err == nil {
		t.log, err = newLogView(o, folder, now)
	}
	if err == nil {
		t.keeper, err = newKeeper(t.log, folder, o.Logger, now)
	}
	if err != nil {
		return nil, err
	}
	return t, nil
}

// Confirm asks the log once for each receipt that has no proof yet, and returns what is left.
func (t *Transport) Confirm(ctx context.Context) Standing {
	t.keeper.pass(ctx, true)
	return t.keeper.standing()
}

// Close ends the work in the background. Receipts without a proof stay in the folder, for the next run.
func (t *Transport) Close() {
	t.stop()
	t.running.Wait()
}
