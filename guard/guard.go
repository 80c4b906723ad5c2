// Package guard is the enclave side of Rollcall: a reverse proxy that runs the declared safeguards, gives each
// request a ticket, and gets each ticket's record into the log. docs/guard.md describes its behaviour.
//
// The guard trusts nothing that its host hands it. Listeners and connections are handed in, so that it can run
// where the only network is a relay.
package guard

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/guard/internal/proxy"
	"github.com/rollcall-log/rollcall/guard/internal/roll"
	"github.com/rollcall-log/rollcall/internal/secure"
	"github.com/rollcall-log/rollcall/internal/socket"
	"github.com/rollcall-log/rollcall/internal/spool"
	rollcallv1 "github.com/rollcall-log/rollcall/proto/rollcall/v1"
)

// A TEE is the trusted hardware that a guard runs in.
type TEE interface {
	// Platform names the format of the evidence.
	Platform() string
	// Attest returns evidence of the running code that carries userData. Calls may overlap.
	Attest(userData entry.Hash) ([]byte, error)
}

// Environment is what a guard needs from the place where it runs.
type Environment struct {
	TEE TEE
	// GPUEvidence is needed if the configuration names a GPU helper. See [GPUHelpers].
	GPUEvidence func(helper string, nonce entry.Hash) ([]byte, error)
	// Entropy seeds instance keys, and must be the enclave's own. It defaults to [rand.Reader].
	Entropy io.Reader
	// Ingest leads to the log.
	Ingest grpc.ClientConnInterface
	// Dial connects to HOST:PORT or vsock:CID:PORT, for the model and the safeguards. It defaults to the machine's
	// own network.
	Dial func(ctx context.Context, address string) (net.Conn, error)
	// Helpers is the folder of the programs that a configuration may name. It must be part of the measured image.
	Helpers string
	// Admin, if not nil, is where to serve liveness, readiness and metrics.
	Admin net.Listener
	// Spool is used if the configuration names one. It defaults to that folder, unless the configuration came in a
	// bundle.
	Spool Spool
	// Logger defaults to [slog.Default]. It never sees prompts, replies, salts or keys.
	Logger *slog.Logger
}

// A Guard serves once.
type Guard struct {
	config   *Config
	env      Environment
	declared *entry.Declaration
	roll     *roll.Roll
	link     *link
	handler  *handler
	metrics  *metrics
	// identity is nil without TLS, and spooler without a spool.
	identity *identity
	spooler  *spooler
	draining atomic.Bool
}

// New returns a guard that will enrol under d. It fails unless config matches d, and if it has local tools that this
// kernel cannot confine; see [Init].
func New(config *Config, d *Declared, env Environment) (*Guard, error) {
	if err := config.Matches(d); err != nil {
		return nil, err
	}
	if err := env.complete(config); err != nil {
		return nil, err
	}
	declaration, m := d.Entry.Body.(*entry.Declaration), newMetrics()
	r, err := roll.New(roll.Config{Declaration: d.Entry, EnrolmentKey: config.enrolmentKey.Private, TEE: env.TEE,
		Attachments: config.attachments(env, env.Logger), Go: func(f func()) { go f() }, Entropy: env.Entropy, Logger: env.Logger,
		OnRecord:   func(outcome entry.Outcome) { m.outcomes.WithLabelValues(outcome.String()).Inc() },
		OnVerified: func(since time.Time) { m.loggingDelay.Observe(time.Since(since).Seconds()) }})
	if err != nil {
		return nil, err
	}
	g := &Guard{config: config, env: env, declared: declaration, roll: r, metrics: m,
		link: &link{roll: r, declaration: d.Entry.ID, client: rollcallv1.NewIngestServiceClient(env.Ingest), warner: &warner{logger: env.Logger},
			changed: func() {}, queue: map[uint64][]byte{}, queued: make(chan struct{}, 1)}}
	if config.tls != nil {
		if g.identity, err = newIdentity(config.tls, d.Entry.ID, env); err != nil {
			return nil, fmt.Errorf("make a TLS key: %w", err)
		}
	}
	if g.handler, err = config.newHandler(declaration, env, tickets{r, m}); err != nil {
		return nil, err
	}
	if config.spool != "" {
		w := &warner{logger: env.Logger}
		g.spooler = newSpooler(env.Spool, r.UnverifiedBatches, func(err error) {
			m.spoolErrors.Inc()
			w.warn("the spool failed; the guard goes on", err)
		})
		g.link.changed = func() { nudge(g.spooler.wake) }
	}
	m.watch(g)
	return g, nil
}

// complete fills in the defaults, and checks that nothing is missing for c.
func (env *Environment) complete(c *Config) error {
	switch {
	case c.gpuHelper != "" && env.GPUEvidence == nil:
		return errors.New("the configuration names a GPU helper, and the guard was given no way to run one")
	case c.spool != "" && env.Spool == nil && c.named.bundled:
		// The host would otherwise choose where the guard writes inside the enclave.
		return errors.New("the bundle's configuration names a spool, and the guard was given no way to the host's folder")
	}
	env.Logger = cmp.Or(env.Logger, slog.Default())
	if env.Entropy == nil {
		env.Entropy = rand.Reader
	}
	if env.Dial == nil {
		env.Dial = socket.System().Dial
	}
	if env.Spool == nil {
		env.Spool = spool.Folder(c.spool)
	}
	return nil
}

// tickets hands out the roll's own tickets, with all their methods.
type tickets struct {
	*roll.Roll
	metrics *metrics
}

func (t tickets) Admit() (proxy.Ticket, error) { return t.AdmitAs(entry.Inference) }

func (t tickets) AdmitAs(kind entry.Kind) (*roll.Ticket, error) {
	ticket, err := t.Roll.AdmitAs(kind)
	if err != nil {
		t.metrics.refusals.WithLabelValues(refusalLabels[err]).Inc()
		return nil, err
	}
	return ticket, nil
}

// Ready is closed once the guard has verified its enrolment under a head. Until then it answers 503.
func (g *Guard) Ready() <-chan struct{} { return g.roll.Ready() }

// Serve checks and starts the models, enrols, and serves until ctx ends, a model's server does, or the guard can no
// longer enrol. It then drains: readiness drops, and after the drain delay nothing more is admitted. Open requests
// get half of the drain time before they are aborted, and the log gets the rest to take the final batch. It closes
// l, and the admin listener.
func (g *Guard) Serve(ctx context.Context, l net.Listener) error {
	var wg sync.WaitGroup
	defer wg.Wait()
	defer g.handler.close()
	public, serveErr := g.publicServer(), make(chan error, 2)
	if g.env.Admin != nil {
		admin := g.adminServer()
		wg.Go(func() { serveErr <- admin.Serve(secure.Wrap(g.env.Admin, g.config.adminTLS)) })
		defer admin.Close()
	}
	if g.identity != nil {
		l = g.identity.listen(l)
	}
	wg.Go(func() { serveErr <- public.Serve(l) })
	defer public.Close()

	// Both listeners answer from here on, and nothing enrols before the link runs.
	models := g.handler.models
	defer models.stop()
	if err := models.start(ctx, g.env.Helpers, g.env.Logger); err != nil {
		if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
			return nil // Stopped with nothing to drain.
		}
		return err
	}
	if g.spooler != nil {
		defer g.spooler.start()()
	}
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	wg.Go(func() { g.link.run(running) })
	wg.Go(func() { watchWindow(running, g.declared.Window, g.roll.PeakDemand, g.env.Logger) })

	var err error
	select {
	case <-ctx.Done():
		g.turnTrafficAway()
	case <-g.roll.Done():
	case err = <-serveErr:
	case err = <-models.failed():
	}
	return errors.Join(err, g.shutDown(running, public), g.roll.Err())
}
