package guard

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"sync/atomic"

	"github.com/rollcall-log/rollcall/guard/internal/modelserver"
	"github.com/rollcall-log/rollcall/internal/manifest"
)

// firstModelUser starts a range of ids that neither distributions nor systemd hand out. Each server gets its own,
// so that a model cannot answer in place of its safeguard.
const firstModelUser = 60600

// ErrModelMismatch means that a model's files are not those of its manifest. The guard then does not enrol.
var ErrModelMismatch = manifest.ErrMismatch

// A modelSet checks and runs the models of one guard. It starts once.
type modelSet struct {
	members []*modelMember
	failure chan error
	stopped atomic.Bool
}

type modelMember struct {
	*model
	server *modelserver.Server // nil unless measured
}

// newModelSet starts nothing. Equal blocks share a server, and so one copy in memory.
func newModelSet(models ...*model) *modelSet {
	s := &modelSet{failure: make(chan error, 1)}
	for _, m := range models {
		if s.member(m) != nil {
			continue
		}
		member := &modelMember{model: m}
		if m.launcher != "" {
			member.server = new(modelserver.Server)
		}
		s.members = append(s.members, member)
	}
	return s
}

func (s *modelSet) member(m *model) *modelMember {
	i := slices.IndexFunc(s.members, func(o *modelMember) bool {
		return o.component == m.component && o.declared == m.declared && o.files == m.files && o.launcher == m.launcher
	})
	if i < 0 {
		return nil
	}
	return s.members[i]
}

// transport leads to a measured model's server, whatever the host in an http URL. It is nil for an asserted model.
// Requests fail until start has returned.
func (s *modelSet) transport(m *model) http.RoundTripper {
	if m.launcher == "" {
		return nil
	}
	// A measured model that is not in the set panics here, rather than being looked for upstream.
	return s.member(m).server
}

// start checks every model's files, and then starts the servers and waits until they answer. The servers outlive
// ctx. If it fails, nothing is left running.
func (s *modelSet) start(ctx context.Context, helperFolder string, logger *slog.Logger) (err error) {
	defer func() {
		if err != nil {
			s.stop()
		}
	}()
	for _, m := range s.members {
		if err := m.check(ctx, logger); err != nil {
			return fmt.Errorf("the model %q: %w", m.component.Name, err)
		}
	}
	for i, m := range s.members {
		if m.server == nil {
			continue
		}
		if err := m.launch(ctx, helperFolder, firstModelUser+i, logger); err != nil {
			return fmt.Errorf("the model %q did not start: %w", m.component.Name, err)
		}
		go s.watch(m)
	}
	return nil
}

func (m *modelMember) check(ctx context.Context, logger *slog.Logger) (err error) {
	if m.files == "" {
		return nil
	}
	logger.Info("hashing a model's files", "model", m.component.Name, "files", len(m.manifest.Files))
	if m.server != nil {
		err = m.server.Load(ctx, m.manifest, m.files)
	} else {
		err = m.manifest.Check(ctx, m.files, nil)
	}
	switch {
	case errors.Is(err, ErrModelMismatch):
		return fmt.Errorf(`%w; restore the declared files, or run "rollcall manifest" and "rollcall declare" for these`, err)
	case err != nil:
		return fmt.Errorf(`its "files" cannot be checked: %w`, err)
	}
	return nil
}

func (m *modelMember) launch(ctx context.Context, helperFolder string, user int, logger *slog.Logger) (err error) {
	config := modelserver.Config{Name: m.component.Name}
	if m.confined {
		config.User = user
	}
	if config.Launcher, err = helperPath(helperFolder, m.launcher); err != nil {
		return err
	}
	logger.Info("starting a measured model", "model", m.component.Name, "digest", m.component.Digest, "server", m.declared.Server)
	return m.server.Start(ctx, config)
}

func (s *modelSet) watch(m *modelMember) {
	state := m.server.Wait()
	if s.stopped.Load() {
		return
	}
	select {
	case s.failure <- fmt.Errorf("the server of the model %q ended (%s); its output is withheld, since it may hold prompts", m.component.Name, state):
	default:
	}
}

// failed reports a server that ended by itself.
func (s *modelSet) failed() <-chan error { return s.failure }

// stop ends the servers. It may be called again, or without start, but not while start runs.
func (s *modelSet) stop() {
	if s.stopped.Swap(true) {
		return
	}
	for _, m := range s.members {
		if m.server != nil {
			m.server.Stop()
		}
	}
}
