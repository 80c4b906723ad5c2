package policy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
)

// Open checks a checkpoint that stands alone, under a log policy in force at its newest entry. Its
// cosigners are those of every such log policy.
func (p *Policy) Open(signed []byte) (*Checkpoint, error) {
	c, err := p.open(signed, (*Log).Open, newestEntry)
	if err != nil {
		return nil, err
	}
	for _, l := range p.Logs {
		missing := func(w Witness) bool { return !slices.Contains(c.Cosigners, w.Name) }
		if len(p.Logs) == 1 || !l.Holds(newestEntry(c)) || !slices.ContainsFunc(l.Value.witnesses, missing) {
			continue
		}
		cosigned, _ := l.Value.cosignatures(signed) // A false line leaves them unnamed.
		for _, w := range l.Value.witnesses {
			if _, ok := cosigned[w.public]; ok && missing(w) {
				c.Cosigners = append(c.Cosigners, w.Name)
			}
		}
	}
	return c, nil
}

// OpenSigned is like [Policy.Open], and checks no cosignature.
func (p *Policy) OpenSigned(signed []byte) (*Checkpoint, error) {
	return p.open(signed, (*Log).OpenSigned, newestEntry)
}

// OpenAt checks a checkpoint inside the entry at index, under a log policy in force there. Going by its size
// instead would let retired witnesses put new times on an old tree.
//
// False signature lines are skipped. The entry's signer may not know the keys that they name, and must not be
// blamed for what the log slipped in.
func (p *Policy) OpenAt(signed []byte, index uint64) (*Checkpoint, error) {
	return p.open(signed, (*Log).openSkippingFalse, func(*Checkpoint) uint64 { return index })
}

func newestEntry(c *Checkpoint) uint64 { return max(c.Size, 1) - 1 }

func (p *Policy) open(signed []byte, open func(*Log, []byte) (*Checkpoint, error), index func(*Checkpoint) uint64) (*Checkpoint, error) {
	// The most telling error comes from the log policy that got furthest, wherever the file lists it.
	var noQuorum, outOfRange, unsigned error
	for _, l := range p.Logs {
		c, err := open(l.Value, signed)
		if errors.Is(err, ErrQuorum) {
			c, _ = l.Value.OpenSigned(signed)
		}
		switch {
		case c == nil:
			unsigned = err
		case !l.Holds(index(c)):
			outOfRange = fmt.Errorf("%w: the keys that signed it are not in force at log index %d", ErrLogSignature, index(c))
		case err != nil:
			noQuorum = err
		default:
			return c, nil
		}
	}
	return nil, cmp.Or(noQuorum, outOfRange, unsigned, ErrUnknownLog)
}

// Admits returns nil if a guard that verifies heads by declared is held to the log that this policy sees at
// index: the declared log keys are among those in force, and every set of witnesses that meets the declared quorum
// meets one in force. The keys may come from several log policies, as they must while the log changes its key.
func (p *Policy) Admits(declared *Log, index uint64) error {
	var keys []vkey
	quorum := fmt.Errorf("the policy has no log key in force at index %d", index)
	for _, l := range p.Logs {
		if !l.Holds(index) {
			continue
		}
		if keys = append(keys, l.Value.keys...); quorum != nil {
			quorum = declared.quorumImplies(l.Value)
		}
	}
	if keys == nil {
		return quorum
	}
	return cmp.Or(declared.keysAmong(keys), quorum)
}

// Caveat returns a warning if the policy accepts two sets of witnesses with none in common, and otherwise "".
// A log can then show each set another history, though every witness is honest.
func (p *Policy) Caveat() string {
	const risk = " So the log could show each a different history, and hide any number of requests, though every witness is honest."
	caveat := ""
	for i, a := range p.Logs {
		if !a.Value.intersects(a.Value) {
			return "The policy's quorum can be met by two sets of witnesses with none in common." + risk + " Require a majority."
		}
		if slices.ContainsFunc(p.Logs[:i], func(b Ranged[*Log]) bool { return !a.Value.intersects(b.Value) }) {
			caveat = "The policy's earlier and later quorums can be met by sets of witnesses with none in common." + risk +
				" That ends once the retired witnesses have stopped cosigning this log."
		}
	}
	return caveat
}
