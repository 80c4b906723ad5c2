package exhibit

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/approval"
)

// maxStretch is the most entries that are added only to show that none of them is an earlier copy.
const maxStretch = 256

// A builder gathers one exhibit. After a failure its methods do nothing.
type builder struct {
	*Exporter
	*Exhibit
	ctx context.Context
	err error
	// size is that of the leaves so far.
	size int

	declaration, enrolment approval.Logged
	blobs                  approval.Blobs
	// rulings are those about the instance that count under the exporter's policy.
	rulings approval.Rulings
	judged  approval.Result
}

func (x *Exhibit) insert(leaf Leaf) (added bool) {
	at, found := slices.BinarySearchFunc(x.Entries, leaf.Index, func(l Leaf, index uint64) int { return cmp.Compare(l.Index, index) })
	if !found {
		x.Entries = slices.Insert(x.Entries, at, leaf)
	}
	return !found
}

func (b *builder) verdict() Verdict { return Check(b.policy, b.Exhibit).Verdict }

// read returns the entry at index. Its Entry is nil if the leaf is invalid, or after a failure.
func (b *builder) read(index uint64) (e approval.Logged, leaf []byte) {
	if b.err == nil {
		leaf, b.err = b.leaf(b.ctx, index)
	}
	parsed, _ := entry.ParseUnverified(b.policy.Origin, leaf)
	return approval.Logged{Entry: parsed, Index: index}, leaf
}

func (b *builder) add(index uint64) approval.Logged {
	e, data := b.read(index)
	if b.err != nil {
		return e
	}
	leaf := Leaf{Index: index, Data: data}
	if leaf.Path, b.err = b.tree.InclusionPath(b.ctx, index); b.insert(leaf) {
		b.size += len(data)
	}
	if b.size > MaxSize || len(b.Entries) > maxEntries {
		b.err = errHandOverLog
	}
	return e
}

// addPrefix proves the log's root at a size, unless the checker knows it anyway or the log has none.
func (b *builder) addPrefix(size uint64) {
	if b.err != nil || size == 0 || size >= b.checkpoint.Size || slices.ContainsFunc(b.Prefixes, func(p Prefix) bool { return p.Size == size }) {
		return
	}
	prefix := Prefix{Head: entry.Head{Size: size}}
	if prefix.Root, b.err = b.tree.RootAt(b.ctx, size); b.err == nil {
		prefix.Path, b.err = b.tree.ConsistencyProof(b.ctx, size)
	}
	b.Prefixes = append(b.Prefixes, prefix)
}

// addHeads adds entries, each with the log's root at the size of the head inside it.
func (b *builder) addHeads(indexes ...uint64) {
	for _, index := range indexes {
		e := b.add(index)
		if e.Entry == nil {
			continue
		}
		if batch, ok := e.Body.(*entry.Batch); ok {
			b.addPrefix(batch.Head.Size)
		} else if c := innerCheckpoint(b.policy, e); c != nil {
			b.addPrefix(c.Size)
		}
	}
}

func (b *builder) addOther(note string) {
	other, err := b.policy.OpenSigned([]byte(note))
	if b.Other, b.err = note, cmp.Or(b.err, err); b.err == nil {
		b.addPrefix(other.Size)
	}
}

// scanned returns the index of the log, which is empty after a failure.
func (b *builder) scanned() *index {
	if b.err == nil {
		var found *index
		if found, b.err = b.indexFor(b.ctx, b.Instance); b.err == nil {
			return found
		}
	}
	return new(index)
}

// locate finds a declaration or an enrolment in the report, or failing that in the log.
func (b *builder) locate(id entry.Hash) (uint64, bool) {
	for _, s := range b.report.Services {
		for _, d := range s.Declarations {
			if d.ID == id {
				return d.Index, true
			}
		}
		for _, inst := range s.Instances {
			if inst.ID == id {
				return inst.Index, true
			}
		}
	}
	index, found := b.scanned().first[id]
	return index, found
}

func (b *builder) addByID(id entry.Hash, want entry.Type) (e approval.Logged) {
	if index, found := b.locate(id); found {
		e = b.add(index)
	}
	if b.err == nil && (e.Entry == nil || e.ID != id || e.Body.Type() != want) {
		b.err = fmt.Errorf("%w: the log shows no %v %s of a service in the policy", ErrNoFinding, want, id.Short())
	}
	return e
}

// addInstance adds what ties the instance to its provider and its hardware.
func (b *builder) addInstance() {
	if b.enrolment = b.addByID(b.Instance, entry.TypeEnrolment); b.err != nil {
		return
	}
	body := b.enrolment.Body.(*entry.Enrolment)
	b.declaration, b.blobs = b.addByID(body.Declaration, entry.TypeDeclaration), approval.Blobs{}
	for _, id := range body.Blobs() {
		if index, found := b.scanned().first[id]; found && index < b.enrolment.Index {
			if e := b.add(index); e.Entry != nil && e.Body.Type() == entry.TypeBlob {
				b.blobs[id] = e.Body.(*entry.Blob)
			}
		}
	}
	if b.err == nil {
		b.judged, _ = approval.Enrolment(b.policy, b.declaration, b.enrolment, b.blobs)
	}
}

// addRulings adds those about the instance, whichever way they go. Strangers' are limited, since they could be many.
func (b *builder) addRulings() {
	if b.err != nil || b.enrolment.Entry == nil {
		return
	}
	b.rulings = approval.Rulings{}
	subjects := map[entry.Hash]bool{}
	for _, subject := range b.judged.Subjects() {
		subjects[subject.Digest()] = true
	}
	others := 0
	for _, e := range b.scanned().rulings {
		switch {
		case !subjects[e.Body.(*entry.Ruling).Subject.Digest()]:
		case approval.Counts(b.policy, e):
			b.rulings.Add(b.add(e.Index))
		case others < entry.MaxApprovals:
			b.add(e.Index)
			others++
		}
	}
}

// addGrounds adds what shows an instance to be unapproved, and what leaves the fewest questions open.
func (b *builder) addGrounds() {
	b.addHeads(b.enrolment.Index)
	if b.addRulings(); b.err != nil {
		return
	}
	if c := b.judged.Checkpoint; c != nil {
		nonces := b.scanned().nonces
		if i := slices.IndexFunc(nonces, func(n timedNonce) bool { return approval.Stale(c, n.time) != nil }); i >= 0 && nonces[i].index < b.enrolment.Index {
			b.addHeads(nonces[i].index)
		}
	}
	var struck *placedBatch
	revocation := b.rulings.Revocation(&b.judged.Instance)
	if revocation != nil && b.verdict() != Proved {
		for _, batch := range b.scanned().batches[b.Instance] {
			if batch.index >= revocation.From && batch.records != nil && (struck == nil || batch.headSize > struck.headSize) {
				struck = &batch
			}
		}
	}
	if struck != nil {
		b.addHeads(struck.index)
		b.tryStretch(struck.headSize, revocation.From)
	}
	if c := innerCheckpoint(b.policy, b.enrolment); c != nil {
		b.tryStretch(c.Size, b.enrolment.Index)
	}
	b.tryStretch(0, b.declaration.Index)
}

// tryStretch adds the entries from one index up to another if they are few, and settle an unsettled finding.
func (b *builder) tryStretch(from, until uint64) {
	if b.err != nil || from >= until || until-from > maxStretch || b.verdict() != Unsettled {
		return
	}
	before, size := slices.Clone(b.Entries), b.size
	for index := from; index < until; index++ {
		b.add(index)
	}
	if b.verdict() != Proved {
		b.Entries, b.size = before, size
	}
}

// addEarlierBatches goes back from the false tally, twice as far each time, until the batches show it.
func (b *builder) addEarlierBatches(named []uint64) {
	if b.err != nil || b.verdict() != NotProved {
		return
	}
	batches := slices.SortedFunc(slices.Values(b.scanned().batches[b.Instance]), func(x, y placedBatch) int { return cmp.Compare(y.number, x.number) })
	batches = batches[max(0, slices.IndexFunc(batches, func(batch placedBatch) bool { return slices.Contains(named, batch.index) })):]
	for n := 2; len(batches) > 0 && b.err == nil && b.verdict() == NotProved; n *= 2 {
		n = min(n, len(batches))
		for _, batch := range batches[:n] {
			// An empty batch adds nothing to the records that a tally is held against.
			if batch.records != nil {
				b.add(batch.index)
			}
		}
		batches = batches[n:]
	}
}

// addRecord adds each batch that records the receipt's ticket.
func (b *builder) addRecord(receipt *entry.Receipt) {
	ticket := receipt.Record.Ticket
	for _, batch := range b.scanned().batches[b.Instance] {
		if batch.records == nil || ticket < batch.records.First || ticket > batch.records.Last {
			continue
		}
		if e, _ := b.read(batch.index); e.Entry != nil {
			if _, recorded := batchOf(e).Record(ticket); recorded {
				b.addHeads(batch.index)
			}
		}
	}
}
