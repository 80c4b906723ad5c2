package exhibit

import (
	"errors"
	"fmt"
	"slices"

	"github.com/transparency-dev/merkle/proof"
	"github.com/transparency-dev/merkle/rfc6962"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/approval"
	"github.com/rollcall-log/rollcall/monitor/audit"
	"github.com/rollcall-log/rollcall/policy"
)

var hasher = rfc6962.DefaultHasher

// Check derives the exhibit's finding under a policy. It uses no network and no clock.
func Check(p *policy.Policy, x *Exhibit) *Result {
	r := &Result{Verdict: Proved, Code: x.Code, Log: p.Origin}
	c := &checker{policy: p, exhibit: x, result: r}
	err := c.authenticate()
	if err == nil {
		err = c.derive()
	}
	switch {
	case errors.Is(err, entry.ErrUnsupported):
		r.refuse(fmt.Sprintf("This release cannot judge the file: %v.", err))
		r.Verdict = Unsettled
	case err != nil:
		r.refuse(fmt.Sprintf("The file does not show this under your policy: %v.", err))
	case len(r.Open) > 0:
		r.Verdict = Unsettled
	}
	slices.Sort(r.Entries)
	r.Entries = slices.Compact(r.Entries)
	return r
}

// A checker holds what an exhibit has been shown to contain.
type checker struct {
	policy  *policy.Policy
	exhibit *Exhibit
	result  *Result

	checkpoint *policy.Checkpoint
	// entries are the well-signed ones in the log's order, and unreadable has the fault of each other leaf.
	entries    []approval.Logged
	unreadable map[uint64]error
	// roots has the log's root at each size that the file proves.
	roots map[uint64]entry.Hash
}

func (c *checker) derive() error {
	switch c.exhibit.Code {
	case audit.InvalidEntry:
		return c.invalidEntry()
	case audit.SplitView:
		if c.exhibit.Instance == (entry.Hash{}) {
			return c.forkedLog()
		}
		return c.aboutInstance((*instance).otherHistory)
	case audit.Equivocation:
		return c.aboutInstance((*instance).equivocation)
	case audit.FalseTally:
		return c.aboutInstance((*instance).falseTally)
	default:
		return c.aboutInstance((*instance).unapproved)
	}
}

// authenticate fails unless every proof in the file holds, needed or not.
func (c *checker) authenticate() (err error) {
	x := c.exhibit
	if err := x.checkLayout(); err != nil {
		return err
	}
	if c.checkpoint, err = c.policy.OpenSigned([]byte(x.Checkpoint)); err != nil {
		return err
	}
	head := c.checkpoint.Head
	_, err = c.policy.Open(c.checkpoint.Note)
	c.result.Head, c.result.Witnessed = head, err == nil

	// Any proof passes for size 0, so that root is never taken from the file.
	c.roots = map[uint64]entry.Hash{head.Size: head.Root, 0: entry.Hash(hasher.EmptyRoot())}
	for _, prefix := range x.Prefixes {
		var path [][]byte
		for _, h := range prefix.Path {
			path = append(path, h[:])
		}
		if prefix.Size == 0 || proof.VerifyConsistency(hasher, prefix.Size, head.Size, path, prefix.Root[:], head.Root[:]) != nil {
			return fmt.Errorf("it was changed: its history of size %d does not lead to its checkpoint", prefix.Size)
		}
		c.roots[prefix.Size] = prefix.Root
	}
	c.unreadable = map[uint64]error{}
	for _, leaf := range x.Entries {
		if (&entry.Inclusion{Leaf: leaf.Data, Index: leaf.Index, Path: leaf.Path}).Verify(head) != nil {
			return fmt.Errorf("it was changed: what it gives as entry %d is not in the log that its checkpoint describes", leaf.Index)
		}
		if e, err := entry.Parse(c.policy.Origin, leaf.Data); err != nil {
			c.unreadable[leaf.Index] = err
		} else {
			c.entries = append(c.entries, approval.Logged{Entry: e, Index: leaf.Index})
		}
	}
	return nil
}

// holds reports whether the file proves that the log was once in this state.
func (c *checker) holds(head entry.Head) bool {
	root, known := c.roots[head.Size]
	return known && root == head.Root
}

// contradicts reports whether the file proves that the log never was.
func (c *checker) contradicts(head entry.Head) bool {
	root, known := c.roots[head.Size]
	return known && root != head.Root
}

// foreign reports whether a head inside the entry at index is of another history. No tree holds its own root.
func (c *checker) foreign(head entry.Head, index uint64) bool {
	return head.Covers(index) || c.contradicts(head)
}

// earliest returns the lowest index at which an entry with this head inside it could stand.
func (c *checker) earliest(head entry.Head) uint64 {
	if c.holds(head) {
		return head.Size
	}
	return 0
}

// lacks reports whether the file shows every entry from one index up to another, and none with this identity.
func (c *checker) lacks(id entry.Hash, from, until uint64) bool {
	within := func(index uint64) bool { return index >= from && index < until }
	var shown uint64
	for _, leaf := range c.exhibit.Entries {
		if within(leaf.Index) {
			shown++
		}
	}
	return from+shown >= until && !slices.ContainsFunc(c.entries, func(e approval.Logged) bool { return e.ID == id && within(e.Index) })
}
