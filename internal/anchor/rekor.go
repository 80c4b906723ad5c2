package anchor

import (
	"context"
	"crypto"
	"crypto/ed25519"
	"crypto/sha512"
	"crypto/x509"
	"encoding/base64"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"

	openapi "github.com/go-openapi/runtime/client"
	"github.com/sigstore/rekor/pkg/generated/client"
	"github.com/sigstore/rekor/pkg/generated/client/entries"
	"github.com/sigstore/rekor/pkg/generated/models"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/weburl"
)

const (
	// rekorTimeout covers the wait for Rekor to integrate the entry.
	rekorTimeout = time.Minute
	maxReplySize = 256 << 10
)

// ErrUnavailable means that Rekor gave no record: a network failure, a time-out, an error status or nonsense.
var ErrUnavailable = errors.New("no record came from Rekor")

// A Rekor is a client of one instance, which speaks version 1 of Rekor's API.
type Rekor struct {
	entries entries.ClientService
	keys    Keys
	signer  ed25519.PrivateKey
}

// NewRekor returns a client that contacts the given URL and no other. The signer signs its entries.
func NewRekor(address string, keys Keys, signer ed25519.PrivateKey) (*Rekor, error) {
	u, err := weburl.ParseBare(address)
	if err != nil {
		return nil, fmt.Errorf("the URL of Rekor must be like https://rekor.example: %w", err)
	}
	return &Rekor{entriesAt(u, &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true}), keys, signer}, nil
}

// entriesAt stands in for Rekor's ready-made client, which follows redirects, reads replies of any size, and retries.
func entriesAt(u *url.URL, network http.RoundTripper) entries.ClientService {
	transport := openapi.NewWithClient(u.Host, u.Path, []string{u.Scheme}, &http.Client{
		Transport:     boundedTransport{network},
		CheckRedirect: func(*http.Request, []*http.Request) error { return errRedirect },
	})
	transport.Debug = false // It follows the variable DEBUG otherwise.
	return client.New(transport, nil).Entries
}

var errRedirect = errors.New("it redirects to this address; give Rekor's own URL")

type boundedTransport struct{ http.RoundTripper }

func (t boundedTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := t.RoundTripper.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	// Rekor's client would say only that it cannot decode a proxy's page.
	if resp.StatusCode >= http.StatusBadRequest && !strings.Contains(resp.Header.Get("Content-Type"), "json") {
		resp.Body.Close()
		return nil, fmt.Errorf("status %d, and not from Rekor's API; check the URL, and that Rekor runs", resp.StatusCode)
	}
	resp.Body = http.MaxBytesReader(nil, resp.Body, maxReplySize)
	return resp, nil
}

// Record has Rekor record a checkpoint, and verifies its answer. Ed25519 signatures repeat, so recording the same
// bytes again finds the first entry.
func (r *Rekor) Record(ctx context.Context, checkpoint []byte) (*Anchor, error) {
	proposed, err := r.propose(checkpoint)
	if err != nil {
		return nil, err
	}
	reply, err := r.submit(ctx, proposed)
	if err != nil {
		return nil, fmt.Errorf("%w: %.400s", ErrUnavailable, err.Error())
	}
	a := &Anchor{Checkpoint: string(checkpoint)}
	if a.Rekor, err = recordOf(reply); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	if err := a.recorded(r.keys); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNotRecorded, err)
	}
	return a, nil
}

// propose signs with Ed25519ph, the only form of Ed25519 that Rekor can check from a digest.
func (r *Rekor) propose(checkpoint []byte) (models.ProposedEntry, error) {
	digest := sha512.Sum512(checkpoint)
	signature, err := r.signer.Sign(nil, digest[:], crypto.SHA512)
	if err != nil {
		return nil, err
	}
	public, err := x509.MarshalPKIXPublicKey(r.signer.Public())
	if err != nil {
		return nil, err
	}
	return &models.Hashedrekord{APIVersion: new(entryVersion), Spec: models.HashedrekordV001Schema{
		Data: &models.HashedrekordV001SchemaData{
			Hash: &models.HashedrekordV001SchemaDataHash{Algorithm: new(entryHash), Value: new(hex.EncodeToString(digest[:]))},
		},
		Signature: &models.HashedrekordV001SchemaSignature{
			Content:   signature,
			PublicKey: &models.HashedrekordV001SchemaSignaturePublicKey{Content: pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: public})},
		},
	}}, nil
}

func (r *Rekor) submit(ctx context.Context, proposed models.ProposedEntry) (models.LogEntry, error) {
	ctx, cancel := context.WithTimeout(ctx, rekorTimeout)
	defer cancel()
	created, err := r.entries.CreateLogEntryContext(ctx, entries.NewCreateLogEntryParamsWithTimeout(rekorTimeout).WithProposedEntry(proposed))
	if err == nil {
		return created.Payload, nil
	}
	conflict, exists := errors.AsType[*entries.CreateLogEntryConflict](err)
	if !exists {
		return nil, err
	}
	// Only the entry's ID is taken from the location, and never its host.
	id := path.Base(conflict.Location.String())
	found, err := r.entries.GetLogEntryByUUIDContext(ctx, entries.NewGetLogEntryByUUIDParamsWithTimeout(rekorTimeout).WithEntryUUID(id))
	if err != nil {
		return nil, err
	}
	return found.Payload, nil
}

func recordOf(reply models.LogEntry) (r Record, err error) {
	var e models.LogEntryAnon
	for _, e = range reply {
		break
	}
	body, isText := e.Body.(string)
	if len(reply) != 1 || !isText || e.LogID == nil || e.LogIndex == nil || e.IntegratedTime == nil || e.Verification == nil {
		return r, errors.New("its answer is not one signed entry")
	}
	proof := e.Verification.InclusionProof
	if proof == nil || proof.LogIndex == nil || proof.Checkpoint == nil {
		return r, errors.New("its answer has no inclusion proof with a checkpoint")
	}
	r = Record{Index: *e.LogIndex, Time: *e.IntegratedTime, Signature: e.Verification.SignedEntryTimestamp,
		TreeIndex: *proof.LogIndex, Path: make([]entry.Hash, len(proof.Hashes)), Checkpoint: *proof.Checkpoint}
	if r.Entry, err = base64.StdEncoding.DecodeString(body); err != nil {
		return r, fmt.Errorf("the entry in its answer: %w", err)
	}
	if r.KeyID, err = entry.ParseHash(*e.LogID); err != nil {
		return r, fmt.Errorf("the log ID in its answer: %w", err)
	}
	for i, text := range proof.Hashes {
		if r.Path[i], err = entry.ParseHash(text); err != nil {
			return r, fmt.Errorf("the proof in its answer: %w", err)
		}
	}
	return r, nil
}
