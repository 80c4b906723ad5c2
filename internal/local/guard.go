package local

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"net"
	"path/filepath"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
	"google.golang.org/grpc"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/evidence/simulated"
	"github.com/rollcall-log/rollcall/guard"
	"github.com/rollcall-log/rollcall/internal/canned"
	"github.com/rollcall-log/rollcall/internal/durable"
	"github.com/rollcall-log/rollcall/internal/manifest"
)

// A Deployment is how the provider sets up a guard.
type Deployment struct {
	// Upstream is the model's base URL, or "" for the canned model.
	Upstream string
	// Model and Server, if set, replace it: the files of a model for the guard to measure, and their launcher.
	Model, Server                         string
	Spans                                 bool
	Deny                                  []string
	Window                                int
	Strict                                bool
	LongestRequest, AnswerInterval, Drain time.Duration
	// WaitForApproval makes the guard wait for the first verifier's.
	WaitForApproval bool
	// Agent is nil if the guard runs no tasks.
	Agent *Agent
	// More has any other keys of the guard's configuration. A nil value removes a key.
	More map[string]any
}

// Declared is a deployment whose declaration is in the log.
type Declared struct {
	*guard.Declared
	config *guard.Config
}

const (
	declarationLife = 90 * 24 * time.Hour
	manifestFile    = "model.manifest"
)

// Declare writes the guard's configuration file, and logs its declaration. If the last one still fits, it is kept.
func (s *System) Declare(ctx context.Context, d Deployment) (*Declared, error) {
	config, err := s.writeGuardConfig(ctx, d)
	if err != nil {
		return nil, err
	}
	serial := uint64(1)
	if last, err := guard.LoadDeclared(config.DeclarationFile); err == nil {
		body := last.Entry.Body.(*entry.Declaration)
		if config.Matches(last) == nil && time.Until(body.Expiry) > declarationLife/2 {
			return &Declared{last, config}, nil
		}
		serial = body.Serial + 1
	} else if !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	declared, err := config.Declare(s.provider.Private, serial, time.Now().Add(declarationLife))
	if err != nil {
		return nil, err
	}
	if _, err := s.Ingest.Publish(ctx, declared.Entry.Leaf, s.logPolicy.Open); err != nil {
		return nil, err
	}
	return &Declared{declared, config}, declared.Save(config.DeclarationFile)
}

func (s *System) writeGuardConfig(ctx context.Context, d Deployment) (*guard.Config, error) {
	model := canned.Model
	if d.Upstream != "" {
		model = "upstream"
	}
	config := map[string]any{
		"version": 1, "service": Service, "tee": "simulated", "ingest": s.IngestAddress,
		"log_policy": "log.policy", "enrolment_key": "keys/enrolment.key", "declaration": "guard.declaration",
		"upstream": cmp.Or(d.Upstream, s.ModelURL), "model": map[string]string{"name": model, "aliases": "*"},
		"safeguards": []any{map[string]any{"name": "deny-rules", "type": "rules", "action": "block", "deny": d.Deny}},
		"window":     d.Window, "strict": d.Strict,
		"longest_request": d.LongestRequest, "answer_interval": d.AnswerInterval, "drain": d.Drain,
	}
	if d.WaitForApproval {
		config["wait_for_approval"] = s.verifiers[0].VerifierKey
	}
	if d.Spans {
		config["streaming"] = "spans"
	}
	if d.Model != "" {
		measured, err := s.measuredModel(ctx, d)
		if err != nil {
			return nil, err
		}
		config["model"] = measured
		delete(config, "upstream")
	}
	if d.Agent != nil {
		block, err := s.agentBlock(d.Agent)
		if err != nil {
			return nil, err
		}
		config["agent"] = block
	}
	maps.Copy(config, d.More)
	maps.DeleteFunc(config, func(_ string, value any) bool { return value == nil })
	text, err := yaml.Marshal(config)
	if err != nil {
		return nil, err
	}
	if err := durable.WriteFile(s.Path("guard.yaml"), text, 0o644); err != nil {
		return nil, err
	}
	return guard.LoadConfig(s.Path("guard.yaml"))
}

// measuredModel writes the model's manifest, and returns its block of the configuration.
func (s *System) measuredModel(ctx context.Context, d Deployment) (map[string]string, error) {
	m, err := manifest.Make(ctx, d.Model, manifest.Options{})
	if err != nil {
		return nil, err
	}
	data, err := m.Marshal()
	if err != nil {
		return nil, err
	}
	files, filesErr := filepath.Abs(d.Model)
	server, serverErr := filepath.Abs(d.Server)
	block := map[string]string{"name": strings.TrimSuffix(filepath.Base(files), ".gguf"), "aliases": "*", "files": files, "manifest": manifestFile, "server": server}
	return block, errors.Join(filesErr, serverErr, durable.WriteFile(s.Path(manifestFile), data, 0o644))
}

// A Host is the machine under an enclave. The zero Host is honest.
type Host struct {
	// Listen is the address to use if it is free.
	Listen string
	// Admin, if set, is where the guard serves its health and metrics.
	Admin net.Listener
	// Network, if set, stands between the guard and the log.
	Network func(grpc.ClientConnInterface) grpc.ClientConnInterface
	// Entropy, if set, replaces the enclave's.
	Entropy io.Reader
	// Chip names the simulated TEE's, which TEE, if set, replaces.
	Chip [8]byte
	TEE  guard.TEE
	// GPUEvidence stands in for the declared helper.
	GPUEvidence func(helper string, nonce entry.Hash) ([]byte, error)
}

// A Guard is one running guard.
type Guard struct {
	URL string

	guard   *guard.Guard
	cancel  context.CancelFunc
	done    chan struct{}
	err     error // set before done is closed
	stopped bool
}

// StartGuard starts a guard. It answers 503 until [Guard.Enrolled] returns.
func (s *System) StartGuard(d *Declared, host Host) (*Guard, error) {
	env := guard.Environment{TEE: host.TEE, GPUEvidence: host.GPUEvidence, Ingest: s.conn, Admin: host.Admin, Entropy: host.Entropy, Logger: s.Logger}
	if env.TEE == nil {
		env.TEE = simulated.TEE{Measurement: Measurement, Chip: host.Chip}
	}
	if host.Network != nil {
		env.Ingest = host.Network(s.conn)
	}
	inner, err := guard.New(d.config, d.Declared, env)
	if err != nil {
		return nil, err
	}
	l, err := listen(host.Listen)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	g := &Guard{URL: "http://" + l.Addr().String(), guard: inner, cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(g.done)
		g.err = inner.Serve(ctx, l)
	}()
	s.guards = append(s.guards, g)
	return g, nil
}

// Enrolled waits until the guard serves.
func (g *Guard) Enrolled(ctx context.Context) error {
	select {
	case <-g.guard.Ready():
		return nil
	case <-g.done:
		return g.Stop()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Done is closed when the guard has stopped, for whatever reason.
func (g *Guard) Done() <-chan struct{} { return g.done }

// Stop asks the guard to drain, and waits for it.
func (g *Guard) Stop() error {
	g.stopped = true
	g.cancel()
	<-g.done
	return g.err
}
