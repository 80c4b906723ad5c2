package local

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/durable"
	"github.com/rollcall-log/rollcall/internal/userfile"
	"github.com/rollcall-log/rollcall/internal/yamlfile"
	"github.com/rollcall-log/rollcall/policy"
)

// Measurement is fixed, not the hash of this program, so that a folder outlives a rebuild.
var Measurement entry.Hash = sha256.Sum256([]byte("rollcall local guard"))

const policyTemplate = `# What a verifier of this local system trusts. Its evidence is SIMULATED.
# Each start updates the two addresses, and keeps your other changes.
version: 1
log:
  url: %s
  ingest: %s
  mirror: log # read when the URL cannot be reached
  policy: log.policy
grace: %v
logging_delay: %v
allow_simulated: true
verifiers:
  - %s
  - %s
rulings:
  - %s
services:
  - name: %s
    providers:
      - %s
    declarations: any
    measurements:
      - release: local
        platform: simulated
        digest: %v
`

var (
	urlLine          = regexp.MustCompile(`(?m)^( +url: )http://127\.0\.0\.1:\d+`)
	ingestLine       = regexp.MustCompile(`(?m)^( +ingest: )127\.0\.0\.1:\d+`)
	declarationsLine = regexp.MustCompile(`(?m)^( +declarations: ).*`)
	liveLines        = regexp.MustCompile(`(?m)^( +ingest:| +mirror:|# Each start).*\n`)
)

func (s *System) writePolicy() error {
	return s.editPolicy(func(text []byte) []byte {
		text = urlLine.ReplaceAll(text, []byte("${1}"+s.LogURL))
		return ingestLine.ReplaceAll(text, []byte("${1}"+s.IngestAddress))
	})
}

// ApproveOnly makes the policy accept this declaration and no other.
func (s *System) ApproveOnly(declaration entry.Hash) error {
	return s.editPolicy(func(text []byte) []byte {
		return declarationsLine.ReplaceAll(text, []byte("${1}["+declaration.String()+"]"))
	})
}

// Archive points the policy at the log's folder, for a system that will not start again.
func (s *System) Archive() error {
	if err := os.Remove(s.Path(markerFile)); err != nil {
		return err
	}
	return s.editPolicy(func(text []byte) []byte {
		return liveLines.ReplaceAll(urlLine.ReplaceAll(text, []byte("${1}log")), nil)
	})
}

func (s *System) editPolicy(edit func([]byte) []byte) error {
	path := s.Path("policy.yaml")
	text, err := userfile.ReadText(path, yamlfile.MaxSize)
	if errors.Is(err, fs.ErrNotExist) {
		text = fmt.Appendf(nil, policyTemplate, s.LogURL, s.IngestAddress, s.Grace, s.LoggingDelay,
			s.verifiers[0].VerifierKey, s.verifiers[1].VerifierKey, s.verifiers[0].VerifierKey, Service, s.provider.VerifierKey, Measurement)
	} else if err != nil {
		return err
	}
	if err := durable.WriteFile(path, edit(text), 0o644); err != nil {
		return err
	}
	if s.Policy, err = policy.Load(path); err != nil {
		return err
	}
	if !s.Policy.HasVerifier(entry.PublicKeyOf(s.verifiers[0].Private), 0) {
		return fmt.Errorf("%s does not trust this system's verifiers; move it away, or choose another folder", path)
	}
	return nil
}

// Rule signs a ruling as the first verifier, and returns its log index.
func (s *System) Rule(ctx context.Context, r *entry.Ruling) (uint64, error) {
	e, err := entry.Sign(origin, r, s.verifiers[0].Private)
	if err != nil {
		return 0, err
	}
	inclusion, err := s.Ingest.Publish(ctx, e.Leaf, s.logPolicy.Open)
	if err != nil {
		return 0, err
	}
	return inclusion.Index, nil
}
