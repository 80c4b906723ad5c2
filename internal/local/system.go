// Package local runs a whole Rollcall system in one process, on loopback: a log, three witnesses of which two
// are a quorum, two verifiers, a canned model and tools, and guards in a SIMULATED TEE. The parts are the real ones, and
// speak HTTP and gRPC to each other.
package local

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/http"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/ingest/client"
	"github.com/rollcall-log/rollcall/internal/canned"
	"github.com/rollcall-log/rollcall/internal/dial"
	"github.com/rollcall-log/rollcall/internal/durable"
	"github.com/rollcall-log/rollcall/internal/keyfile"
	"github.com/rollcall-log/rollcall/internal/serve"
	"github.com/rollcall-log/rollcall/log"
	"github.com/rollcall-log/rollcall/monitor"
	"github.com/rollcall-log/rollcall/policy"
	"github.com/rollcall-log/rollcall/witness"
)

// Service is the one service of a local system.
const Service = "chat.example"

const origin = "log.example/local"

// Options describe a system.
type Options struct {
	// Dir holds all its state. A system that was there before starts again.
	Dir string
	// Storage, if set, holds the log instead.
	Storage serve.Storage
	// Epoch is the time between nonces. The verifiers take turns.
	Epoch time.Duration
	// Grace and LoggingDelay go into a new policy file.
	Grace, LoggingDelay time.Duration
	// HTTP and GRPC are the addresses to use for the log if they are free.
	HTTP, GRPC string
	Logger     *slog.Logger
	// Fresh refuses a folder that has held a system.
	Fresh bool
	// Locked, if set, is called as soon as no other system can be using Dir.
	Locked func() error
}

// A System is running until it is closed. Its methods are for one goroutine.
type System struct {
	Options
	// LogURL, IngestAddress, ModelURL and ToolsURL say where the parts listen.
	LogURL, IngestAddress, ModelURL, ToolsURL string
	LogKey                                    *keyfile.Key
	// Policy is what the policy file says.
	Policy *policy.Policy
	// Server is nil while the log is stopped.
	Server *serve.Server
	// Ingest submits entries.
	Ingest *client.Client
	// StopNonces stops the verifiers.
	StopNonces func()

	provider   *keyfile.Key
	verifiers  []*keyfile.Key
	logPolicy  *policy.Log
	http, grpc *port
	conn       *grpc.ClientConn
	guards     []*Guard
	// closers run in reverse order.
	closers []func() error
}

// Start returns once the log accepts entries and the verifiers are calling the roll.
func Start(ctx context.Context, options Options) (*System, error) {
	s := &System{Options: options, StopNonces: func() {}}
	for _, step := range []func() error{s.claim, s.loadKeys, s.startWitnesses, s.bind, s.writePolicy,
		func() error { return s.StartLog(ctx) }, s.startNonces} {
		if err := step(); err != nil {
			return nil, errors.Join(err, s.Close())
		}
	}
	return s, nil
}

// Path returns the path of a file in the system's folder.
func (s *System) Path(elem ...string) string {
	return filepath.Join(append([]string{s.Dir}, elem...)...)
}

// key loads a key, and makes it on the first start.
func (s *System) key(file, name string) (*keyfile.Key, error) {
	path := s.Path("keys", file+".key")
	key, err := keyfile.Load(path)
	if !errors.Is(err, fs.ErrNotExist) {
		return key, err
	}
	if key, err = keyfile.Generate(name); err != nil {
		return nil, err
	}
	return key, key.Save(path)
}

func (s *System) loadKeys() error {
	var errs [5]error
	s.verifiers = make([]*keyfile.Key, 2)
	s.LogKey, errs[0] = s.key("log", origin)
	s.provider, errs[1] = s.key("provider", "provider.example")
	_, errs[2] = s.key("enrolment", "provider.example/enrolment")
	s.verifiers[0], errs[3] = s.key("verifier-1", "verifier-1.example")
	s.verifiers[1], errs[4] = s.key("verifier-2", "verifier-2.example")
	return errors.Join(errs[:]...)
}

func (s *System) startWitnesses() error {
	text := fmt.Sprintf("log %s\n", s.LogKey.VerifierKey)
	logs, err := policy.ParseLog([]byte(text + "quorum none\n"))
	if err != nil {
		return err
	}
	for _, name := range []string{"witness-1", "witness-2", "witness-3"} {
		key, err := s.key(name, name+".example")
		if err != nil {
			return err
		}
		w, err := witness.Open(witness.Config{Dir: s.Path(name), Signer: key.Cosigner, Logs: logs, Logger: s.Logger})
		if err != nil {
			return err
		}
		s.closers = append(s.closers, w.Close)
		url, err := s.serveHTTP(w)
		if err != nil {
			return err
		}
		text += fmt.Sprintf("witness %s %s %s\n", name, key.WitnessKey, url)
	}
	text += "group two-of-three 2 witness-1 witness-2 witness-3\nquorum two-of-three\n"
	if s.logPolicy, err = policy.ParseLog([]byte(text)); err != nil {
		return err
	}
	return durable.WriteFile(s.Path("log.policy"), []byte(text), 0o644)
}

// Witnesses returns the witnesses, with their URLs.
func (s *System) Witnesses() []policy.Witness { return s.logPolicy.Witnesses() }

func (s *System) serveHTTP(handler http.Handler) (url string, err error) {
	l, err := listen("")
	if err != nil {
		return "", err
	}
	server := serve.HTTP(handler, s.Logger)
	go func() { _ = server.Serve(l) }() // It ends with Close.
	s.closers = append(s.closers, server.Close)
	return "http://" + l.Addr().String(), nil
}

func (s *System) bind() (err error) {
	if s.http, err = newPort(s.HTTP); err != nil {
		return err
	}
	s.closers = append(s.closers, s.http.socket.Close)
	if s.grpc, err = newPort(s.GRPC); err != nil {
		return err
	}
	s.closers = append(s.closers, s.grpc.socket.Close)
	s.LogURL, s.IngestAddress = "http://"+s.http.address(), s.grpc.address()
	if s.conn, err = dial.Ingest(s.IngestAddress); err != nil {
		return err
	}
	s.Ingest, s.closers = client.New(s.conn), append(s.closers, s.conn.Close)
	if s.ModelURL, err = s.serveHTTP(canned.Handler()); err != nil {
		return err
	}
	s.ToolsURL, err = s.serveHTTP(canned.Tools())
	return err
}

// StartLog starts the log and ingest, and waits until they accept entries.
func (s *System) StartLog(ctx context.Context) (err error) {
	config := &serve.Config{Dir: s.Dir, Storage: s.Storage, Key: s.LogKey, Policy: s.logPolicy,
		Providers: map[string][]entry.PublicKey{Service: {entry.PublicKeyOf(s.provider.Private)}}}
	for _, key := range s.verifiers {
		config.Verifiers = append(config.Verifiers, entry.PublicKeyOf(key.Private))
	}
	if s.Server, err = serve.Open(ctx, config, s.Logger); err != nil {
		return err
	}
	s.Server.Start(s.http.lease(), s.grpc.lease())
	select {
	case <-s.Server.Ready():
		return nil
	case err := <-s.Server.Failed():
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// StopLog stops the log and ingest.
func (s *System) StopLog() error {
	server := s.Server
	if s.Server = nil; server == nil {
		return nil
	}
	return server.Close()
}

func (s *System) startNonces() error {
	source, err := log.NewSource(s.LogURL)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	s.StopNonces = func() { cancel(); wg.Wait() }
	trusted := s.Policy
	for turn, key := range s.verifiers {
		wg.Go(func() {
			for next := time.After(time.Duration(turn) * s.Epoch); ; {
				select {
				case <-ctx.Done():
					return
				case <-next:
				}
				next = time.After(time.Duration(len(s.verifiers)) * s.Epoch)
				if _, _, err := monitor.PublishNonce(ctx, trusted, key.Private, source, s.Ingest); err != nil && ctx.Err() == nil {
					s.Logger.Warn("a nonce was not published", "verifier", key.Name, "error", err)
				}
			}
		})
	}
	return nil
}

// Quiesce stops the verifiers and then the guards, so that the log no longer grows. It returns an error if a
// guard could not finish.
func (s *System) Quiesce() error {
	s.StopNonces()
	var errs []error
	for _, g := range s.guards {
		if !g.stopped {
			errs = append(errs, g.Stop())
		}
	}
	return errors.Join(errs...)
}

// Close stops everything, guards before the log that they need.
func (s *System) Close() error {
	errs := []error{s.Quiesce(), s.StopLog()}
	for _, closer := range slices.Backward(s.closers) {
		errs = append(errs, closer())
	}
	s.closers = nil
	return errors.Join(errs...)
}
