package policy

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	flog "github.com/transparency-dev/formats/log"
	fnote "github.com/transparency-dev/formats/note"
	"golang.org/x/mod/sumdb/note"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/userfile"
)

// MaxCheckpointSize leaves room for 16 post-quantum signatures.
const MaxCheckpointSize = 128 << 10

// Errors from opening a checkpoint wrap one of these.
var (
	ErrMalformedCheckpoint = errors.New("malformed checkpoint")
	ErrUnknownLog          = errors.New("checkpoint of an unknown log")
	ErrLogSignature        = errors.New("checkpoint lacks a valid signature by the log")
	ErrQuorum              = errors.New("checkpoint lacks the cosignatures of a witness quorum")
)

// A Checkpoint is a state of a log that the log has signed.
type Checkpoint struct {
	Origin string
	entry.Head
	// Time is the latest moment such that the cosignatures from then on still meet the quorum.
	// It is zero if no quorum was checked or needed.
	Time time.Time
	// Cosigners names the policy's witnesses whose cosignatures verified.
	Cosigners []string
	// Note is the signed checkpoint, byte for byte.
	Note []byte
}

// OpenSigned checks a checkpoint's form and the log's signature, and no cosignature.
// That is enough to hold the log to it.
func (l *Log) OpenSigned(signed []byte) (*Checkpoint, error) {
	if len(signed) > MaxCheckpointSize {
		return nil, fmt.Errorf("%w: it is over the limit of %d bytes", ErrMalformedCheckpoint, MaxCheckpointSize)
	}
	origin, _, _ := bytes.Cut(signed, []byte("\n"))
	var verifiers []note.Verifier
	for _, k := range l.keys {
		if k.verifier.Name() == string(origin) {
			verifiers = append(verifiers, k.verifier)
		}
	}
	n, err := note.Open(signed, note.VerifierList(verifiers...))
	_, unsigned := errors.AsType[*note.UnverifiedNoteError](err)
	_, forged := errors.AsType[*note.InvalidSignatureError](err)
	switch {
	case err != nil && userfile.Resaved(signed) != "":
		return nil, fmt.Errorf("%w: %s; save it again exactly as it was served", ErrMalformedCheckpoint, userfile.Resaved(signed))
	case unsigned && len(verifiers) == 0:
		return nil, fmt.Errorf("%w: its origin is %.80q, and the policy names %q", ErrUnknownLog, origin, l.Origins())
	case unsigned:
		return nil, fmt.Errorf("%w: none of the policy's keys for %q signed it", ErrLogSignature, origin)
	case forged:
		return nil, fmt.Errorf("%w: it was changed after it was signed", ErrLogSignature)
	case err != nil:
		return nil, fmt.Errorf("%w: it is not a signed note", ErrMalformedCheckpoint)
	}
	var body flog.Checkpoint
	extensions, err := body.Unmarshal([]byte(n.Text))
	if err != nil || len(body.Hash) != len(entry.Hash{}) || n.Text != string(body.Marshal())+string(extensions) ||
		strings.Contains(n.Text, "\n\n") {
		return nil, fmt.Errorf("%w: its text must be an origin, a decimal size and a base64 root, each on a line", ErrMalformedCheckpoint)
	}
	if len(extensions) > 0 && !slices.ContainsFunc(n.Sigs, l.coversExtensions) {
		return nil, fmt.Errorf("%w: it has extension lines, which the log's ML-DSA signature does not cover", ErrLogSignature)
	}
	return &Checkpoint{Origin: body.Origin, Head: entry.Head{Size: body.Size, Root: entry.Hash(body.Hash)}, Note: signed}, nil
}

func (l *Log) coversExtensions(sig note.Signature) bool {
	return slices.ContainsFunc(l.keys, func(k vkey) bool {
		return k.verifier.Name() == sig.Name && k.verifier.KeyHash() == sig.Hash && k.kind != typeMLDSACosignature
	})
}

// Open is like [Log.OpenSigned], and also requires the witness quorum. Only the first line in the name of each
// of the policy's witnesses counts, and a false one fails the checkpoint.
func (l *Log) Open(signed []byte) (*Checkpoint, error) {
	c, err := l.OpenSigned(signed)
	if err != nil || l.quorum == nil {
		return c, err
	}
	cosigned, err := l.cosignatures(signed)
	if err != nil {
		return nil, err
	}
	for _, w := range l.witnesses {
		if _, ok := cosigned[w.public]; ok {
			c.Cosigners = append(c.Cosigners, w.Name)
		}
	}
	at, met := l.quorum.metSince(cosigned)
	if !met {
		return nil, fmt.Errorf("%w: of the policy's %d witnesses it has only %q", ErrQuorum, len(l.witnesses), c.Cosigners)
	}
	c.Time = time.Unix(at, 0).UTC()
	return c, nil
}

// openSkippingFalse is like [Log.Open], less the signature lines that name one of l's keys and do not verify.
func (l *Log) openSkippingFalse(signed []byte) (*Checkpoint, error) {
	c, err := l.Open(signed)
	text, lines, found := bytes.Cut(signed, []byte("\n\n"))
	// Past the note format's own limit, nothing is worth checking.
	if (!errors.Is(err, ErrQuorum) && !errors.Is(err, ErrLogSignature)) || !found || bytes.Count(lines, []byte("\n")) > 100 {
		return c, err
	}
	var verifiers []note.Verifier
	for _, k := range l.keys {
		verifiers = append(verifiers, k.verifier)
	}
	for _, w := range l.witnesses {
		verifiers = append(verifiers, w.Verifier)
	}
	known, text := note.VerifierList(verifiers...), signed[:len(text)+2]
	kept := slices.Clone(text)
	for line := range bytes.Lines(lines) {
		if _, err := note.Open(slices.Concat(text, line), known); err == nil {
			kept = append(kept, line...)
		}
	}
	c, again := l.Open(kept)
	if again != nil {
		return nil, err
	}
	c.Note = signed
	return c, nil
}

// cosignatures returns the time of each valid cosignature, by the witness's public key.
func (l *Log) cosignatures(signed []byte) (map[string]int64, error) {
	verifiers := make([]note.Verifier, len(l.witnesses))
	for i, w := range l.witnesses {
		verifiers[i] = w.Verifier
	}
	n, err := note.Open(signed, note.VerifierList(verifiers...))
	if _, none := errors.AsType[*note.UnverifiedNoteError](err); none {
		return nil, nil
	}
	if forged, ok := errors.AsType[*note.InvalidSignatureError](err); ok {
		return nil, fmt.Errorf("%w: the cosignature of %q does not verify", ErrQuorum, forged.Name)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrQuorum, err)
	}
	cosigned := map[string]int64{}
	for _, sig := range n.Sigs {
		i := slices.IndexFunc(l.witnesses, func(w Witness) bool {
			return w.Verifier.Name() == sig.Name && w.Verifier.KeyHash() == sig.Hash
		})
		// Time 0 asserts no recency, and no report could print a year past 9999.
		if at, err := fnote.CoSigV1Timestamp(sig); err == nil && at.Unix() > 0 && at.Unix() <= entry.MaxUnixTime {
			cosigned[l.witnesses[i].public] = at.Unix()
		}
	}
	return cosigned, nil
}
