package exhibit

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/approval"
	"github.com/rollcall-log/rollcall/internal/fingerprint"
	"github.com/rollcall-log/rollcall/policy"
)

// The findings against the log need only its own signature, and no witness's.

const whoHeldLogKey = "Whether the log's operator did this, or somebody who stole its key."

func (c *checker) invalidEntry() error {
	none := errors.New("every entry in it is well formed and validly signed")
	for _, leaf := range c.exhibit.Entries {
		switch fault := c.unreadable[leaf.Index]; {
		case errors.Is(fault, entry.ErrUnsupported):
			none = fault
		case fault != nil:
			r := c.result
			r.Statement = fmt.Sprintf("The log %q signed a history with an entry that it had to refuse: entry %d has a %v.", r.Log, leaf.Index, fault)
			r.Entries = []uint64{leaf.Index}
			c.nameLog(c.checkpoint)
			r.limit(whoHeldLogKey)
			r.limit("Who made the entry. It shows nothing against any key that the entry names.")
			return nil
		}
	}
	return none
}

func (c *checker) forkedLog() error {
	if c.exhibit.Other != "" {
		other, err := c.policy.OpenSigned([]byte(c.exhibit.Other))
		if err != nil {
			return fmt.Errorf("its second checkpoint: %w", err)
		}
		if c.contradicts(other.Head) {
			c.twoHistories(other)
			return nil
		}
	}
	for _, e := range c.entries {
		if inner := innerCheckpoint(c.policy, e); inner != nil && c.foreign(inner.Head, e.Index) {
			c.result.Entries = []uint64{e.Index}
			c.twoHistories(inner)
			return nil
		}
	}
	return errors.New("nothing in it keeps its checkpoints from being states of one history")
}

// innerCheckpoint returns the checkpoint inside a nonce or an enrolment if the log signed it, and otherwise nil.
func innerCheckpoint(p *policy.Policy, e approval.Logged) *policy.Checkpoint {
	var signed []byte
	switch body := e.Body.(type) {
	case *entry.Nonce:
		signed = body.Checkpoint
	case *entry.Enrolment:
		signed = body.Checkpoint
	}
	if inner, err := p.OpenAt(signed, e.Index); err == nil {
		return inner
	}
	inner, _ := p.OpenSigned(signed)
	return inner
}

func (c *checker) twoHistories(other *policy.Checkpoint) {
	r := c.result
	r.Statement = fmt.Sprintf("The log %q signed two histories that cannot both be true: one of %d entries (root %s), and one of %d (root %s). "+
		"An honest log only ever adds to one history.", r.Log, other.Size, other.Root.Short(), c.checkpoint.Size, c.checkpoint.Root.Short())
	c.nameLog(c.checkpoint, other)
	r.limit(whoHeldLogKey)
	r.limit("Who was shown which history, and what differs between them.")
}

// nameLog names those of the policy's log keys that signed any of the checkpoints.
func (c *checker) nameLog(checkpoints ...*policy.Checkpoint) {
	for _, l := range c.policy.Logs {
		for _, text := range l.Value.Keys() {
			alone, err := policy.ParseLog([]byte("log " + text + "\nquorum none"))
			key := Key{"log", text, fingerprint.OfVerifierKey(text)}
			if err == nil && !slices.Contains(c.result.Keys, key) && slices.ContainsFunc(checkpoints, func(signed *policy.Checkpoint) bool {
				return signedBy(alone, signed.Note)
			}) {
				c.result.Keys = append(c.result.Keys, key)
			}
		}
	}
}

// signedBy tries each signature line alone, since a checkpoint inside an entry may have false ones too.
func signedBy(l *policy.Log, note []byte) bool {
	text, lines, _ := bytes.Cut(note, []byte("\n\n"))
	for line := range bytes.Lines(lines) {
		if _, err := l.OpenSigned(slices.Concat(text, []byte("\n\n"), line)); err == nil {
			return true
		}
	}
	return false
}
