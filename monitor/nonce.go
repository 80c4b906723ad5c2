package monitor

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/ingest/client"
	"github.com/rollcall-log/rollcall/log"
	"github.com/rollcall-log/rollcall/policy"
)

// ErrNotVerifier means that the policy would not count a nonce by this key.
var ErrNotVerifier = errors.New(`the policy does not list this key under "verifiers", or not at this point of the log, so its audits would ignore the nonce`)

// PublishNonce calls the roll once. It returns the nonce's log index, which names its epoch, and the time of the
// checkpoint inside it, once it has verified that the nonce is in the log.
func PublishNonce(ctx context.Context, p *policy.Policy, key ed25519.PrivateKey, source log.Source, ingest *client.Client) (epoch uint64, at time.Time, err error) {
	signed, err := log.ReadCheckpoint(ctx, source)
	if err != nil {
		return 0, time.Time{}, err
	}
	c, err := p.Open(signed)
	if err != nil {
		return 0, time.Time{}, fmt.Errorf("the log's checkpoint fails the policy: %w", err)
	}
	if !p.HasVerifier(entry.PublicKeyOf(key), c.Size) {
		return 0, time.Time{}, ErrNotVerifier
	}
	nonce := &entry.Nonce{Checkpoint: signed}
	rand.Read(nonce.Random[:])
	e, err := entry.Sign(p.Origin, nonce, key)
	if err != nil {
		return 0, time.Time{}, err
	}
	inclusion, err := ingest.Publish(ctx, e.Leaf, p.Open)
	if err != nil {
		return 0, time.Time{}, err
	}
	return inclusion.Index, c.Time, nil
}
