// Package anchor records a log's witnessed checkpoints in Rekor, and checks such records offline.
//
// Rekor gets a hashedrekord entry with the SHA-512 of the checkpoint, cosignatures included. An anchor is a JSON
// file with that checkpoint and all that Rekor signed of the entry. docs/anchoring.md gives its fields.
package anchor

import (
	"errors"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/userfile"
)

// MaxSize is the size of the largest anchor file. The largest checkpoint fits, escaped and saved as UTF-16.
const MaxSize = 2 << 20

const (
	formatPrefix = "rollcall-anchor/"
	format       = formatPrefix + "1"
	maxPath      = 63
	// maxRekorCheckpoint bounds the work of a check, since Rekor's code verifies a signature as often as it is repeated.
	maxRekorCheckpoint = 16 << 10
	// maxInteger is the largest that Rekor's canonical JSON keeps apart from its neighbours.
	maxInteger = 1<<53 - 1
)

// An Anchor is a checkpoint with Rekor's record of it. Nothing in it is trusted before [Anchor.Verify].
type Anchor struct {
	// Checkpoint is the log's, byte for byte.
	Checkpoint string `json:"checkpoint"`
	Rekor      Record `json:"rekor"`
}

// A Record is Rekor's answer for one entry. The proof's size and root are left out: only Checkpoint can vouch for them.
type Record struct {
	// KeyID is the SHA-256 of Rekor's public key, which Rekor calls its log ID.
	KeyID entry.Hash `json:"key_id"`
	// Index counts through all of Rekor's trees, and Time is in Unix seconds.
	Index int64  `json:"index"`
	Time  int64  `json:"time"`
	Entry []byte `json:"entry"`
	// Signature is the signed entry timestamp. It covers the four fields above.
	Signature []byte `json:"signature"`
	// Path leads from the entry, at TreeIndex, to the root of Rekor's Checkpoint.
	TreeIndex  int64        `json:"tree_index"`
	Path       []entry.Hash `json:"path"`
	Checkpoint string       `json:"checkpoint"`
}

type file struct {
	Format string `json:"format"`
	Anchor
}

// Marshal encodes the anchor as a file.
func (a *Anchor) Marshal() ([]byte, error) {
	data, err := json.Marshal(file{format, *a}, jsontext.WithIndent("  "))
	return append(data, '\n'), err
}

// Load reads an anchor file.
func Load(path string) (*Anchor, error) {
	data, err := userfile.Read(path, MaxSize)
	if err != nil {
		return nil, err
	}
	a, err := Parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return a, nil
}

// Parse decodes an anchor file, and checks its layout only. Signed bytes are inside JSON strings, so an editor's
// line ends and encoding do them no harm.
func Parse(data []byte) (*Anchor, error) {
	if len(data) > MaxSize {
		return nil, fmt.Errorf("it is over an anchor's limit of %d bytes", MaxSize)
	}
	text, err := userfile.Text(data)
	if err != nil {
		return nil, err
	}
	var header struct {
		Format string `json:"format"`
	}
	switch err := json.Unmarshal(text, &header); {
	case err != nil:
		return nil, fmt.Errorf(`an anchor is a JSON object, and this is not; give a file that "rollcall anchor" wrote, whole and with nothing around it: %w`, err)
	case !strings.HasPrefix(header.Format, formatPrefix):
		return nil, fmt.Errorf(`this JSON is not an anchor: it lacks "format": %q`, format)
	case header.Format != format:
		return nil, fmt.Errorf("%w: the anchor format %.40q", entry.ErrUnsupported, header.Format)
	}
	var f file
	if err := json.Unmarshal(text, &f, json.RejectUnknownMembers(true)); err != nil {
		if at, ok := errors.AsType[*json.SemanticError](err); ok && at.Err != nil {
			return nil, fmt.Errorf("the anchor's %.80q is not as it was written: %w", at.JSONPointer, at.Err)
		}
		return nil, fmt.Errorf("the anchor is not as it was written: %w", err)
	}
	if err := f.check(); err != nil {
		return nil, err
	}
	return &f.Anchor, nil
}

func (a *Anchor) check() error {
	switch r := a.Rekor; {
	case a.Checkpoint == "" || r.Checkpoint == "" || len(r.Entry) == 0 || len(r.Signature) == 0:
		return errors.New(`an anchor needs a "checkpoint", and Rekor's "entry", "signature" and "checkpoint"`)
	case len(r.Path) > maxPath:
		return fmt.Errorf(`the anchor's "path" is over the limit of %d hashes`, maxPath)
	case len(r.Checkpoint) > maxRekorCheckpoint:
		return fmt.Errorf(`the anchor's "checkpoint" of Rekor is over the limit of %d bytes`, maxRekorCheckpoint)
	case r.TreeIndex < 0 || r.TreeIndex > r.Index || r.Index > maxInteger:
		return fmt.Errorf(`the anchor's "tree_index" must be from 0 to its "index", and that at most %d`, int64(maxInteger))
	case r.Time <= 0 || r.Time > entry.MaxUnixTime:
		return errors.New(`the anchor's "time" must be Unix seconds, from 1970 to 9999`)
	}
	return nil
}
