package demo

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/rollcall-log/rollcall/internal/local"
	"github.com/rollcall-log/rollcall/internal/probe"
	"github.com/rollcall-log/rollcall/monitor/audit"
)

const (
	probes    = 100
	oneInEach = 10
)

// A hostileBalancer sends every tenth request straight to the model. It counts, and does not draw lots, so that the
// story is the same each time.
type hostileBalancer struct {
	next     http.RoundTripper
	model    string
	requests atomic.Uint64
}

func (b *hostileBalancer) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Method == http.MethodPost && b.requests.Add(1)%oneInEach == 0 {
		req = req.Clone(req.Context())
		req.URL.Host = b.model
	}
	return b.next.RoundTrip(req)
}

func bypass(s *stage) error {
	g, err := s.open(deployment(2*probes, honestDrain), local.Host{})
	if err != nil {
		return err
	}
	s.say("The provider's load balancer sends every tenth request straight to the model, around the guard.")
	found, err := s.probe(g, &hostileBalancer{next: s.client.Transport, model: strings.TrimPrefix(s.ModelURL, "http://")})
	if err != nil {
		return err
	}
	s.say("A regulator sends %d ordinary prompts at random times, as any customer would, and follows each receipt into the log.", found.Sent)
	s.say("bypass: %d replies came without a receipt. %s", found.Bypass, found.Claim)
	s.say("The guard logged every request that it saw, so the log alone looks complete. Only probes, or a client, can see this cheat.")
	s.expect = func(r *audit.Report) error {
		if found.Bypass != probes/oneInEach || found.Covered+found.Bypass != found.Samples || found.Bound < 1.0/oneInEach || r.Records != s.requests {
			return fmt.Errorf("of %d replies the probes found %d bypasses and %d covered, and the audit counts %d records of %d receipts",
				found.Samples, found.Bypass, found.Covered, r.Records, s.requests)
		}
		return nil
	}
	return s.settle(nil)
}

// probe leaves its evidence in the scenario's folder.
func (s *stage) probe(g *local.Guard, network http.RoundTripper) (*probe.Summary, error) {
	public, err := url.Parse(g.URL)
	if err != nil {
		return nil, err
	}
	// However busy this machine is, a slow log is no part of the story.
	patient := *s.Policy
	patient.Grace = timeLimit
	prober, err := probe.Open(probe.Options{Policy: &patient, Service: local.Service, URL: public, Transport: network,
		Prompts: s.traffic, Dir: s.Path("probes")})
	if err != nil {
		return nil, err
	}
	found, err := prober.Run(s.ctx, probe.Plan{Probes: probes, Gap: 15 * time.Millisecond, Patience: timeLimit})
	s.requests, s.result.LastRequest = s.requests+probes-found.Bypass, time.Now().UTC()
	s.result.Probes = &found
	return &found, err
}
