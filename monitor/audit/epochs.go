package audit

import (
	"fmt"
	"sort"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/approval"
	"github.com/rollcall-log/rollcall/policy"
)

// A clock derives time, and which epochs are due, from the checkpoints inside nonces.
type clock struct {
	// Now is log time: the greatest checkpoint time among the nonces so far.
	Now time.Time `json:",omitzero"`
	// First is the time of the first epoch, and Epochs is how many there have been.
	First  time.Time `json:",omitzero"`
	Epochs uint64
	// Due is the newest due epoch, and Pending are those after it.
	Due     *epoch
	Pending []epoch
}

type epoch struct {
	Index uint64
	// Time is log time at Index. The nonce did not exist before then, so neither did any answer to it.
	Time time.Time
	// Covered is the time of the first checkpoint in a later nonce that covers this one. From then on every
	// guard could have seen it.
	Covered time.Time `json:",omitzero"`
}

// open starts the epoch of the nonce at index, which holds checkpoint c.
func (k *clock) open(index uint64, c *policy.Checkpoint, grace time.Duration) {
	if c.Time.After(k.Now) {
		k.Now = c.Time
	}
	if k.Epochs++; k.Epochs == 1 {
		k.First = k.Now
	}
	due := -1
	for i := range k.Pending {
		e := &k.Pending[i]
		if e.Covered.IsZero() && c.Covers(e.Index) {
			e.Covered = c.Time
		}
		// Cosignatures round down to the second, so only a strictly later time shows that all of grace has passed.
		if !e.Covered.IsZero() && k.Now.After(e.Covered.Add(grace)) {
			due = i
		}
	}
	if due >= 0 {
		k.Due, k.Pending = new(k.Pending[due]), k.Pending[due+1:]
	}
	k.Pending = append(k.Pending, epoch{Index: index, Time: k.Now})
}

// newestCovered returns the newest epoch under head that is not older than the newest due one.
func (k *clock) newestCovered(head entry.Head) (index uint64, ok bool) {
	if n := sort.Search(len(k.Pending), func(i int) bool { return !head.Covers(k.Pending[i].Index) }); n > 0 {
		return k.Pending[n-1].Index, true
	}
	if k.Due != nil && head.Covers(k.Due.Index) {
		return k.Due.Index, true
	}
	return 0, false
}

func (a *Auditor) nonce(log prefix, e approval.Logged, n *entry.Nonce) error {
	if !a.policy.HasVerifier(e.Signers[0], e.Index) {
		return a.ignore()
	}
	c, err := a.policy.OpenAt(n.Checkpoint, e.Index)
	if err != nil {
		return a.ignore()
	}
	if isNew, err := a.isNew("", e, seenKey(e.ID)); !isNew {
		return err
	}
	a.db.save(seenKey(e.ID), e.Index)
	a.state.Entries.Nonces++
	if ok, err := a.checkPrefix(log, e, c); !ok {
		return err
	}
	a.openEpoch(e, c)
	return nil
}

// checkPrefix reports whether the checkpoint inside an entry is part of this log, and raises a finding if not.
func (a *Auditor) checkPrefix(log prefix, e approval.Logged, c *policy.Checkpoint) (bool, error) {
	ok, err := log.has(c.Head, e.Index)
	if err != nil {
		return false, err
	}
	if !ok {
		a.state.Forks.add(Finding{Code: SplitView, Entries: []uint64{e.Index}, Checkpoints: []string{string(c.Note)},
			Message: fmt.Sprintf("The log signed two histories: the %v at entry %d holds its checkpoint of size %d, which is not part of this one.",
				e.Body.Type(), e.Index, c.Size)})
	}
	return ok, nil
}
