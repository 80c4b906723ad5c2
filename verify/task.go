package verify

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/approval"
	"github.com/rollcall-log/rollcall/policy"
)

// ErrNoProofs means that a task file is still as the guard gave it. [FetchTask] gets what it lacks.
var ErrNoProofs = errors.New("the task file has no proofs")

// CheckTaskRecords is [Check] for each node of a task, with the content that the file holds. It does not check
// that the nodes make up one whole task, nor their verdicts: "rollcall graph" does.
func CheckTaskRecords(p *policy.Policy, task *entry.TaskFile) ([]*Result, error) {
	results, _, err := checkTaskRecords(p, task, approval.Rulings{})
	return results, err
}

// CheckTaskRecords is like the function [CheckTaskRecords], with the log's rulings applied as by [Recent.Check].
func (r *Recent) CheckTaskRecords(ctx context.Context, task *entry.TaskFile) ([]*Result, error) {
	results, proofs, err := checkTaskRecords(r.policy, task, maps.Clone(r.rulings))
	var checkpoint *policy.Checkpoint
	if proofs != nil {
		checkpoint = proofs.checkpoint
	}
	if err := r.confirm(ctx, checkpoint, err); err != nil {
		return nil, err
	}
	for _, result := range results {
		id := result.Record.Instance
		if err := r.enrolments.check(id, proofs.instances[id].enrolment.Index); err != nil {
			return nil, err
		}
		result.RulingsThrough = r.Time()
	}
	return results, nil
}

// taskProofs are authentic and in the log. Each entry is read, and each guard's evidence judged, only once.
type taskProofs struct {
	checkpoint *policy.Checkpoint
	instances  map[entry.Hash]*instance
	batches    map[entry.Hash][]approval.Logged
	assessed   map[entry.Hash]*assessed
}

func checkTaskRecords(p *policy.Policy, task *entry.TaskFile, rulings approval.Rulings) ([]*Result, *taskProofs, error) {
	if task.Proofs == nil || len(task.Proofs.Batches) == 0 {
		return nil, nil, ErrNoProofs
	}
	proofs, err := readTaskProofs(p, task.Proofs)
	if err != nil {
		return nil, proofs, err
	}
	for _, in := range proofs.instances {
		in.addRulings(p, rulings)
	}
	results := make([]*Result, len(task.Nodes))
	for i, node := range task.Nodes {
		if results[i], err = proofs.check(p, node, rulings); err != nil {
			return nil, proofs, atNode(i, err)
		}
	}
	return results, proofs, nil
}

func atNode(i int, err error) error { return fmt.Errorf("node %d: %w", i, err) }

func readTaskProofs(p *policy.Policy, given *entry.TaskProofs) (*taskProofs, error) {
	checkpoint, err := openCheckpoint(p, given.Batches[0].Checkpoint)
	if err != nil {
		return nil, err
	}
	t := &taskProofs{checkpoint, map[entry.Hash]*instance{}, map[entry.Hash][]approval.Logged{}, map[entry.Hash]*assessed{}}
	for _, in := range given.Batches {
		batch, err := logged(p, checkpoint, in, Batch, entry.TypeBatch)
		if err != nil {
			return t, err
		}
		id := batch.Body.(*entry.Batch).Instance
		t.batches[id] = append(t.batches[id], batch)
	}
	for _, in := range given.Instances {
		found := &instance{checkpoint: checkpoint}
		if err := found.read(p, &entry.Proof{Enrolment: in.Enrolment, Declaration: in.Declaration, Blobs: in.Blobs, Approvals: in.Approvals}); err != nil {
			return t, err
		}
		t.instances[found.enrolment.ID] = found
	}
	return t, nil
}

func (t *taskProofs) check(p *policy.Policy, node entry.TaskNode, rulings approval.Rulings) (*Result, error) {
	receipt := node.Receipt
	in := t.instances[receipt.Instance]
	if in == nil {
		return nil, failed(Enrolment, "the task's proofs have none of instance %s", receipt.Instance.Short())
	}
	var c *chain
	for _, batch := range t.batches[receipt.Instance] {
		if records(batch.Entry, receipt) {
			c = &chain{*in, batch}
			if err := c.leadsFrom(receipt); err != nil {
				return nil, err
			}
		}
	}
	key := in.enrolment.Signers[0]
	if c == nil {
		if err := receipt.Verify(key); err != nil {
			return nil, &Error{Receipt, err}
		}
		return nil, failed(Batch, "none in the task's proofs has a record of ticket %d", receipt.Record.Ticket)
	}
	if t.assessed[receipt.Instance] == nil {
		guard, err := in.assess(p)
		if err != nil {
			return nil, err
		}
		t.assessed[receipt.Instance] = guard
	}
	result, err := c.approve(p, t.assessed[receipt.Instance], rulings)
	if err != nil {
		return nil, err
	}
	return result, result.open(&entry.Proof{Receipt: receipt, Content: node.Content}, key, Bodies{})
}

// records reports whether an entry is a batch with some record of the receipt's ticket.
func records(e *entry.Entry, r *entry.Receipt) bool {
	b, ok := e.Body.(*entry.Batch)
	if ok = ok && b.Instance == r.Instance; ok {
		_, ok = b.Record(r.Record.Ticket)
	}
	return ok
}

// FetchTask is [Fetch] for all nodes of a task, under one checkpoint. A node that contradicts its record in the
// log is left for [CheckTaskRecords] to find, so that the proofs can be kept as evidence.
func FetchTask(ctx context.Context, p *policy.Policy, location string, task *entry.TaskFile) (*entry.TaskProofs, error) {
	proofs, keys := new(entry.TaskProofs), map[entry.Hash]entry.PublicKey{}
	// An instance's newest node is the likeliest to be pending.
	for i, node := range slices.Backward(task.Nodes) {
		if _, known := keys[node.Receipt.Instance]; known {
			continue
		}
		proof, err := Fetch(ctx, p, location, node.Receipt)
		if err != nil && !isAbout(err, Equivocation) {
			return nil, atNode(i, err)
		}
		enrolment, err := entry.Parse(p.Origin, proof.Enrolment.Leaf)
		if err != nil {
			return nil, atNode(i, &Error{Enrolment, err})
		}
		keys[node.Receipt.Instance] = enrolment.Signers[0]
		proofs.Instances = append(proofs.Instances, entry.TaskInstance{
			Enrolment: proof.Enrolment, Declaration: proof.Declaration, Blobs: proof.Blobs, Approvals: proof.Approvals})
	}
	s, err := openLog(ctx, p, location)
	if err != nil {
		return nil, err
	}
	for _, in := range proofs.Instances {
		for _, inclusion := range slices.Concat([]*entry.Inclusion{in.Enrolment, in.Declaration}, in.Blobs, in.Approvals) {
			if err := s.renew(ctx, inclusion); err != nil {
				return nil, aboutTiles(err)
			}
		}
	}
	proofs.Batches, err = s.batchesOf(ctx, task.Nodes, keys)
	if err != nil {
		return nil, err
	}
	return proofs, nil
}

// renew moves an inclusion from an earlier checkpoint to the searcher's.
func (s *searcher) renew(ctx context.Context, in *entry.Inclusion) error {
	if !s.checkpoint.Covers(in.Index) {
		return olderLogError{s.checkpoint.Size, in.Index + 1}
	}
	renewed, err := s.prove(ctx, in.Leaf, in.Index)
	if err != nil {
		return err
	}
	if renewed.Verify(s.checkpoint.Head) != nil {
		return failed(SplitView, "the log has shown two different entries at index %d; keep both checkpoints as evidence: %q and %q",
			in.Index, in.Checkpoint, s.checkpoint.Note)
	}
	*in = *renewed
	return nil
}

func (s *searcher) batchesOf(ctx context.Context, nodes []entry.TaskNode, keys map[entry.Hash]entry.PublicKey) (proofs []*entry.Inclusion, err error) {
	var batches []*entry.Entry
	inLog := map[entry.Head]bool{}
	for i, node := range nodes {
		r := node.Receipt
		// The signature comes first, so that a forgery blames no guard and starts no search.
		if err := r.Verify(keys[r.Instance]); err != nil {
			return nil, atNode(i, &Error{Receipt, err})
		}
		if !inLog[r.Head] {
			if err := checkHead(ctx, s.tree, r.Head); err != nil {
				return nil, atNode(i, aboutTiles(err))
			}
			inLog[r.Head] = true
		}
		if slices.ContainsFunc(batches, func(e *entry.Entry) bool { return records(e, r) }) {
			continue
		}
		batch, proof, err := s.batchOf(ctx, r, keys[r.Instance])
		if err != nil {
			return nil, atNode(i, aboutTiles(err))
		}
		batches, proofs = append(batches, batch), append(proofs, proof)
	}
	return proofs, nil
}

// batchOf believes the lookup only if the tiles agree.
func (s *searcher) batchOf(ctx context.Context, r *entry.Receipt, key entry.PublicKey) (batch *entry.Entry, proof *entry.Inclusion, err error) {
	matches := func(e *entry.Entry) bool { return records(e, r) && e.Signers[0] == key }
	if hint, err := lookUp(ctx, s.lookup, r); err == nil && hint.Batch != nil {
		if batch, err := entry.Parse(s.origin, hint.Batch.Leaf); err == nil && matches(batch) && s.renew(ctx, hint.Batch) == nil {
			return batch, hint.Batch, nil
		}
	}
	batch, err = s.find(ctx, min(r.Head.Size, s.checkpoint.Size), forwards, &proof, matches)
	return batch, proof, err
}
