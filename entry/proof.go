package entry

import (
	"bytes"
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

const (
	proofFormatPrefix = "rollcall-proof/"
	proofFormat       = proofFormatPrefix + "1"
)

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
	f := proofFile{proofFormat, nil, p.Batch, p.Enrolment, p.Declaration, p.Blobs, p.Approvals, p.Standalone, p.Content}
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
	var header struct {
		Format string `json:"format"`
	}
	// A crowded file is read only to say what it is. Remembering all its names would take many times its size.
	crowded := hasMoreTokens(data, maxProofTokens)
	if err := json.Unmarshal(data, &header, jsontext.AllowDuplicateNames(crowded)); err != nil {
		if !bytes.HasPrefix(bytes.TrimSpace(data), []byte("{")) {
			return nil, malformed(`a proof is a JSON object, and this does not start with "{"; give the file that "rollcall proof" wrote, with nothing around it`)
		}
		return nil, malformed("a proof is a JSON object, and this is not: %v", err)
	}
	if strings.HasPrefix(header.Format, taskFormatPrefix) {
		return nil, malformed(`this is a task file, not the proof of one record; check it with "rollcall graph"`)
	}
	if !strings.HasPrefix(header.Format, proofFormatPrefix) {
		return nil, malformed("this JSON is not a proof: it lacks \"format\": %q", proofFormat)
	}
	if header.Format != proofFormat {
		return nil, unsupported("the proof format %.40q", header.Format)
	}
	if crowded {
		return nil, malformed("the proof is over the limit of %d JSON names and values", maxProofTokens)
	}
	var f proofFile
	if err := json.Unmarshal(data, &f, json.RejectUnknownMembers(true)); err != nil {
		if at, ok := errors.AsType[*json.SemanticError](err); ok && at.Err != nil {
			cause := strings.TrimPrefix(at.Err.Error(), ErrMalformed.Error()+": ")
			return nil, malformed("the proof's %q: %s", at.JSONPointer.LastToken(), cause)
		}
		return nil, malformed("the proof: %v", err)
	}
	p := &Proof{nil, f.Batch, f.Enrolment, f.Declaration, f.Blobs, f.Approvals, f.Standalone, f.Content}
	if f.Receipt != nil {
		var err error
		if p.Receipt, err = ParseReceipt(f.Receipt); err != nil {
			return nil, fmt.Errorf("the proof's receipt: %w", err)
		}
	}
	if err := p.check(); err != nil {
		return nil, err
	}
	return p, nil
}

// maxProofTokens is several times what a valid proof has. Millions of tiny values would each take memory.
const maxProofTokens = 1024

func hasMoreTokens(data []byte, limit int) bool {
	tokens := jsontext.NewDecoder(bytes.NewBuffer(data))
	for range limit + 1 {
		if _, err := tokens.ReadToken(); err != nil {
			return false
		}
	}
	return true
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
