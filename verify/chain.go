package verify

import (
	"bytes"
	"errors"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/approval"
	"github.com/rollcall-log/rollcall/policy"
)

// A chain leads from a receipt to a declaration, all of it authentic and in the log. Approval is still to come.
type chain struct {
	instance
	batch approval.Logged
}

// An instance is the part of a chain that all of one guard's receipts share.
type instance struct {
	checkpoint             *policy.Checkpoint
	enrolment, declaration approval.Logged
	// blobs are those that came before the enrolment.
	blobs   approval.Blobs
	rulings []approval.Logged
	// known is set if this very enrolment, declaration and blobs have passed before.
	known *assessment
}

func checkChain(p *policy.Policy, proof *entry.Proof, known *assessment) (*chain, error) {
	receipt := proof.Receipt
	switch {
	case receipt == nil:
		return nil, failed(Receipt, `the proof has none, as a log serves it; make a whole one with "rollcall proof"`)
	case proof.Batch == nil || proof.Enrolment == nil || proof.Declaration == nil:
		return nil, failed(InclusionPath, "the proof lacks its batch, enrolment or declaration")
	}
	c := &chain{instance: instance{known: known}}
	var err error
	if c.checkpoint, err = openCheckpoint(p, proof.Batch.Checkpoint); err != nil {
		return nil, err
	}
	if c.batch, err = logged(p, c.checkpoint, proof.Batch, Batch, entry.TypeBatch); err != nil {
		return nil, err
	}
	if err := c.read(p, proof); err != nil {
		return nil, err
	}
	if err := c.leadsFrom(receipt); err != nil {
		return nil, err
	}
	return c, nil
}

// leadsFrom checks that the chain's instance signed the receipt, and that its batch has the receipt's record.
func (c *chain) leadsFrom(receipt *entry.Receipt) error {
	// The audit ignores a reference that does not point backwards, so a user must not accept one.
	batch, key := c.batch.Body.(*entry.Batch), c.enrolment.Signers[0]
	switch {
	case batch.Instance != c.enrolment.ID || c.batch.Signers[0] != key || c.batch.Index < c.enrolment.Index:
		return failed(Batch, "it does not come from the instance of the proof's enrolment")
	case receipt.Instance != c.enrolment.ID:
		return failed(Receipt, "it names instance %s, and the proof is for %s", receipt.Instance.Short(), c.enrolment.ID.Short())
	}
	if err := receipt.Verify(key); err != nil {
		return &Error{Receipt, err}
	}
	switch record, found := batch.Record(receipt.Record.Ticket); {
	case !found:
		return failed(Batch, "it has no record of the receipt's ticket %d", receipt.Record.Ticket)
	case record != receipt.Record:
		return failed(Equivocation, "the key of instance %s signed this receipt, and another record of ticket %d at log index %d; keep the proof as evidence",
			c.enrolment.ID.Short(), record.Ticket, c.batch.Index)
	}
	// The guard verified both heads before it made the batch, so in one history neither reaches that far.
	for _, head := range []entry.Head{receipt.Head, batch.Head} {
		if head.Covers(c.batch.Index) {
			return splitView(head)
		}
	}
	return nil
}

// read takes all but the batch from a proof under c.checkpoint.
func (c *instance) read(p *policy.Policy, proof *entry.Proof) (err error) {
	if c.enrolment, err = c.own(p, proof.Enrolment, Enrolment, entry.TypeEnrolment); err != nil {
		return err
	}
	if c.declaration, err = c.own(p, proof.Declaration, Declaration, entry.TypeDeclaration); err != nil {
		return err
	}
	if err := c.addAttachments(p, proof); err != nil {
		return err
	}
	if !approval.Belongs(c.enrolment.Entry, c.declaration.Entry) || c.enrolment.Index < c.declaration.Index {
		return failed(Enrolment, "it was not made under the proof's declaration")
	}
	return nil
}

func (c *instance) addAttachments(p *policy.Policy, proof *entry.Proof) error {
	c.blobs = approval.Blobs{}
	for _, in := range proof.Blobs {
		e, err := c.own(p, in, Blob, entry.TypeBlob)
		if err != nil {
			return err
		}
		if e.Index < c.enrolment.Index {
			c.blobs[e.ID] = e.Body.(*entry.Blob)
		}
	}
	if _, err := c.blobs.Files(c.declaration.Body.(*entry.Declaration).Service, c.enrolment.Body.(*entry.Enrolment)); err != nil {
		return &Error{Blob, err}
	}
	for _, in := range proof.Approvals {
		e, err := logged(p, c.checkpoint, in, Ruling, entry.TypeRuling)
		if err != nil {
			return err
		}
		c.rulings = append(c.rulings, e)
	}
	return nil
}

func splitView(head entry.Head) error {
	return failed(SplitView, "the guard verified a history of size %d that is not part of this log; keep the receipt and any proof as evidence", head.Size)
}

func openCheckpoint(p *policy.Policy, signed []byte) (*policy.Checkpoint, error) {
	c, err := p.Open(signed)
	if errors.Is(err, policy.ErrQuorum) {
		return nil, &Error{Cosignature, err}
	} else if err != nil {
		return nil, &Error{Checkpoint, err}
	}
	return c, nil
}

// own is [logged] for the enrolment, the declaration and the blobs, whose signatures need checking only once.
func (c *instance) own(p *policy.Policy, in *entry.Inclusion, subject Subject, want entry.Type) (approval.Logged, error) {
	if c.known != nil {
		return included(entry.ParseUnverified, p, c.checkpoint, in, subject, want)
	}
	return logged(p, c.checkpoint, in, subject, want)
}

// logged checks that an inclusion proves a well-signed entry of the right type under c.
func logged(p *policy.Policy, c *policy.Checkpoint, in *entry.Inclusion, subject Subject, want entry.Type) (approval.Logged, error) {
	return included(entry.Parse, p, c, in, subject, want)
}

type parser func(origin string, leaf []byte) (*entry.Entry, error)

func included(parse parser, p *policy.Policy, c *policy.Checkpoint, in *entry.Inclusion, subject Subject, want entry.Type) (approval.Logged, error) {
	if !bytes.Equal(in.Checkpoint, c.Note) {
		if _, err := openCheckpoint(p, in.Checkpoint); err != nil {
			return approval.Logged{}, err
		}
		return approval.Logged{}, failed(Checkpoint, "the %v is proved under another checkpoint than the batch", want)
	}
	e, err := parse(p.Origin, in.Leaf)
	if err == nil {
		err = e.Understood()
	}
	if errors.Is(err, entry.ErrUnsupported) && in.Verify(c.Head) != nil {
		// A later release would not help, so the error must not ask for one.
		err = errors.New("it was changed: it cannot be read, and is not the entry that the log holds")
	}
	if err != nil {
		return approval.Logged{}, &Error{subject, err}
	}
	if e.Body.Type() != want {
		return approval.Logged{}, failed(subject, "the proof holds a %v in its place", e.Body.Type())
	}
	if err := in.Verify(c.Head); err != nil {
		return approval.Logged{}, failed(InclusionPath, "of the %v: %w", want, err)
	}
	return approval.Logged{Entry: e, Index: in.Index}, nil
}
