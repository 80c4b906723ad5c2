package demo

import (
	"errors"
	"fmt"
	"os"

	"github.com/rollcall-log/rollcall/guard"
	"github.com/rollcall-log/rollcall/internal/canned"
	"github.com/rollcall-log/rollcall/internal/local"
	"github.com/rollcall-log/rollcall/internal/manifest"
	"github.com/rollcall-log/rollcall/monitor/audit"
)

const (
	modelFolder   = "demo-model"
	modelWeights  = modelFolder + "/weights"
	modelManifest = modelFolder + "/model.sig"

	// The two are of one length, so that only their hashes differ.
	declaredWeights = "the weights that were approved"
	cheaperWeights  = "the weights of a cheaper model"
)

func swapModel(s *stage) error {
	m, err := s.writeModel()
	if err != nil {
		return err
	}
	d := deployment(64, honestDrain)
	d.More = map[string]any{"model": map[string]string{"name": canned.Model, "files": modelFolder, "manifest": modelManifest}}
	g, err := s.open(d, local.Host{})
	if err != nil {
		return err
	}
	s.say("The approved declaration names the model's digest, %s. The guard hashes the files, enrols, and serves %d requests.", m.Digest().Short(), s.requests)
	if err := g.Stop(); err != nil {
		return err
	}

	if err := os.WriteFile(s.Path(modelWeights), []byte(cheaperWeights), 0o644); err != nil {
		return err
	}
	// The configuration is as it was, so this is the same declaration.
	declared, err := s.Declare(s.ctx, d)
	if err != nil {
		return err
	}
	if _, err = s.enrol(declared, local.Host{}); !errors.Is(err, guard.ErrModelMismatch) {
		return errors.Join(errors.New("a guard did not refuse swapped weights"), err)
	}
	s.say("The host swaps the weights and restarts the guard, which refuses to enrol and serves nothing: %v.", err)
	s.say("This demo's model is asserted: the guard checks the files, but not that the server uses them. For that it starts the server itself, as a measured model.")
	s.expect = func(r *audit.Report) error {
		if n := len(r.Services[0].Instances); n != 1 || r.Records != s.requests {
			return fmt.Errorf("the audit knows %d instances, not 1, or its %d records are not of the %d requests", n, r.Records, s.requests)
		}
		return nil
	}
	return s.settle(nil)
}

// writeModel makes files that stand for a model's, and their manifest.
func (s *stage) writeModel() (*manifest.Manifest, error) {
	if err := os.Mkdir(s.Path(modelFolder), 0o755); err != nil {
		return nil, err
	}
	if err := os.WriteFile(s.Path(modelWeights), []byte(declaredWeights), 0o644); err != nil {
		return nil, err
	}
	m, err := manifest.Make(s.ctx, s.Path(modelFolder), manifest.Options{})
	if err != nil {
		return nil, err
	}
	text, err := m.Marshal()
	if err != nil {
		return nil, err
	}
	return m, os.WriteFile(s.Path(modelManifest), text, 0o644)
}
