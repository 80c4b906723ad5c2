package entry

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// MaxProofSize is the size of the largest proof file, disclosed content included.
const MaxProofSize = 256 << 20

// MaxApprovals is the most approvals in a proof.
const MaxApprovals = 64

// A Proof is all that is needed to check one response offline. It has either Batch, Enrolment and Declaration,
// all under one checkpoint, or Standalone alone.
type Proof struct {
	// Receipt is nil in what a log serves: the user adds their own.
	Receipt     *Receipt
	Batch       *Inclusion
	Enrolment   *Inclusion
	Declaration *Inclusion
	// Blobs are those that the enrolment names. Approvals are rulings for its declaration or measurement.
	Blobs, Approvals []*Inclusion
	Standalone       *Inclusion
	// Content holds the bodies of the parts that the proof's owner chose to disclose, by part name.
	Content map[string][]byte
}

type proofFile struct {
	Format      string            `json:"format"`
	Receipt     []byte            `json:"receipt,omitzero"`
	Batch       *Inclusion        `json:"batch,omitzero"`
	Enrolment   *Inclusion        `json:"enrolment,omitzero"`
	Declaration *Inclusion        `json:"declaration,omitzero"`
	Blobs       []*Inclusion      `json:"blobs,omitempty"`
	Approvals   []*Inclusion      `json:"approvals,omitempty"`
	Standalone  *Inclusion        `json:"standalone,omitzero"`
	Content     map[string][]byte `json:"content,omitempty"`
}

// Marshal encodes the proof as a JSON file.
func (p *Proof) Marshal() ([]byte, error) {
	if err := p.check(); err != nil {
		return nil, err
	}
	f := proofFile{proofKind.format(), nil, p.Batch, p.Enrolment, p.Declaration, p.Blobs, p.Approvals, p.Standalone, p.Content}
	if p.Receipt != nil {
		f.Receipt = p.Receipt.Marshal()
	}
	data, err := json.Marshal(f, json.Deterministic(true), jsontext.WithIndent("  "))
	if err != nil {
		return nil, err
	}
	if len(data) >= MaxProofSize {
		return nil, errProofTooLarge
	}
	return append(data, '\n'), nil
}

var errProofTooLarge = malformed("the proof is over the limit of %d bytes", MaxProofSize)

// ParseProof decodes a proof file. It checks the layout only; package verify checks the rest.
func ParseProof(data []byte) (*Proof, error) {
	if len(data) > MaxProofSize {
		return nil, errProofTooLarge
	}
	var f proofFile
	err := proofKind.read(data, func() (string, error) {
		err := json.Unmarshal(data, &f, json.RejectUnknownMembers(true))
		if at, ok := errors.AsType[*json.SemanticError](err); ok && at.Err != nil {
			cause := strings.TrimPrefix(at.Err.Error(), ErrMalformed.Error()+": ")
			return "", malformed("the proof's %q: %s", at.JSONPointer.LastToken(), cause)
		} else if err != nil {
			return "", malformed("the proof: %v", err)
		}
		return f.Format, nil
	})
	if err != nil {
		return nil, err
	}
	p := &Proof{nil, f.Batch, f.Enrolment, f.Declaration, f.Blobs, f.Approvals, f.Standalone, f.Content}
	if f.Receipt != nil {
		if p.Receipt, err = ParseReceipt(f.Receipt); err != nil {
			return nil, fmt.Errorf("the proof's receipt: %w", err)
		}
	}
	if err := p.check(); err != nil {
		return nil, err
	}
	return p, nil
}

func (p *Proof) check() error {
	chain := p.Batch != nil && p.Enrolment != nil && p.Declaration != nil && p.Standalone == nil
	alone := p.Standalone != nil && p.Batch == nil && p.Enrolment == nil && p.Declaration == nil &&
		p.Receipt == nil && len(p.Content)+len(p.Blobs)+len(p.Approvals) == 0
	if !chain && !alone {
		return malformed("a proof needs a batch, an enrolment and a declaration, or a standalone attestation alone")
	}
	if len(p.Blobs) > MaxBlobs || len(p.Approvals) > MaxApprovals || slices.Contains(slices.Concat(p.Blobs, p.Approvals), nil) {
		return malformed("a proof has at most %d blobs and %d approvals, none of them null", MaxBlobs, MaxApprovals)
	}
	return nil
}
