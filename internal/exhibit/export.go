package exhibit

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/log"
	"github.com/rollcall-log/rollcall/monitor/audit"
	"github.com/rollcall-log/rollcall/policy"
)

// ErrNoFinding means that what was to be exported shows nothing against anybody.
var ErrNoFinding = errors.New("there is nothing to export")

// An Exporter makes exhibits of one report's findings. Some need a pass over the whole log, which it makes once.
// It is not safe for concurrent use.
type Exporter struct {
	policy     *policy.Policy
	source     log.Source
	checkpoint *policy.Checkpoint
	report     *audit.Report

	tree  *log.Tree
	index *index
	// bundle is the one that was read last, which starts at entry bundleStart.
	bundle      [][]byte
	bundleStart uint64
}

// NewExporter reads nothing yet. The checkpoint is the one that was audited, or nil for the log's newest, which
// serves unless the log has changed its story since. The report may be nil if only receipts are to be exported.
func NewExporter(p *policy.Policy, source log.Source, checkpoint *policy.Checkpoint, report *audit.Report) *Exporter {
	if report == nil {
		report = new(audit.Report)
	}
	return &Exporter{policy: p, source: source, checkpoint: checkpoint, report: report}
}

// Export makes the exhibit of a proof finding. It has passed [Check] under the exporter's policy, as proved or
// as unsettled.
func (e *Exporter) Export(ctx context.Context, f audit.Finding) (*Exhibit, error) {
	if f.Class != audit.Proof {
		return nil, fmt.Errorf("%w: a finding of %q is an absence, and only the whole log shows what it lacks", ErrNoFinding, f.Code)
	}
	if len(f.Checkpoints) == 2 {
		return e.checked(&Exhibit{Format: format, Code: f.Code, Checkpoint: f.Checkpoints[0], Other: f.Checkpoints[1]})
	}
	b, err := e.start(ctx, f.Code, f.Instance)
	if err != nil {
		return nil, err
	}
	for _, index := range f.Entries {
		b.add(index)
	}
	if f.Instance != (entry.Hash{}) {
		b.addInstance()
	} else if len(f.Entries) == 0 && len(f.Checkpoints) == 1 {
		b.addOther(f.Checkpoints[0])
	}
	switch f.Code {
	case audit.SplitView:
		b.addHeads(f.Entries...)
		b.addRulings()
	case audit.Unapproved:
		b.addGrounds()
	case audit.FalseTally:
		b.addEarlierBatches(f.Entries)
	default:
	}
	if b.err != nil {
		return nil, b.err
	}
	return e.checked(b.Exhibit)
}

// ExportReceipt makes the exhibit of a receipt that the log contradicts, by its record or by its head. If the log
// does not, the error wraps [ErrNoFinding].
func (e *Exporter) ExportReceipt(ctx context.Context, receipt *entry.Receipt) (*Exhibit, error) {
	b, err := e.start(ctx, audit.Equivocation, receipt.Instance)
	if err != nil {
		return nil, err
	}
	b.Receipt = sealed(receipt)
	b.addRecord(receipt)
	b.addInstance()
	if b.err == nil && b.verdict() == NotProved {
		b.Code = audit.SplitView
		b.addPrefix(receipt.Head.Size)
		b.addRulings()
	}
	if b.err != nil {
		return nil, b.err
	}
	return e.checked(b.Exhibit)
}

// FromProof is like [Exporter.ExportReceipt] from a saved proof alone, and so works when the log is gone. It cannot
// show that a head has another root than the log's, which takes the log's tiles.
func FromProof(p *policy.Policy, proof *entry.Proof) (*Exhibit, error) {
	if proof.Receipt == nil || proof.Batch == nil {
		return nil, fmt.Errorf("%w: the proof has no receipt", ErrNoFinding)
	}
	x := &Exhibit{Format: format, Code: audit.Equivocation, Instance: proof.Receipt.Instance,
		Checkpoint: string(proof.Batch.Checkpoint), Receipt: sealed(proof.Receipt)}
	for _, in := range slices.Concat([]*entry.Inclusion{proof.Declaration, proof.Enrolment, proof.Batch}, proof.Blobs, proof.Approvals) {
		x.insert(Leaf{in.Index, in.Leaf, in.Path})
	}
	if Check(p, x).Verdict == NotProved {
		x.Code = audit.SplitView
	}
	return (&Exporter{policy: p}).checked(x)
}

// sealed encodes a receipt without its openings.
func sealed(receipt *entry.Receipt) []byte {
	bare := *receipt
	bare.Parts = slices.Clone(receipt.Parts)
	for i := range bare.Parts {
		bare.Parts[i].Opening = nil
	}
	return bare.Marshal()
}

func (e *Exporter) checked(x *Exhibit) (*Exhibit, error) {
	if _, err := x.Marshal(); errors.Is(err, ErrTooLarge) {
		return nil, errHandOverLog
	}
	if r := Check(e.policy, x); r.Verdict == NotProved {
		return nil, fmt.Errorf("%w. %s", ErrNoFinding, r.Statement)
	}
	return x, nil
}

var errHandOverLog = fmt.Errorf("%w, and this finding needs more; hand over a copy of the log, for the other party to audit", ErrTooLarge)

func (e *Exporter) start(ctx context.Context, code audit.Code, instance entry.Hash) (*builder, error) {
	if e.checkpoint == nil {
		signed, err := log.ReadCheckpoint(ctx, e.source)
		if err != nil {
			return nil, err
		}
		if e.checkpoint, err = e.policy.OpenSigned(signed); err != nil {
			return nil, err
		}
	}
	if e.tree == nil {
		e.tree = log.NewTree(e.source, e.checkpoint.Head)
	}
	return &builder{Exporter: e, ctx: ctx, Exhibit: &Exhibit{Format: format, Code: code, Instance: instance, Checkpoint: string(e.checkpoint.Note)}}, nil
}
