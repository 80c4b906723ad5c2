package verify

import (
	"crypto/sha256"
	"encoding/binary"
	"slices"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/approval"
	"github.com/rollcall-log/rollcall/policy"
)

const cachedInstances = 1024

func newInstanceCache[T any]() *lru.Cache[entry.Hash, T] {
	cache, _ := lru.New[entry.Hash, T](cachedInstances) // It fails only for a size below 1.
	return cache
}

// A Checker checks many proofs under one policy, which must not change meanwhile. It judges an instance's enrolment
// and hardware evidence once, and all else for each proof. It is safe for concurrent use.
type Checker struct {
	policy *policy.Policy
	// passed is by instanceDigest.
	passed *lru.Cache[entry.Hash, *assessment]
}

// NewChecker returns one that remembers the 1,024 instances that it met last.
func NewChecker(p *policy.Policy) *Checker { return &Checker{p, newInstanceCache[*assessment]()} }

// Check returns what the function [Check] would.
func (k *Checker) Check(proof *entry.Proof, bodies Bodies) (*Result, error) {
	result, _, err := k.check(proof, bodies, approval.Rulings{})
	return result, err
}

// check adds the proof's rulings to those given, and also returns the proof's checkpoint once that is authentic.
func (k *Checker) check(proof *entry.Proof, bodies Bodies, rulings approval.Rulings) (*Result, *policy.Checkpoint, error) {
	p := k.policy
	if proof.Standalone != nil {
		c, err := openCheckpoint(p, proof.Standalone.Checkpoint)
		if err != nil {
			return nil, nil, err
		}
		result, err := checkStandalone(p, c, proof.Standalone, bodies, rulings)
		return result, c, err
	}
	digest := instanceDigest(proof)
	known, _ := k.passed.Get(digest)
	c, err := checkChain(p, proof, known)
	if err != nil {
		return nil, nil, err
	}
	guard, err := c.assess(p)
	if err != nil {
		return nil, c.checkpoint, err
	}
	k.passed.Add(digest, new(guard.assessment))
	c.addRulings(p, rulings)
	result, err := c.approve(p, guard, rulings)
	if err == nil {
		err = result.open(proof, c.enrolment.Signers[0], bodies)
	}
	if err != nil {
		return nil, c.checkpoint, err
	}
	return result, c.checkpoint, nil
}

// instanceDigest covers all of a proof that an assessment depends on: the bytes of these entries, signatures
// included, and where they stand. It is zero if one is missing.
func instanceDigest(proof *entry.Proof) entry.Hash {
	h := sha256.New()
	for _, in := range slices.Concat([]*entry.Inclusion{proof.Enrolment, proof.Declaration}, proof.Blobs) {
		if in == nil {
			return entry.Hash{}
		}
		h.Write(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, in.Index), uint64(len(in.Leaf))))
		h.Write(in.Leaf)
	}
	return entry.Hash(h.Sum(nil))
}
