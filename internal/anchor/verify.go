package anchor

import (
	"context"
	"crypto/sha512"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/sigstore/rekor/pkg/generated/models"
	"github.com/sigstore/rekor/pkg/util"
	"github.com/sigstore/rekor/pkg/verify"

	"github.com/rollcall-log/rollcall/policy"
)

// ErrNotRecorded means that a record does not show that Rekor holds the checkpoint. It says nothing of the log.
var ErrNotRecorded = errors.New("the record from Rekor does not verify")

const (
	entryKind    = "hashedrekord"
	entryVersion = "0.0.1"
	entryHash    = models.HashedrekordV001SchemaDataHashAlgorithmSha512
)

// Time is when Rekor says that it took the checkpoint.
func (a *Anchor) Time() time.Time { return time.Unix(a.Rekor.Time, 0).UTC() }

// Verify returns the checkpoint if the policy's log and quorum signed it, and a Rekor with one of the keys recorded it.
func (a *Anchor) Verify(p *policy.Policy, keys Keys) (*policy.Checkpoint, error) {
	c, err := p.Open([]byte(a.Checkpoint))
	if err != nil {
		return nil, err
	}
	if err := a.recorded(keys); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNotRecorded, err)
	}
	return c, nil
}

func (a *Anchor) recorded(keys Keys) error {
	if err := a.check(); err != nil {
		return err
	}
	r := a.Rekor
	key, pinned := keys[r.KeyID]
	if !pinned {
		return fmt.Errorf("it names the key %v, which is not among the Rekor keys that you gave", r.KeyID)
	}
	var head util.SignedCheckpoint
	if head.UnmarshalText([]byte(r.Checkpoint)) != nil || head.Size > maxInteger || !head.Verify(key) {
		return errors.New("the key did not sign Rekor's checkpoint")
	}
	// The size and root come from the signed checkpoint, so a proof for any other tree fails.
	proof := &models.InclusionProof{LogIndex: &r.TreeIndex, TreeSize: new(int64(head.Size)), RootHash: new(hex.EncodeToString(head.Hash))}
	for _, h := range r.Path {
		proof.Hashes = append(proof.Hashes, h.String())
	}
	e := &models.LogEntryAnon{
		Body: base64.StdEncoding.EncodeToString(r.Entry), IntegratedTime: &r.Time, LogID: new(r.KeyID.String()), LogIndex: &r.Index,
		Verification: &models.LogEntryAnonVerification{InclusionProof: proof, SignedEntryTimestamp: r.Signature},
	}
	ctx := context.Background() // Neither check waits for anything.
	if verify.VerifyInclusion(ctx, e) != nil {
		return fmt.Errorf("the inclusion proof does not lead to the root of Rekor's checkpoint of size %d", head.Size)
	}
	if verify.VerifySignedEntryTimestamp(ctx, e, key) != nil {
		return errors.New("the key did not sign this entry with this index and time")
	}
	return checkEntry(r.Entry, a.Checkpoint)
}

// checkEntry ignores who submitted the entry: anyone may anchor a checkpoint.
func checkEntry(body []byte, checkpoint string) error {
	var e struct {
		Kind    string `json:"kind"`
		Version string `json:"apiVersion"`
		Spec    struct {
			Data struct {
				Hash struct {
					Algorithm string `json:"algorithm"`
					Value     string `json:"value"`
				} `json:"hash"`
			} `json:"data"`
		} `json:"spec"`
	}
	if json.Unmarshal(body, &e) != nil || e.Kind != entryKind || e.Version != entryVersion {
		return fmt.Errorf("the entry is not a %s of version %s", entryKind, entryVersion)
	}
	digest := sha512.Sum512([]byte(checkpoint))
	if hash := e.Spec.Data.Hash; hash.Algorithm != entryHash || hash.Value != hex.EncodeToString(digest[:]) {
		return errors.New("the entry is for something other than this checkpoint")
	}
	return nil
}
