package approval

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"slices"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/evidence"
	"github.com/rollcall-log/rollcall/evidence/nvidia"
	"github.com/rollcall-log/rollcall/policy"
)

// A Ruling is one that counts under a policy.
type Ruling struct {
	*entry.Ruling
	Index    uint64
	Verifier entry.PublicKey

	id entry.Hash
}

// Rulings holds the rulings that count, by the digest of their subject.
type Rulings map[entry.Hash][]Ruling

// Counts reports whether an entry is a ruling that the policy has an interest in.
func Counts(p *policy.Policy, e Logged) bool {
	r, ok := e.Body.(*entry.Ruling)
	return ok && p.HasRuler(e.Signers[0], e.Index) && (r.Service == "" || p.Service(r.Service) != nil)
}

// Add takes a ruling that [Counts]. The order of adding does not matter. Of several copies, which a log can make
// without any key, it keeps the first.
func (rs Rulings) Add(e Logged) {
	r := Ruling{e.Body.(*entry.Ruling), e.Index, e.Signers[0], e.ID}
	subject := r.Subject.Digest()
	isCopy := func(other Ruling) bool { return other.id == r.id }
	known := rs[subject]
	if i := slices.IndexFunc(known, isCopy); i >= 0 && known[i].Index <= r.Index {
		return
	}
	rs[subject] = append(slices.DeleteFunc(slices.Clone(known), isCopy), r) // A shallow copy of rs must not see it.
}

// Has reports whether a ruling approves, or revokes, the subject for a service, from whatever index on.
func (rs Rulings) Has(revokes bool, service string, subject entry.Subject) bool {
	return rs.on(revokes, service, subject) != nil
}

// on returns the approvals or the revocations of any of the subjects that hold for a service, in the log's order.
func (rs Rulings) on(revokes bool, service string, subjects ...entry.Subject) (matching []Ruling) {
	for _, subject := range subjects {
		for _, r := range rs[subject.Digest()] {
			if r.Revokes == revokes && (r.Service == "" || r.Service == service) {
				matching = append(matching, r)
			}
		}
	}
	slices.SortFunc(matching, func(a, b Ruling) int { return cmp.Compare(a.Index, b.Index) })
	return matching
}

// An Approval says on what an instance is approved.
type Approval struct {
	// Release is the name of its measurement.
	Release string
	// Reviewed is false if the policy accepted the declaration without it or a ruling naming it.
	Reviewed bool
	// Rulings are those that the approval rests on.
	Rulings []Ruling
}

// Approve checks that the policy or a ruling approves the instance's measurement and declaration at its enrolment.
func (rs Rulings) Approve(s *policy.Service, inst *Instance) (Approval, error) {
	var a Approval
	// The first approval that applies is the one relied on, so that no later one renames a release.
	ruled := func(subject entry.Subject) *Ruling {
		for _, r := range rs.on(false, inst.Service, subject) {
			if r.From <= inst.Index {
				a.Rulings = append(a.Rulings, r)
				return &r
			}
		}
		return nil
	}
	measurement := Measurement(inst.Platform, inst.Measurement)
	if a.Release = releaseOf(s.Measurements, measurement, inst.Index); a.Release == "" {
		r := ruled(measurement)
		if r == nil {
			return a, fmt.Errorf("the policy does not approve the %v at log index %d", measurement, inst.Index)
		}
		a.Release = r.Release
	}
	a.Reviewed = s.Reviewed(inst.Declaration, inst.Index) || ruled(entry.Subject{Kind: entry.SubjectDeclaration, ID: inst.Declaration}) != nil
	if !a.Reviewed && !s.AnyDeclaration {
		return a, fmt.Errorf("the policy does not approve declaration %v (serial %d)", inst.Declaration, inst.Serial)
	}
	return a, nil
}

// Revocation returns the ruling that strikes the instance from the lowest index on, or nil. It wins over any
// approval, and strikes all of an instance that enrolled from then on, and otherwise its batches from then on.
func (rs Rulings) Revocation(inst *Instance) *Ruling {
	if len(rs) == 0 {
		return nil
	}
	revocations := rs.on(true, inst.Service, inst.Subjects()...)
	if revocations == nil {
		return nil
	}
	return new(slices.MinFunc(revocations, func(a, b Ruling) int { return cmp.Compare(a.From, b.From) }))
}

// Subjects returns everything by which a ruling can name the instance.
func (inst *Instance) Subjects() []entry.Subject {
	chip := func(platform, id string) entry.Subject {
		raw, _ := hex.DecodeString(id) // Evidence gives it in hexadecimal.
		return entry.Subject{Kind: entry.SubjectChip, Platform: platform, Chip: raw}
	}
	subjects := []entry.Subject{
		{Kind: entry.SubjectInstance, ID: inst.ID}, {Kind: entry.SubjectDeclaration, ID: inst.Declaration},
		Measurement(inst.Platform, inst.Measurement), chip(inst.Platform, inst.Chip),
	}
	for _, gpu := range inst.GPUs {
		subjects = append(subjects, chip(nvidia.Platform, gpu))
	}
	return subjects
}

// Describe completes the sentence "The instance is not approved: …" for a revocation.
func (r *Ruling) Describe() string {
	text := fmt.Sprintf("the ruling at entry %d revoked the %v from log index %d on", r.Index, r.Subject, r.From)
	if r.Reason != "" {
		text += fmt.Sprintf(", saying %q", r.Reason)
	}
	return text
}

// Approvable returns the service of an enrolment, and the digests of the subjects whose approvals belong in its
// proofs. It verifies nothing.
func Approvable(declaration *entry.Entry, enrolment *entry.Enrolment, blobs Blobs) (service string, subjects []entry.Hash) {
	service = declaration.Body.(*entry.Declaration).Service
	subjects = []entry.Hash{entry.Subject{Kind: entry.SubjectDeclaration, ID: declaration.ID}.Digest()}
	if files, err := blobs.Files(service, enrolment); err == nil {
		if c, err := evidence.Parse(files.Evidence); err == nil {
			subjects = append(subjects, Measurement(c.Platform, c.Measurement).Digest())
		}
	}
	return service, subjects
}
