// Package audit holds the rules by which a log is audited. It uses no network and no clock: the same entries,
// checkpoints and policy give the same report, byte for byte. docs/audit.md states the rules.
//
// A report makes one claim for each service:
//
//	Of the requests that approved guards admitted before time T, at most U have no record in the log.
package audit

import (
	"context"
	"errors"
	"fmt"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/approval"
	"github.com/rollcall-log/rollcall/policy"
)

// RulesVersion changes whenever the same inputs could give another report.
const RulesVersion = 1

// A Tree gives the roots of a log's prefixes, authenticated against the checkpoint under audit.
type Tree interface {
	RootAt(ctx context.Context, size uint64) (entry.Hash, error)
}

// An Auditor reads a log's entries in order. Its memory grows with live instances and open tickets, and the
// rest is in its [Store]. It is not safe for concurrent use.
type Auditor struct {
	policy *policy.Policy
	caveat string
	db     *ledger
	state  state
	// live holds the instances that have sent batches and are not settled; changed, those to be saved.
	live, changed map[entry.Hash]*instance
	// volumes holds the declarations that have gained records in this Append.
	volumes map[entry.Hash]*volume
	// roster is nil until the history is first asked for.
	roster *roster
	// failure is set once an Append has failed part-way, which leaves memory ahead of the store.
	failure error
}

// ErrOtherAudit means that a store holds an audit under another policy or other rules.
var ErrOtherAudit = errors.New("the saved audit was made under another policy or another version of the rules")

// New starts an audit in an empty store, or resumes the one that the store holds.
func New(p *policy.Policy, store Store) (*Auditor, error) {
	a := &Auditor{
		policy:  p,
		caveat:  p.Caveat(),
		db:      &ledger{store: store, pending: map[string][]byte{}},
		live:    map[entry.Hash]*instance{},
		changed: map[entry.Hash]*instance{},
		volumes: map[entry.Hash]*volume{},
	}
	resumed, err := a.db.load(stateKey, &a.state)
	if err != nil {
		return nil, err
	}
	if !resumed {
		a.state = state{Rules: RulesVersion, Layout: storeLayout, Policy: p.Digest()}
	}
	if a.state.Rules != RulesVersion || a.state.Layout != storeLayout || a.state.Policy != p.Digest() {
		return nil, ErrOtherAudit
	}
	return a, nil
}

// Size returns how many entries have been audited.
func (a *Auditor) Size() uint64 { return a.state.Entries.Read }

// Policy returns the policy of the audit.
func (a *Auditor) Policy() *policy.Policy { return a.policy }

// Append audits the log's next leaves, which the caller has authenticated against tree, and saves the result.
// After an error, call [New] again: the store is as it was before the call.
func (a *Auditor) Append(ctx context.Context, tree Tree, leaves [][]byte) error {
	return a.AppendParsed(ctx, tree, Parse(a.policy.Origin, leaves))
}

// AppendParsed is like [Auditor.Append], for a caller who parses the next leaves meanwhile.
func (a *Auditor) AppendParsed(ctx context.Context, tree Tree, leaves Parsed) error {
	if leaves.Len() > 0 && leaves.origin != a.policy.Origin {
		return fmt.Errorf("the leaves were parsed for the log %q, and the audit is of %q", leaves.origin, a.policy.Origin)
	}
	if a.failure == nil {
		a.failure = a.append(ctx, tree, leaves)
	}
	return a.failure
}

func (a *Auditor) append(ctx context.Context, tree Tree, leaves Parsed) error {
	log := prefix{ctx, tree}
	for _, leaf := range leaves.leaves {
		index := a.Size()
		switch {
		case errors.Is(leaf.err, entry.ErrUnsupported):
			a.unknown("", index, leaf.err)
		case leaf.err != nil:
			f := Finding{Code: InvalidEntry, Entries: []uint64{index},
				Message: fmt.Sprintf("The log holds an entry that it had to refuse: entry %d has a %v.", index, leaf.err)}
			a.state.Invalid.add(f)
			a.db.save(invalidPrefix+ordered(index), f)
			a.state.Entries.Invalid++
		default:
			if err := a.apply(log, approval.Logged{Entry: leaf.entry, Index: index}); err != nil {
				return err
			}
		}
		a.state.Entries.Read++
	}
	return a.save()
}

func (a *Auditor) apply(log prefix, e approval.Logged) error {
	switch body := e.Body.(type) {
	case *entry.Declaration:
		return a.declaration(e, body)
	case *entry.Nonce:
		return a.nonce(log, e, body)
	case *entry.Enrolment:
		return a.enrolment(log, e, body)
	case *entry.Batch:
		return a.batch(log, e, body)
	case *entry.Blob:
		return a.blob(e, body)
	case *entry.Ruling:
		return a.ruling(e, body)
	case *entry.Standalone:
		return a.standalone(e, body)
	}
	if !e.Body.Type().Critical() {
		return a.ignore()
	}
	a.unknown("", e.Index, e.Understood())
	return nil
}

// ignore counts a well-signed entry that the policy has no interest in. Nothing about it is remembered, so a
// copy at an index where the policy does trust its signer counts, just as it would in a user's proof.
func (a *Auditor) ignore() error {
	a.state.Entries.Ignored++
	return nil
}

// unknown makes the audit of a service, or of all if that is "", incomplete.
func (a *Auditor) unknown(service string, index uint64, cause error) {
	a.state.Entries.Unknown++
	if a.state.Unknown == nil {
		a.state.Unknown = map[string]string{}
	}
	if a.state.Unknown[service] == "" {
		a.state.Unknown[service] = fmt.Sprintf("Entry %d cannot be judged: %v.", index, cause)
	}
}

// isNew reports whether an entry that the policy has an interest in is to be applied: it is understood, and
// key, under which applying it leaves a value, has none.
func (a *Auditor) isNew(service string, e approval.Logged, key string) (bool, error) {
	if err := e.Understood(); err != nil {
		a.unknown(service, e.Index, err)
		return false, nil
	}
	value, err := a.db.get(key)
	if value != nil {
		a.state.Entries.Duplicates++
	}
	return err == nil && value == nil, err
}

func (a *Auditor) save() error {
	for id, inst := range a.changed {
		a.db.save(instanceKey(id), inst)
		a.roster.touch(id)
		if inst.settled() {
			delete(a.live, id)
		}
	}
	for id, v := range a.volumes {
		a.db.save(volumeKey(id), v)
	}
	clear(a.changed)
	clear(a.volumes)
	a.db.save(stateKey, &a.state)
	return a.db.commit()
}

// A prefix answers, for the length of one call, whether heads belong to the log.
type prefix struct {
	ctx  context.Context
	tree Tree
}

// has reports whether head is a state that the log was in at or before the given size.
func (p prefix) has(head entry.Head, size uint64) (bool, error) {
	if head.Size > size {
		return false, nil
	}
	root, err := p.tree.RootAt(p.ctx, head.Size)
	return root == head.Root, err
}
