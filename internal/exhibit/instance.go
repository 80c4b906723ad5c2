package exhibit

import (
	"errors"
	"fmt"
	"slices"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/evidence/simulated"
	"github.com/rollcall-log/rollcall/internal/approval"
)

// An instance is the guard that an exhibit asks about, tied by signatures to a provider of the policy.
type instance struct {
	*checker
	declaration, enrolment approval.Logged
	declared               *entry.Declaration
	// batches are those that its key signed, each once, in the log's order.
	batches []approval.Logged
	// receipt is nil unless the file has one.
	receipt *entry.Receipt
	// blobs come before the enrolment, and rulings count under the policy.
	blobs   approval.Blobs
	rulings approval.Rulings
}

func batchOf(e approval.Logged) *entry.Batch { return e.Body.(*entry.Batch) }

func (inst *instance) key() entry.PublicKey { return inst.enrolment.Signers[0] }

// title starts a sentence about the instance.
func (inst *instance) title() string {
	return fmt.Sprintf("instance %s of the service %q", inst.enrolment.ID.Short(), inst.declared.Service)
}

func (c *checker) aboutInstance(derive func(*instance) error) error {
	inst := &instance{checker: c, blobs: approval.Blobs{}, rulings: approval.Rulings{}}
	if err := inst.findEnrolment(); err != nil {
		return err
	}
	if err := inst.collect(); err != nil {
		return err
	}
	r := c.result
	r.Service, r.Instance, r.Entries = inst.declared.Service, inst.enrolment.ID, []uint64{inst.declaration.Index, inst.enrolment.Index}
	judged, _ := approval.Enrolment(c.policy, inst.declaration, inst.enrolment, inst.blobs)
	r.Simulated = judged.Simulated || judged.Platform == simulated.Platform
	r.name("instance", inst.key())
	r.name("provider", inst.declaration.Signers[0])
	// A log alone could put a thief's declaration where a retired key was still trusted.
	if !slices.Contains(c.policy.Service(r.Service).Providers, always(inst.declaration.Signers[0])) {
		inst.needWitnesses()
	}
	return derive(inst)
}

// needWitnesses is for a finding that depends on where entries stand, for which the log's word is not enough.
func (inst *instance) needWitnesses() {
	if !inst.result.Witnessed {
		inst.result.doubt("Your witnesses have not cosigned the file's checkpoint, so the log alone vouches for the order of its entries.")
	}
}

// findEnrolment takes the earliest copies that an audit would count.
func (inst *instance) findEnrolment() error {
	id := inst.exhibit.Instance
	problem := fmt.Errorf("it does not hold the enrolment of instance %s", id.Short())
	for _, e := range inst.entries {
		if e.ID != id || e.Body.Type() != entry.TypeEnrolment {
			continue
		}
		problem = fmt.Errorf("it holds no earlier declaration that instance %s was enrolled under, so nothing ties that to a provider", id.Short())
		for _, d := range inst.entries {
			declared, ok := d.Body.(*entry.Declaration)
			if !ok || d.Index > e.Index || !approval.Belongs(e.Entry, d.Entry) {
				continue
			}
			if _, problem = approval.Service(inst.policy, declared.Service, d); problem == nil {
				inst.declaration, inst.declared, inst.enrolment = d, declared, e
				return errors.Join(d.Understood(), e.Understood())
			}
		}
	}
	return problem
}

func (inst *instance) collect() (err error) {
	seen := map[entry.Hash]bool{}
	for _, e := range inst.entries {
		switch body := e.Body.(type) {
		case *entry.Batch:
			if body.Instance != inst.enrolment.ID || e.Signers[0] != inst.key() || e.Index < inst.enrolment.Index || seen[e.ID] {
				continue
			}
			inst.batches, seen[e.ID] = append(inst.batches, e), true
		case *entry.Blob:
			if e.Index > inst.enrolment.Index {
				continue
			}
			inst.blobs[e.ID] = body
		case *entry.Ruling:
			if !approval.Counts(inst.policy, e) {
				continue
			}
			inst.rulings.Add(e)
		default:
			continue
		}
		if err := e.Understood(); err != nil {
			return err
		}
	}
	if len(inst.exhibit.Receipt) == 0 {
		return nil
	}
	if inst.receipt, err = entry.ParseReceipt(inst.exhibit.Receipt); err != nil {
		return err
	}
	if inst.receipt.Instance != inst.enrolment.ID {
		return fmt.Errorf("its receipt is from another instance than %s", inst.enrolment.ID.Short())
	}
	return inst.receipt.Verify(inst.key())
}
