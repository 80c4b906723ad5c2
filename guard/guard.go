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
	"net/http"
	"sync"
	"time"

	"google.golang.org/grpc"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/guard/internal/proxy"
	"github.com/rollcall-log/rollcall/guard/internal/roll"
	"github.com/rollcall-log/rollcall/internal/socket"
	rollcallv1 "github.com/rollcall-log/rollcall/proto/rollcall/v1"
)

// A TEE is the trusted hardware that a guard runs in.
type TEE interface {
	// Platform names the format of the evidence.
	Platform() string
	// Attest returns evidence of the running code that carries userData.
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
	// Logger defaults to [slog.Default]. It never sees prompts, replies, salts or keys.
	Logger *slog.Logger
}

// ErrUndrained means that the guard stopped before the log had everything that it signed or admitted.
var ErrUndrained = errors.New("the drain time ended before the log had everything")

// A Guard serves once.
type Guard struct {
	roll   *roll.Roll
	link   *link
	server *http.Server
	drain  time.Duration
}

// New returns a guard that will enrol under d. It fails unless config matches d.
func New(config *Config, d *Declared, env Environment) (*Guard, error) {
	if err := config.Matches(d); err != nil {
		return nil, err
	}
	if config.gpuHelper != "" && env.GPUEvidence == nil {
		return nil, errors.New("the configuration names a GPU helper, and the guard was given no way to run one")
	}
	logger := cmp.Or(env.Logger, slog.Default())
	if env.Entropy == nil {
		env.Entropy = rand.Reader
	}
	if env.Dial == nil {
		env.Dial = socket.System().Dial
	}
	r, err := roll.New(roll.Config{Declaration: d.Entry, EnrolmentKey: config.enrolmentKey.Private, TEE: env.TEE,
		Attachments: config.attachments(env, logger), Go: func(f func()) { go f() }, Entropy: env.Entropy, Logger: logger})
	if err != nil {
		return nil, err
	}
	handler, err := config.newHandler(d.Entry.Body.(*entry.Declaration), env, tickets{r}, logger)
	if err != nil {
		return nil, err
	}
	return &Guard{
		roll:  r,
		link:  &link{roll: r, declaration: d.Entry.ID, client: rollcallv1.NewIngestServiceClient(env.Ingest), logger: logger},
		drain: config.drain,
		server: &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute,
			MaxHeaderBytes: 64 << 10, ErrorLog: slog.NewLogLogger(logger.Handler(), slog.LevelWarn)},
	}, nil
}

// tickets hands out the roll's own tickets, with all their methods.
type tickets struct{ *roll.Roll }

func (t tickets) Admit() (proxy.Ticket, error) {
	ticket, err := t.Roll.Admit()
	if err != nil {
		return nil, err
	}
	return ticket, nil
}

// Ready is closed once the guard has verified its enrolment under a head. Until then it answers 503.
func (g *Guard) Ready() <-chan struct{} { return g.roll.Ready() }

// Serve enrols and serves until ctx ends or the guard can no longer enrol. It then drains: open requests get half
// of the drain time before they are aborted, and the log gets the rest to take the final batch. It closes l.
func (g *Guard) Serve(ctx context.Context, l net.Listener) error {
	var wg sync.WaitGroup
	defer wg.Wait()
	linkCtx, cutLink := context.WithCancel(context.WithoutCancel(ctx))
	defer cutLink()
	wg.Go(func() { g.link.run(linkCtx) })
	serveErr := make(chan error, 1)
	wg.Go(func() { serveErr <- g.server.Serve(l) })
	defer g.server.Close()

	var err error
	select {
	case <-ctx.Done():
	case <-g.roll.Done():
	case err = <-serveErr:
	}
	return errors.Join(err, g.shutDown(context.WithoutCancel(ctx)), g.roll.Err())
}

func (g *Guard) shutDown(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, g.drain)
	defer cancel()
	g.roll.Close()
	defer time.AfterFunc(g.drain/2, g.roll.Abort).Stop()
	select {
	case <-g.roll.Done():
		// Responses may still be on their way out. Whoever is too slow for the drain time is cut off.
		_ = g.server.Shutdown(ctx)
		return nil
	case <-ctx.Done():
		tickets, entries := g.roll.Unlogged()
		return fmt.Errorf("%w: %d requests and %d signed entries are not verified under a head, so an audit may find this guard lost",
			ErrUndrained, tickets, entries)
	}
}
